"""One stored run, of whose map pages only a bounded number are ever read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from asyncreactor.connection.connection import Connection
from asyncreactor.definition.kinds.interrupt import CorrelateNode
from asyncreactor.definition.plan import Sketch, read_outline
from asyncreactor.errors import IncompatibleRun, RecordedError
from asyncreactor.inspection.data import RecordedFail
from asyncreactor.journal import logs, messages
from asyncreactor.journal import paths as node_paths
from asyncreactor.journal import records as r
from asyncreactor.journal.inbox import Inbox
from asyncreactor.journal.node_state import MapState, NodeState
from asyncreactor.stores import ops
from asyncreactor.values import wire
from asyncreactor.values.failures import ErrorInfo
from asyncreactor.values.results import SOURCE, Pages, Results, with_source
from asyncreactor.values.shape import Shape

#: How many pages a report reads beyond those that were asked for.
_SPARE_PAGES = 12
_NOT_BEGUN = NodeState()

#: Reads any stored value with its secrets masked, also the items that a `Results` reads later.
MASKED = Shape()
MASKED.decode = wire.decoder(
    {
        wire.SECRET: lambda body: wire.MASK,
        # From its record, because the text of the original exception was never masked.
        wire.ERROR: lambda body: ErrorInfo(*body).rebuild(),
        wire.PAGES: lambda body: Results(Pages(*body), MASKED, SOURCE.get()),
    }
)


def recorded(info: ErrorInfo) -> RecordedError:
    if info.fail is None:
        return RecordedError(info.type_name, info.message, info.traceback)
    error = RecordedFail(info.type_name, info.message, info.traceback)
    with suppress(Exception):  # Such as a time zone that this machine lacks.
        error.code, error.details = MASKED.decode(info.fail)
    return error


def last_index(path: str) -> tuple[str, int] | None:
    """The path of the nearest map around a node, and the index of the node's element."""
    found = list(node_paths.INDEX.finditer(path))
    return (path[: found[-1].start()], int(found[-1][1])) if found else None


def _visible(outline: list[Sketch]) -> dict[str, Sketch]:
    """The node that indexes a correlation id is shown as a part of its interrupt."""
    sketches = {sketch.path: sketch for sketch in outline}
    for hidden in outline:
        if hidden.kind == CorrelateNode.kind:
            del sketches[hidden.path]
            owner = sketches[hidden.path.removesuffix(CorrelateNode.SUFFIX)]
            needs = [n for n in owner.needs + hidden.needs if n != hidden.path.rpartition(".")[2]]
            sketches[owner.path] = msgspec.structs.replace(owner, needs=tuple(dict.fromkeys(needs)))
    return sketches


class StoredRun:
    def __init__(self, connection: Connection, snapshot: ops.Snapshot) -> None:
        main, inputs, _, inbox = snapshot.logs
        self.connection = connection
        self.info = snapshot.info
        self.journal = logs.read_journal(self.info.format, main, inputs)
        self.run = self.journal.run
        self.logs = {logs.MAIN: self.journal.log}
        self.records = {logs.MAIN: list(logs.read_records(main, logs.MAIN))}
        #: The pages that are missing or damaged.
        self.lost: set[str] = set()
        self.inbox = Inbox()
        self.problems: list[str] = []
        self._spare = _SPARE_PAGES
        self._values: dict[bytes, Any] = {}
        for number, chunk in messages.numbered(inbox, self.info.mail):
            for message in self.inbox.fold(number, chunk):
                if isinstance(message, messages.Relay) and number > self.run.heard:
                    for record in logs.read_records([message.chunk], ops.INBOX):
                        self.journal.fold(record)
                        self.records[logs.MAIN].append(record)
        self.sketches = _visible(read_outline(self.run.outline))

    def sketch(self, path: str) -> Sketch | None:
        return None if "[]" in path else self.sketches.get(node_paths.pattern(path))

    def below(self, path: str) -> Iterator[tuple[str, Sketch]]:
        """The node and those within it, each with what its path adds. `[]` stands for an index."""
        pattern = node_paths.pattern(path)
        for known, sketch in self.sketches.items():
            if node_paths.within(known, pattern):
                yield known[len(pattern) :], sketch

    def log_name(self, path: str) -> str | None:
        """The log that has a node's records, if its map or loop is known to have reached it."""
        if (nearest := last_index(path)) is None:
            return logs.MAIN
        outer, index = nearest
        state = self.state(outer)
        if state.turn is not None and index not in self.turns(outer):
            return None
        return logs.log_within(outer, state, index)

    def turns(self, path: str) -> range:
        sketch = self.sketch(path)
        return self.state(path).turns(sketch.kind if sketch else "")

    def whole(self, path: str) -> NodeState:
        """For a first choice that was set aside, the state of its `catch` or `fallback`."""
        log = self.logs.get(self.log_name(path) or "")
        return log.nodes.get(path, _NOT_BEGUN) if log else _NOT_BEGUN

    def state(self, path: str) -> NodeState:
        state = self.whole(path)
        return state.former or state

    def error(self, path: str) -> ErrorInfo | None:
        return self.state(path).error or self.state(path + CorrelateNode.SUFFIX).error

    def states(self) -> Iterator[tuple[str, NodeState]]:
        """Every node in the logs that have been read."""
        for name, log in self.logs.items():
            own_map = name.rpartition("#")[0]
            for path, state in log.nodes.items():
                if path not in ("", own_map):
                    yield path, state.former or state

    def value(self, raw: bytes) -> Any:
        if raw and raw not in self._values:
            try:
                self._values[raw] = with_source(self.connection, MASKED.decode, raw)
            except Exception as error:  # Such as a time zone that this machine lacks.
                self.problems.append(f"a stored value cannot be read ({type(error).__name__})")
                self._values[raw] = None
        return self._values.get(raw)

    async def load(self, names: Iterable[str | None], *, spare: bool = False) -> bool:
        """Read these pages, or as many as can be spared. Says whether any was new."""
        wanted = [name for name in dict.fromkeys(names) if name and name not in self.logs]
        if spare:
            wanted = wanted[: self._spare]
            self._spare -= len(wanted)
        if not wanted:
            return False
        found = await self.connection.read(self.info.id, *wanted)
        for name, chunks in zip(wanted, found.logs, strict=True):
            log = self.logs[name] = logs.Log(name)
            try:
                if not chunks:
                    raise IncompatibleRun(f"the store no longer has the page `{name}`")
                self.records[name] = list(logs.read_records(chunks, name))
            except IncompatibleRun as error:
                self.problems.append(str(error))
                self.lost.add(name)
            for record in self.records.get(name, ()):
                if isinstance(record, r.OfNode):
                    log.fold(record)
        return True

    async def reach(self, paths: Iterable[str], *, spare: bool = False) -> None:
        """Read the pages that lead to these nodes, at any depth."""
        elements = [p for path in paths for p in node_paths.lineage(path) if p.endswith("]")]
        while await self.load(map(self.log_name, elements), spare=spare):
            pass

    async def checkpoints(self, paths: Iterable[str]) -> dict[str, Any]:
        names = {path: logs.progress_log(path) for path in paths if self.state(path).checkpointed}
        if not names:
            return {}
        found, values = await self.connection.read(self.info.id, *names.values()), {}
        for (path, name), chunks in zip(names.items(), found.logs, strict=True):
            try:
                values[path] = self.value(logs.unseal(logs.CHECKPOINT, b"".join(chunks), name)[0])
            except IncompatibleRun as error:
                self.problems.append(str(error))
        return values

    async def survey(self) -> None:
        """Read the pages in which work is going on, or was cut off."""
        while await self.load(self._open_pages(), spare=True):
            pass

    def _open_pages(self) -> list[str]:
        names = []
        for path, state in self.states():
            if state.map is not None:
                names += [logs.page_log(path, page) for page in self._open_in(state.map)]
            elif state.rewound:
                names += [f"{path}[{state.rewound - 1}]"]
            elif state.turn is not None and (not state.done or self.run.backward):
                names += [f"{path}[{state.turn}]"]
        return names

    def _open_in(self, pages: MapState) -> list[int]:
        unsettled = sorted(pages.reached - pages.settled.keys(), reverse=True)
        if not (self.run.backward or pages.cleaned):
            return unsettled
        # A rollback works down from the highest index.
        return sorted(pages.reached - pages.cleaned, reverse=True)[:2] + unsettled
