"""`@step`."""

from collections.abc import Callable, Coroutine, Iterable
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from asyncreactor.definition import checks
from asyncreactor.definition.checks import Duration
from asyncreactor.definition.component import Component
from asyncreactor.definition.expressions import Output, Read
from asyncreactor.definition.functions import Function, name_of
from asyncreactor.definition.gates import Gate, checked
from asyncreactor.definition.hooks import check_takes_a_session, hook
from asyncreactor.definition.kinds.step import StepCode, StepNode, TransactionNode
from asyncreactor.definition.node import Node, Options
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.refs import Draft
from asyncreactor.definition.retry import Retry, policy
from asyncreactor.definition.sites import Mistake, here
from asyncreactor.errors import DefinitionError
from asyncreactor.values.shape import LOOSE

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class Step(Component[P, R]):
    """A unit of work with side effects. Calling it in a reactor's body adds a node."""

    _alone = ", or call NAME.fn(...) to run the bare function"

    def __init__(self, code: StepCode, options: Options) -> None:
        self.name = self.__name__ = code.name
        self.__doc__ = code.body.fn.__doc__
        #: The bare function, for unit tests.
        self.fn: Callable[P, Any] = code.body.fn
        self._code = code
        self._function = code.body
        self._options = options
        self._check_options(options)

    def undo(self, fn: F) -> F:
        """Register what reverses a success. It takes the result, then any arguments."""
        return self._add_hook("undo", fn)

    def compensate(self, fn: F) -> F:
        """Register what cleans up after a failure. It takes the error, then any arguments.

        It also runs for a step that was cut off, so it must tolerate a body that never ran.
        """
        return self._add_hook("compensate", fn)

    def _add_hook(self, kind: str, fn: F) -> F:
        if getattr(self._code, kind) is not None:
            raise DefinitionError(
                f"`{self.name}` already has a @{self.name}.{kind} hook. Put both in one function."
            )
        function = hook(fn, f"the {kind} of `{self.name}`", self._function.names)
        if self._code.transactional:
            check_takes_a_session(function)
        setattr(self._code, kind, function)
        return fn

    def _check_options(self, options: Options) -> None:
        if options.timeout is not None and not (
            self._function.is_async or self._function.is_stream
        ):
            raise DefinitionError(
                f"`{self.name}` is a plain `def`, which runs in a thread, and a thread cannot be "
                "stopped by a timeout. Make it `async def`, or give its client a timeout."
            )

    def _node(self, **common: Any) -> Node:
        options, code = self._options, self._code
        common["format"] = 2 if code.cancellable or code.transactional else 1
        kind = TransactionNode if code.transactional else StepNode
        return kind(**common, code=code, retry=options.retry, timeout=options.timeout)

    def _spawned_plan(self, draft: Draft, name: str, parameters: Iterable[str]) -> Plan:
        if self._code.undo is not None:
            message = (
                f"`{name}` is spawned, so its parent will never run its undo. "
                "Call it as an ordinary step if a later failure should reverse it."
            )
            draft.trace.mistakes.append(Mistake(here(), message, certain=False))
        node = self._inner(draft, parameters)
        node.pivot = False
        return Plan(
            name=f"{draft.name}/{name}",
            version=draft.version,
            queue="",  # That of the run that spawns it.
            modules=draft.modules,
            function=self._function,
            nodes=[node],
            output=Output(Read(node.name, lambda: node.shape), lambda: LOOSE),
        )

    def __repr__(self) -> str:
        return f"<step {self.name}>"


class _Decorator(Protocol):
    @overload
    def __call__(self, fn: Callable[P, Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Step[P, R]: ...


@overload
def step(fn: Callable[P, Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
@overload
def step(fn: Callable[P, R], /) -> Step[P, R]: ...
@overload
def step(
    *,
    name: str | None = None,
    retry: Retry | None = None,
    timeout: Duration | None = None,
    undo_retry: Retry | None = None,
    gates: Iterable[Gate] = (),
    cancellable: bool = False,
    transactional: bool = False,
) -> _Decorator: ...
def step(
    fn: Any = None,
    /,
    *,
    name: str | None = None,
    retry: Retry | None = None,
    timeout: Duration | None = None,
    undo_retry: Retry | None = None,
    gates: Iterable[Gate] = (),
    cancellable: bool = False,
    transactional: bool = False,
) -> Any:
    """Make a step of an `async def`, an async generator, or a plain `def` that runs in a thread.

    A step runs at least once: if its process dies before the result is stored, it runs again.
    One that is `cancellable` is cancelled in flight once it is going to be rolled back.

    One that is `transactional` writes exactly once, through `current_step().session`, as do its
    hooks. That transaction also stores its result, in the runtime's `database`.
    """

    def define(fn: Callable[..., Any]) -> Step[..., Any]:
        called = name_of(fn, name, "step")
        owner = f"step `{called}`"
        body = Function(fn, owner)
        hook_retry = policy(undo_retry, f"{owner}: undo_retry=")
        if cancellable and not (body.is_async or body.is_stream):
            raise DefinitionError(
                f"{owner} is a plain `def`, which runs in a thread, and a thread cannot be "
                "cancelled. Make it `async def`, or leave out cancellable=True."
            )
        if transactional:
            check_takes_a_session(body)
        own_gates = checked(gates, body.names, owner)
        code = StepCode(called, body, hook_retry, own_gates, cancellable, transactional)
        limit = checks.optional_seconds(timeout, f"{owner}: timeout=", zero=False)
        return Step(code, Options(retry=policy(retry, f"{owner}: retry="), timeout=limit))

    return define if fn is None else define(fn)
