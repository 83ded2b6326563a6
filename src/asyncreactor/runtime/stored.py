"""Reads a run that this process does not own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from asyncreactor.definition.kinds.map import MapNode
from asyncreactor.definition.plan import Plan, Sketch, read_outline
from asyncreactor.errors import IncompatibleRun, InvalidState
from asyncreactor.inspection import revisions
from asyncreactor.journal import logs, paths
from asyncreactor.journal import outcomes as stored_outcomes
from asyncreactor.journal.inbox import Inbox
from asyncreactor.journal.node_state import NodeState
from asyncreactor.journal.state import RunState
from asyncreactor.owner.services import Services
from asyncreactor.stores import ops
from asyncreactor.values.packed import Packed
from asyncreactor.values.results import Results
from asyncreactor.values.shape import LOOSE


@contextmanager
def naming(run_id: str) -> Iterator[None]:
    try:
        yield
    except IncompatibleRun as error:
        raise IncompatibleRun(f"this process cannot use run {run_id!r}: {error}") from None


@dataclass
class Stored:
    services: Services
    info: ops.RunInfo
    journal: logs.Journal
    inbox: Inbox
    #: The pages that need not be read from the store, by name.
    pages: dict[str, logs.Log] = field(default_factory=dict)

    @property
    def run(self) -> RunState:
        return self.journal.run

    def check(self, revision: str | None) -> ops.Seen | None:
        return revisions.check(revision, self.info, self.journal)

    def plan(self) -> Plan:
        with naming(self.info.id):
            return self.services.plan(self.run.opened)

    async def node(self, path: str) -> NodeState | None:
        """The state at a path, or `None` if the path has an index that its map or loop does not."""
        log = self.journal.log
        outer = None
        for prefix in paths.lineage(path):
            if prefix.endswith("]") and outer is not None:
                state, index = log.state(outer), int(prefix[len(outer) + 1 : -1])
                past_end = state.map is not None and index >= state.map.items.count
                if past_end or prefix != f"{outer}[{index}]":
                    return None
                if index < self._oldest(outer, state):
                    raise InvalidState(f"`{prefix}` of run {self.info.id!r} is over, and not kept")
                if (name := logs.log_within(outer, state, index)) is None:
                    return NodeState()
                if name not in self.pages:
                    [chunks] = (await self.services.connection.read(self.info.id, name)).logs
                    with naming(self.info.id):
                        self.pages[name] = logs.read_page(name, chunks)
                log = self.pages[name]
            outer = prefix
        return log.state(path)

    @cached_property
    def _sketches(self) -> dict[str, Sketch]:
        with naming(self.info.id):
            return {sketch.path: sketch for sketch in read_outline(self.run.outline)}

    def _oldest(self, path: str, state: NodeState) -> int:
        sketch = state.turn and self._sketches.get(paths.pattern(path))
        return state.turns(sketch.kind).start if sketch else 0

    async def value(self, path: str) -> Any:
        services, run, pattern = self.services, self.run, paths.pattern(path)
        known = self._sketches
        state = await self.node(path) if pattern in known and "[]" not in path else None
        if state is None:
            raise InvalidState(f"run {self.info.id!r} has no node at {path!r}")
        if not (state.former or state).done:
            raise InvalidState(f"`{path}` of run {self.info.id!r} has not completed")
        for name in known[pattern].needs if known[pattern].kind == "first" else ():
            contender = await self.node(own := paths.beside(path, name))
            paged = known[paths.pattern(own)].kind in ("map", "partial_map", "first")
            if contender and paged and not contender.lost:
                return await self.value(own)
        node = None
        with suppress(IncompatibleRun):
            node = services.plan(run.opened).by_pattern.get(pattern)
        shape, raw = LOOSE if node is None else node.shape, state.value
        if not raw:
            raise InvalidState(
                f"`{path}` is the spawned run {run.spawned[path].run_id!r}, whose outcome no "
                "node has read. Use runtime.get() on that id."
            )
        if state.map is None or (isinstance(node, MapNode) and node.lazy):
            return stored_outcomes.restore(Packed(shape, raw, path), services.connection)
        pages = stored_outcomes.restore(Packed(LOOSE, raw, path), services.connection)._pages
        return [item async for item in Results[Any](pages, shape.member(...), services.connection)]


async def load(services: Services, run_id: str) -> Stored:
    found = await services.connection.read(run_id, logs.MAIN, logs.INPUTS, ops.INBOX)
    with naming(run_id):
        journal = logs.read_journal(found.info.format, *found.logs[:2])
        inbox = Inbox.read(found.logs[2], found.info.mail)
    return Stored(services, found.info, journal, inbox)


async def recall(services: Services, run_id: str, path: str) -> Stored:
    """`load`, but from memory if this process paused the run and nothing has happened since."""
    if services.paused.peek(run_id) is not None:
        info, kept = (await services.connection.read(run_id)).info, services.paused.peek(run_id)
        if kept and kept.is_current(info) and not info.owner and info.mail == kept.inbox.count:
            return Stored(services, info, kept.journal, kept.inbox, kept.logs_around(path))
    return await load(services, run_id)
