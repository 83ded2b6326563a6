"""Whether this process's definition can carry a stored run on."""

from collections.abc import Iterable
from typing import Any

from asyncreactor.connection.connection import Connection
from asyncreactor.definition.node import Node
from asyncreactor.definition.plan import Plan, Sketch, read_outline
from asyncreactor.errors import IncompatibleRun
from asyncreactor.journal import logs, paths
from asyncreactor.journal.logs import Journal, Log
from asyncreactor.journal.node_state import NodeState
from asyncreactor.values.packed import Packed
from asyncreactor.values.shape import LOOSE
from asyncreactor.values.wire import MASK

_PAGES_AT_ONCE = 20


async def check(plan: Plan, journal: Journal, run_id: str, connection: Connection) -> None:
    """Raise `IncompatibleRun` before anything runs. Nodes are matched by name."""
    check_inputs(plan, journal)
    edited = journal.run.outline != plan.outline
    if edited or len(journal.log.nodes) > 1:
        await _Check(plan, journal, run_id, connection, edited).log(journal.log)


def check_inputs(plan: Plan, journal: Journal) -> None:
    function = plan.function
    for name, shape in function.parameters.items():
        if name in journal.inputs:
            Packed(shape, journal.inputs[name], f"the input {name}").get()
        elif name not in function.defaults:
            raise IncompatibleRun(f"the reactor now needs the input `{name}`, which the run lacks")


class _Check:
    def __init__(
        self, plan: Plan, journal: Journal, run_id: str, connection: Connection, edited: bool
    ) -> None:
        self._nodes = plan.by_pattern
        self._run_id = run_id
        self._connection = connection
        #: Why each node no longer fits if it has begun, and why if it has completed.
        self._begun: dict[str, str] = {}
        self._completed: dict[str, str] = {}
        self._cut_off: dict[str, str] = {}
        #: The arguments that were never copied, and would now be read from somewhere else.
        self._rewired: dict[str, list[str]] = {}
        if edited:
            self._compare(journal.run.outline, plan.outline)

    def _compare(self, before: bytes, after: bytes) -> None:
        now = {sketch.path: sketch for sketch in read_outline(after)}
        for old in read_outline(before):
            new = now.get(old.path)
            if new is None:
                self._begun[old.path] = "which the definition no longer has"
            elif new.kind != old.kind:
                self._begun[old.path] = f"which was a {old.kind} and is now a {new.kind}"
            elif added := sorted(set(new.needs) - set(old.needs)):
                self._completed[old.path] = f"which has completed and now depends on `{added[0]}`"
            if new is not None and new.transactional != old.transactional:
                now_is = "is now" if new.transactional else "is no longer"
                self._cut_off[old.path] = f"which was cut off, and {now_is} transactional"
        for path, old in {sketch.path: sketch for sketch in read_outline(before)}.items():
            if path in now and (names := _rewired(old, now[path], self._nodes[path])):
                self._rewired[path] = names

    async def log(self, log: Log) -> None:
        for path, state in list(log.nodes.items()):
            if not path or not (state.started or state.done):
                continue
            pattern = paths.pattern(path)
            why = self._begun.get(pattern) or (state.done and self._completed.get(pattern))
            if pattern not in self._nodes:
                why = "which the definition no longer has"
            own = state.former or state
            if own.hook_running or (not own.done and (own.running or own.unknown)):
                # A map's own hook is its `undo_all`.
                of = f"{pattern}[]" if own.unwinding == "undo_all" else pattern
                why = why or self._cut_off.get(of)
            if why := why or self._given_other_values(pattern, own) or self._misplaced(path, state):
                raise IncompatibleRun(f"it has recorded `{path}`, {why}")
            _check_values(self._nodes[pattern], path, state.former or state)
            if state.map is not None or state.turn is not None:
                await self._pages(self._logs_within(path, state, log))

    def _given_other_values(self, pattern: str, state: NodeState) -> str | None:
        node = self._nodes[pattern]
        for name in self._rewired.get(pattern, ()):
            if not state.done or node.rollback_reads(name):
                return f"whose argument `{name}` now comes from somewhere else"
        return None

    def _misplaced(self, path: str, state: NodeState) -> str | None:
        """Why a node that failed or lost, and was rolled back, could now be taken for done."""
        node = self._nodes[paths.pattern(path)]
        if state.lost and node.race is None:
            return "which lost a race that it is no longer in"
        if (caught := (state.former or state).caught) is None:
            return None
        then = state.choice if state.former else caught.then
        own = node.instead_of or node.name
        scope = paths.pattern(path).removesuffix(node.name).removesuffix(".")
        choices = {
            each.name: each
            for pattern, each in self._nodes.items()
            if pattern.startswith(scope) and own in (each.instead_of, each.guard and each.name)
        }
        fits = then in choices if then else own in choices and choices[own].guard == "catch"
        return (
            None if fits else f"which failed over to {f'`{then}`' if then else 'a catch'}, now gone"
        )

    def _logs_within(self, path: str, state: NodeState, log: Log) -> list[str]:
        """All that an edit may bear on, or else a sample of the values."""
        pattern = paths.pattern(path)
        changed = [*self._begun, *self._completed, *self._cut_off, *self._rewired]
        every = any(paths.within(each, f"{pattern}[]") for each in changed)
        if state.map is not None:
            pages = [logs.page_log(path, n) for n in sorted(state.map.reached)]
            return pages if every else pages[: log.name == logs.MAIN]
        turn = state.turn or 0
        if self._nodes[pattern].stored_kind == "final_loop":
            return [] if state.done else [f"{path}[{turn}]"]
        return [f"{path}[{n}]" for n in range(0 if every else turn, turn + 1)]

    async def _pages(self, every: list[str]) -> None:
        for first in range(0, len(every), _PAGES_AT_ONCE):
            names = every[first : first + _PAGES_AT_ONCE]
            found = await self._connection.read(self._run_id, *names)
            for name, chunks in zip(names, found.logs, strict=True):
                if all(chunks):
                    await self.log(logs.read_page(name, chunks))


def _rewired(old: Sketch, new: Sketch, node: Node) -> list[str]:
    """The outline cannot tell of a secret, nor of a node that has gained or lost a `fallback`."""
    links = {name: (link, new.links.get(name)) for name, link in old.links.items()}
    return [
        name
        for name, (before, after) in links.items()
        if name in node.bindings and before != after and MASK not in (before, after)
        if old.guard == new.guard
    ]


def _check_values(node: Node, path: str, state: NodeState) -> None:
    if (why := node.unfit_for(state.choice)) is not None:
        raise IncompatibleRun(f"`{path}` {why}")
    values: Iterable[tuple[Any, bytes]] = [
        (node.bindings[name].shape, raw)
        for name, raw in (state.args or {}).items()
        if name in node.bindings
    ]
    if state.done and state.value and not node.passes_arguments_on:
        values = [*values, (node.shape, state.value)]
    for shape, raw in values:
        if shape is not LOOSE:
            Packed(shape, raw, path).get()
