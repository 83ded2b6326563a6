"""A reactor as a definition: building its plan, and composing it in another reactor."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from asyncreactor.definition import checks, graph_checks
from asyncreactor.definition.component import Component
from asyncreactor.definition.expressions import Output, Read
from asyncreactor.definition.functions import Function, name_of
from asyncreactor.definition.gates import Gate, checked
from asyncreactor.definition.kinds.compose import ComposeNode
from asyncreactor.definition.kinds.first import finish_races
from asyncreactor.definition.kinds.spawn import SpawnNode
from asyncreactor.definition.labels import Template, TemplateSource, label_templates
from asyncreactor.definition.node import Node, Options
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.refs import DRAFT, Draft, Ref
from asyncreactor.definition.registry import Registry
from asyncreactor.definition.run_options import NO_OPTIONS
from asyncreactor.definition.sites import Mistake, Site, here, report
from asyncreactor.definition.source_checks import check_source
from asyncreactor.errors import DefinitionError

P = ParamSpec("P")
R = TypeVar("R")


class Composable(Component[P, R]):
    _alone = ", or `await NAME.run(...)` to run it"
    #: What `using` has set. In a reactor's body, they may be refs.
    _id: Any = None
    _using: Mapping[str, Any] = {}
    #: The same, checked, without those that are refs.
    _for_run = NO_OPTIONS
    _session: Any = None

    def __init__(self, plan: Plan) -> None:
        self.name = self.__name__ = plan.name
        self.version = plan.version
        self.__doc__ = plan.function.fn.__doc__
        self._plan = plan
        self._function = plan.function

    def _check_options(self, options: Options) -> None:
        if options.retry is not None:
            raise DefinitionError(
                f"`{self.name}` is a reactor, and only steps have a retry. "
                "Put retry= on the steps inside it."
            )

    def _node(self, **common: Any) -> Node:
        if self._run_options():
            message = (
                f"using(id=, delay=) is for a run of its own, and `{self.name}` is composed into "
                f"this one, so they have no effect. Nor do labels= and priority=. Use "
                f"{self.name}.using(...).spawn(...)."
            )
            self._draft().trace.mistakes.append(Mistake(here(), message, certain=False))
        plan, timeout = self._plan, self._options.timeout or self._plan.timeout
        common["format"] = 2 if timeout or plan.on_failure == "hold" else 1
        return ComposeNode(**common, plan=plan, timeout=timeout)

    def _run_options(self) -> dict[str, object]:
        if self._session is not None:
            raise DefinitionError(
                f"using(session=) is for start(), and `{self.name}` is in a reactor's body, which "
                f"runs once. In a transactional step, await {self.name}.using("
                "session=current_step().session).start(...)."
            )
        return dict(self._using) if self._id is None else {"id": self._id, **self._using}

    def _spawned_plan(self, draft: Draft, name: str, parameters: Iterable[str]) -> Plan:
        if self._options.timeout is not None:
            raise DefinitionError(
                f"{draft.name}: `{name}` is spawned, so it is a run of its own. "
                "Give it its deadline with @reactor(timeout=...)."
            )
        return self._plan

    def __repr__(self) -> str:
        return f"<reactor {self.name}>"


def registry_of(reactors: Iterable[object]) -> Registry:
    registry, given = Registry(), dict[tuple[str, int], Plan]()
    for each in reactors:
        if not isinstance(each, Composable):
            raise DefinitionError(f"reactors= takes @reactor functions, not {each!r}")
        if given.setdefault((each.name, each.version), each._plan) is not each._plan:
            raise DefinitionError(
                f"two different reactors are version {each.version} of `{each.name}`. Give "
                "one another name= or version=."
            )
        registry.add(each._plan)
    for plan in given.values():
        registry.put(plan)
    return registry


def build_plan(
    fn: Callable[..., Any],
    *,
    name: str | None,
    version: int,
    concurrency: int | None,
    on_abort: str,
    on_failure: str,
    timeout: checks.Duration | None,
    gates: Iterable[Gate],
    queue: str,
    listeners: Iterable[Callable[[Any], object]],
    moved_from: str | Iterable[str],
    labels: Mapping[str, TemplateSource] | None,
    fair: TemplateSource | None,
    retention: checks.Duration | None,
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
    checks.one_of(on_failure, ("undo", "hold"), f"{owner}: on_failure=")
    checks.label(queue, f"{owner}: queue=")
    earlier = [moved_from] if isinstance(moved_from, str) else moved_from
    modules = (function.module, *(checks.label(each, f"{owner}: moved_from=") for each in earlier))
    draft = Draft(name, checks.count(version, f"{owner}: version="), modules, function.shapes)

    def input_ref(parameter: str) -> Ref:
        return Ref(draft, Read(f"${parameter}", lambda: function.parameters[parameter]), parameter)

    token = DRAFT.set(draft)
    try:
        with draft.trace.watching():
            returned = function.call({each: input_ref(each) for each in function.names})
    finally:
        DRAFT.reset(token)
    output = Output(draft.expr(returned), lambda: function.returns)
    finish_races(draft, output.reads)
    plan = Plan(
        modules=modules,
        name=name,
        version=version,
        queue=queue,
        function=function,
        nodes=list(draft.nodes.values()),
        output=output,
        concurrency=checks.optional_count(concurrency, f"{owner}: concurrency="),
        on_abort=on_abort,
        on_failure=on_failure,
        timeout=checks.optional_seconds(timeout, f"{owner}: timeout=", zero=False),
        gates=checked(gates, function.names, owner),
        listeners=tuple(listeners),
        labels=label_templates({} if labels is None else labels, function, owner),
        fair=None if fair is None else Template(fair, function, f"{owner}: fair="),
        retention=checks.optional_seconds(retention, f"{owner}: retention="),
    )
    _check(plan, draft)
    return plan


def _check(plan: Plan, draft: Draft) -> None:
    function, trace = plan.function, draft.trace
    site = here()
    if (body := function.code) is not None:
        site = Site(body.co_filename, body.co_firstlineno)
        trace.names.setdefault(body, function.names_in_scope)
    mistakes = [*trace.mistakes, *check_source(trace, body, function.names)]
    trace.names.clear()  # The plan's refs outlive the body, and must not keep its variables.
    report(plan.name, [*mistakes, *graph_checks.check_order(plan)])

    def check_types() -> None:
        report(plan.name, graph_checks.check_types(plan, site))
        _refuse_secret_labels(plan)

    if graph_checks.resolves(plan):
        check_types()
    else:
        plan.unchecked = check_types


def _refuse_secret_labels(plan: Plan) -> None:
    for template in plan.labels.values():
        template.refuse_secrets()
    for node in plan.nodes:
        labels = node.bindings.get(SpawnNode.OPTIONS["labels"])
        if labels is not None and labels.from_a_secret:
            raise DefinitionError(
                f"{plan.name}: a label of the spawned run `{node.name}` comes from a Secret, and "
                "labels are shown to everyone. Use a value that is not secret."
            )
