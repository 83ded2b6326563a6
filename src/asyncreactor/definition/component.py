"""What steps and reactors share: the ways in which a reactor's body can use them."""

import copy
import dataclasses
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, overload

from asyncreactor.definition import checks
from asyncreactor.definition.checks import Duration
from asyncreactor.definition.expressions import Binding, Expr, Read
from asyncreactor.definition.hooks import check_takes_a_session, hook
from asyncreactor.definition.kinds.choices import (
    ChoicesNode,
    chained,
    check_names_within,
    choices_of,
    same_arguments,
)
from asyncreactor.definition.kinds.loop import LoopNode
from asyncreactor.definition.kinds.map import MapNode, check_source
from asyncreactor.definition.kinds.spawn import SpawnNode
from asyncreactor.definition.nesting import Nestable
from asyncreactor.definition.node import Node, Options
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.refs import Draft, Ref, current_draft, require_plain
from asyncreactor.definition.retry import Errors, Retry, check_errors, policy
from asyncreactor.errors import DefinitionError
from asyncreactor.outcomes import Failure, Outcome, Success
from asyncreactor.values.results import Results

P = ParamSpec("P")
R = TypeVar("R")
E = TypeVar("E")
S = TypeVar("S")

_UndoAll = Callable[..., object] | None


class Component(Nestable[R], Generic[P, R]):
    #: How to use it outside a reactor.
    _alone: str

    def _node(self, **common: Any) -> Node:
        """The node that calls this."""
        raise NotImplementedError

    def _spawned_plan(self, draft: Draft, name: str, parameters: Iterable[str]) -> Plan:
        raise NotImplementedError

    def _check_options(self, options: Options) -> None:
        raise NotImplementedError

    def _run_options(self) -> dict[str, object]:
        """What `using` has set for a run of its own."""
        return {}

    def options(
        self,
        *,
        name: str | None = None,
        after: Sequence[object] | None = None,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        handoff: Literal["before", "after"] | None = None,
        wait: Duration | None = None,
        pivot: bool | None = None,
        queue: str | None = None,
    ) -> Self:
        """The same step or reactor with options for one node, to call, map or spawn."""
        checks.one_of(handoff, (None, "before", "after"), f"{self.name}: handoff=")
        changes: dict[str, Any] = {
            "name": None if name is None else checks.node_name(name, f"{self.name}: name="),
            "after": after,
            "retry": policy(retry, f"{self.name}: retry="),
            "timeout": checks.optional_seconds(timeout, f"{self.name}: timeout=", zero=False),
            "handoff": handoff,
            "wait": checks.optional_seconds(wait, f"{self.name}: wait="),
            "pivot": pivot,
            "queue": None if queue is None else checks.label(queue, f"{self.name}: queue="),
        }
        changed = copy.copy(self)
        changed._options = dataclasses.replace(
            self._options, **{key: value for key, value in changes.items() if value is not None}
        )
        self._check_options(changed._options)
        return changed

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Add a node to the reactor being defined, and return a ref to its result."""
        draft = self._draft()
        result: R = draft.add(self._called(draft, args, kwargs))
        return result

    def catch(self, /, *args: P.args, **kwargs: P.kwargs) -> Success[R] | Failure:
        """Call this. If it fails, it rolls itself back, and the run goes on with its `Failure`."""
        draft = self._draft()
        node = self._called(draft, args, kwargs)
        outcome: Success[R] | Failure = draft.add(
            ChoicesNode.around(choices_of(node), catches=True)
        )
        return outcome

    def fallback(
        self, other: Callable[P, S], /, *, on: Errors = Exception
    ) -> "Component[P, R | S]":
        """If this fails with one of `on`, roll it back and run `other` with the same arguments."""
        what = f"{self.name}.fallback()"
        if not isinstance(other, Component):
            raise DefinitionError(
                f"{what} takes a step or a reactor, not {other!r}. Name it without calling it, "
                f"as in {self.name}.fallback(other)(...)."
            )
        if other._options.after is not None or other._options.handoff is not None:
            raise DefinitionError(f"{what}: put after= and handoff= on the first choice.")
        check_errors(on, f"{self.name}.fallback(on=)")
        return _Fallback(self, other, on)

    def loop(
        self: Callable[Concatenate[E, ...], S],
        state: E,
        *,
        until: Callable[[S], object] | None = None,
        max_turns: int | None = 1000,
        args: Mapping[str, object] | None = None,
        every: Duration | None = None,
        final: bool = False,
    ) -> S:
        """Run this turn after turn, each on the result of the one before, and yield the last.

        It ends when `until` is true of that result, or with no `until` after `max_turns`. `every`
        is a wait between turns. With `final`, a finished turn is never undone.
        """
        assert isinstance(self, Component)
        draft = self._draft()
        common = self._common(draft)
        what = f"{draft.name}: the loop `{common['name']}`"
        first, named, body = self._repeated(draft, what, "the state", args)
        if until is not None:
            require_plain(until, f"{what}: until=")
        bindings = self._bind(draft, {first: state, **named})
        if isinstance(every, Ref):
            bindings[LoopNode.EVERY], every = draft.loose(every), None
        node = LoopNode(
            **common,
            bindings=bindings,
            body=body,
            parameter=first,
            until=until,
            max_turns=checks.optional_count(max_turns, f"{what}: max_turns="),
            every=checks.optional_seconds(every, f"{what}: every=") or 0,
            final=final,
        )
        result: S = draft.add(node)
        return result

    def spawn(self, /, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]:
        """Start an independent run on a worker. A node that reads the ref waits for its outcome."""
        draft = self._draft()
        bindings = self._bind(draft, self._by_name(draft, args, kwargs))
        local, options = copy.copy(self), self._run_options() | {"queue": self._options.queue}
        local._options = dataclasses.replace(self._options, queue=None)
        common = local._common(draft)
        plan = local._spawned_plan(draft, common["name"], bindings)
        for option, value in options.items():
            if value is not None:
                bindings[SpawnNode.OPTIONS[option]] = draft.loose(value)
        outcome: Outcome[R] = draft.add(SpawnNode(**common, bindings=bindings, plan=plan))
        return outcome

    # fmt: off
    @overload
    def map(
        self: Callable[Concatenate[E, ...], object], source: Iterable[E] | AsyncIterable[E], *,
        concurrency: int = 50, args: Mapping[str, object] | None = None,
        atomic: Literal[True] = True, max_failures: None = None, undo_all: _UndoAll = None,
        lazy: Literal[False] = False, distribute: bool = False, batch_size: int = 100,
    ) -> list[R]: ...
    @overload
    def map(
        self: Callable[Concatenate[E, ...], object], source: Iterable[E] | AsyncIterable[E], *,
        concurrency: int = 50, args: Mapping[str, object] | None = None,
        atomic: Literal[True] = True, max_failures: None = None, undo_all: _UndoAll = None,
        lazy: Literal[True], distribute: bool = False, batch_size: int = 100,
    ) -> Results[R]: ...
    @overload
    def map(
        self: Callable[Concatenate[E, ...], object], source: Iterable[E] | AsyncIterable[E], *,
        concurrency: int = 50, args: Mapping[str, object] | None = None,
        atomic: Literal[False], max_failures: int | None = None, undo_all: _UndoAll = None,
        lazy: Literal[False] = False, distribute: bool = False, batch_size: int = 100,
    ) -> list[Success[R] | Failure]: ...
    @overload
    def map(
        self: Callable[Concatenate[E, ...], object], source: Iterable[E] | AsyncIterable[E], *,
        concurrency: int = 50, args: Mapping[str, object] | None = None,
        atomic: Literal[False], max_failures: int | None = None, undo_all: _UndoAll = None,
        lazy: Literal[True], distribute: bool = False, batch_size: int = 100,
    ) -> Results[Success[R] | Failure]: ...
    # fmt: on
    def map(
        self: Any,
        source: Any,
        *,
        concurrency: int = 50,
        args: Mapping[str, object] | None = None,
        atomic: bool = True,
        max_failures: int | None = None,
        undo_all: _UndoAll = None,
        lazy: bool = False,
        distribute: bool = False,
        batch_size: int = 100,
    ) -> Any:
        """Run this for each item of `source`, `concurrency` at a time.

        The item is the first argument, and `args` gives the rest. If an element fails, an atomic
        map undoes the others and fails; otherwise each result is a `Success` or a `Failure`.
        """
        draft = self._draft()
        common = self._common(draft)
        what = f"{draft.name}: the map `{common['name']}`"
        if max_failures is not None and atomic:
            raise DefinitionError(f"{what} is atomic, so it allows no failure. Add atomic=False.")
        check_source(source, what)
        first, named, element = self._repeated(draft, what, "each item", args)
        if any(node.pivot for _, node in element.walk("")):
            raise DefinitionError(
                f"{what} has a pivot in its elements, which must be able to roll back one by one. "
                "Put the pivot on a node before or after the map."
            )
        node = MapNode(
            **common,
            bindings=self._bind(draft, named),
            source=draft.loose(source),
            element=element,
            parameter=first,
            concurrency=checks.count(concurrency, f"{what}: concurrency="),
            atomic=atomic,
            max_failures=checks.optional_count(max_failures, f"{what}: max_failures=", 0),
            undo_all=undo_all and hook(undo_all, f"{what}: undo_all", named),
            lazy=lazy,
            distribute=distribute,
            batch_size=checks.count(batch_size, f"{what}: batch_size="),
        )
        if node.undo_all is not None and node.has_transactional_hooks:
            check_takes_a_session(node.undo_all)
        return draft.add(node)

    def _called(self, draft: Draft, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
        bindings = self._bind(draft, self._by_name(draft, args, kwargs))
        return self._node(**self._common(draft), bindings=bindings)

    def _repeated(
        self, draft: Draft, what: str, subject: str, args: Mapping[str, object] | None
    ) -> tuple[str, dict[str, Any], Node]:
        """For a map or a loop: the first parameter, the other arguments, and the node within."""
        if not self._function.names:
            raise DefinitionError(f"{what} needs a first parameter on {self.name}, for {subject}.")
        if not isinstance(args, Mapping | None):
            raise DefinitionError(f'{what} takes args= by name, as in args={{"name": value}}.')
        first = self._function.names[0]
        if first in (args or {}):
            raise DefinitionError(f"{what} passes {subject} as `{first}`. Leave it out of args=.")
        named = self._by_name(draft, (), {first: None, **(args or {})})
        inner = self._inner(draft, named)
        check_names_within(inner, what)
        del named[first]
        return first, named, inner

    def _draft(self) -> Draft:
        draft = current_draft(f"`{self.name}`", self._alone.replace("NAME", self.name))
        draft.trace.called(self)
        return draft

    def _common(self, draft: Draft) -> dict[str, Any]:
        options = self._options
        name = options.name or self.name
        if options.queue is not None:
            raise DefinitionError(
                f"{draft.name}: `{name}` is a part of this run, so it cannot have a queue of its "
                f"own. Use {self.name}.options(queue=...).spawn(...)."
            )
        return {
            "name": name,
            "reactor": draft.name,
            "after": draft.after(options.after, name),
            "handoff": options.handoff,
            "wait": options.wait,
            "pivot": options.pivot,
        }

    def _by_name(
        self, draft: Draft, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> dict[str, Any]:
        try:
            return self._function.by_name(args, kwargs)
        except TypeError as error:
            name = self._options.name or self.name
            raise DefinitionError(f"{draft.name}: `{name}` {error}") from None

    def _bind(self, draft: Draft, named: dict[str, Any]) -> dict[str, Binding]:
        return {name: self._binding(name, draft.expr(value)) for name, value in named.items()}

    def _binding(self, name: str, expr: Expr) -> Binding:
        return Binding(expr, lambda: self._function.parameters[name])

    def _inner(self, draft: Draft, parameters: Iterable[str]) -> Node:
        """The node for an element, a turn or a branch, whose container feeds it."""
        return self._fed(draft, {name: name for name in parameters})

    def _fed(self, draft: Draft, sources: Mapping[str, str]) -> Node:
        function = self._function
        bindings = {
            name: self._binding(name, Read(f"${source}", lambda n=name: function.parameters[n]))  # type: ignore[misc]
            for name, source in sources.items()
        }
        return self._node(**self._common(draft) | {"after": (), "handoff": None}, bindings=bindings)


class _Fallback(Component[P, R]):
    """It has the name, the parameters and the options of its first choice."""

    _alone = ""

    def __init__(self, first: Component[P, Any], other: Component[..., Any], on: Errors) -> None:
        self.name, self._function, self._options = first.name, first._function, first._options
        self._first, self._other, self._on = first, other, on

    def _check_options(self, options: Options) -> None:
        before = self._first._options
        if (options.retry, options.timeout) != (before.retry, before.timeout):
            raise DefinitionError(
                f"`{self.name}` has a fallback, and each choice has its own retry= and timeout=. "
                f"Write {self.name}.options(...).fallback(...)."
            )

    def _spawned_plan(self, draft: Draft, name: str, parameters: Iterable[str]) -> Plan:
        raise DefinitionError(
            f"{draft.name}: `{name}` has a fallback, so it cannot be spawned. Call it in a "
            "reactor, and spawn that."
        )

    def _node(self, **common: Any) -> Node:
        draft, other = self._other._draft(), self._other
        sources = same_arguments(self._function.names, common["bindings"], other._function.names)
        other._by_name(draft, (), sources)
        before, after = self._first._node(**common), other._fed(draft, sources)
        for part in after.parts() if self._options.pivot > self._first._options.pivot else ():
            part.pivot = True
        return ChoicesNode.around(chained(before, after, self._on), catches=False)

    def __repr__(self) -> str:
        return f"{self._first!r} or else {self._other!r}"
