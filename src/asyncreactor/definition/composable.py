"""A reactor as a definition: building its plan, and composing it in another reactor."""

from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from asyncreactor.definition import checks
from asyncreactor.definition.component import Component
from asyncreactor.definition.expressions import Output, Read
from asyncreactor.definition.functions import Function, name_of
from asyncreactor.definition.gates import Gate, checked
from asyncreactor.definition.nodes import ComposeNode, Node, Options
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.refs import DRAFT, Draft, Ref
from asyncreactor.errors import DefinitionError

P = ParamSpec("P")
R = TypeVar("R")


class Composable(Component[P, R]):
    _alone = ", or `await NAME.run(...)` to run it"

    def __init__(self, plan: Plan) -> None:
        self.name = self.__name__ = plan.name
        self.version = plan.version
        self.__doc__ = plan.function.fn.__doc__
        self._plan = plan
        self._function = plan.function

    def _check_options(self, options: Options) -> None:
        for option in ("retry", "timeout"):
            if getattr(options, option) is not None:
                raise DefinitionError(
                    f"`{self.name}` is a reactor, and only steps have a {option}. "
                    f"Put {option}= on the steps inside it."
                )

    def _node(self, **common: Any) -> Node:
        return ComposeNode(**common, plan=self._plan)

    def _spawned_plan(self, draft: Draft, name: str, parameters: Iterable[str]) -> Plan:
        return self._plan

    def __repr__(self) -> str:
        return f"<reactor {self.name}>"


def build_plan(
    fn: Callable[..., Any],
    *,
    name: str | None,
    version: int,
    concurrency: int | None,
    on_abort: str,
    gates: Iterable[Gate],
    queue: str,
    listeners: Iterable[Callable[[Any], object]],
) -> Plan:
    """Run a reactor's body, once, on placeholders."""
    name = name_of(fn, name, "reactor")
    owner = f"reactor `{name}`"
    function = Function(fn, owner)
    if function.is_async or function.is_stream:
        raise DefinitionError(
            f"{owner} is an `async def`, but its body only wires steps together and runs once, "
            "when it is defined. Make it a plain `def`, and call the steps with no `await`."
        )
    checks.one_of(on_abort, ("keep", "undo", "recover"), f"{owner}: on_abort=")
    draft = Draft(
        name,
        checks.count(version, f"{owner}: version="),
        checks.label(queue, f"{owner}: queue="),
        function.shapes,
    )

    def input_ref(parameter: str) -> Ref:
        return Ref(draft, Read(f"${parameter}", lambda: function.parameters[parameter]), parameter)

    token = DRAFT.set(draft)
    try:
        returned = function.call({parameter: input_ref(parameter) for parameter in function.names})
    finally:
        DRAFT.reset(token)
    return Plan(
        name=name,
        version=version,
        queue=queue,
        function=function,
        nodes=list(draft.nodes.values()),
        output=Output(draft.expr(returned), lambda: function.returns),
        concurrency=checks.optional_count(concurrency, f"{owner}: concurrency="),
        on_abort=on_abort,
        gates=checked(gates, function.names, owner),
        listeners=tuple(listeners),
    )
