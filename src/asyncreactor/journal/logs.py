"""The logs of a run: their names, and how their chunks are written and read.

main        records of the run, and of every node outside a map
inputs      one chunk: the inputs by name
outcome     one chunk, overwritten: the reactor's version and the latest outcome
inbox       one message in each chunk
<path>#<n>  records of the elements in page n of a map
<path>@<n>  one chunk: the items in page n of a map's source or of a stream
<path>[<n>] records of turn n of a loop
<path>~progress  one chunk, overwritten: a step's latest checkpoint
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from asyncreactor.errors import IncompatibleRun
from asyncreactor.journal import records as r
from asyncreactor.journal import sealed
from asyncreactor.journal.compaction import compacted
from asyncreactor.journal.node_state import NodeState, fold_node
from asyncreactor.journal.state import RunState, fold_run

T = TypeVar("T")

MAIN, INPUTS, OUTCOME = "main", "inputs", "outcome"
_WORTH_COMPACTING = 24

_encode = msgspec.msgpack.Encoder().encode
RECORDS = msgspec.msgpack.Decoder(list[r.AnyRecord])
NAMED_VALUES = msgspec.msgpack.Decoder(dict[str, bytes])
VALUES = msgspec.msgpack.Decoder(list[bytes])
VERSIONED_VALUE = msgspec.msgpack.Decoder(tuple[int, bytes])
#: A value, and the module and name of each class in it.
Checkpoint = tuple[bytes, list[tuple[str, str]]]
CHECKPOINT = msgspec.msgpack.Decoder(Checkpoint)


def page_log(path: str, page: int) -> str:
    return f"{path}#{page}"


def item_log(path: str, page: int) -> str:
    return f"{path}@{page}"


def progress_log(path: str) -> str:
    return f"{path}~progress"


def log_within(path: str, state: NodeState, index: int) -> str | None:
    """The log of an element of a map or a turn of a loop, if that has been reached."""
    if state.turn is not None:
        return f"{path}[{index}]" if index <= state.turn else None
    if state.map is None or index // state.map.size not in state.map.reached:
        return None
    return page_log(path, index // state.map.size)


def seal(content: Any) -> bytes:
    """A chunk: MessagePack, and then its CRC-32, so that damage never reads as another value."""
    body = _encode(content)
    return body + zlib.crc32(body).to_bytes(4)


def unseal(decoder: msgspec.msgpack.Decoder[T], chunk: bytes, log: str) -> T:
    body = memoryview(chunk)[:-4]
    if not body or zlib.crc32(body).to_bytes(4) != chunk[-4:]:
        if sealed.is_sealed(chunk):
            raise IncompatibleRun(f"its log `{log}` {sealed.problem(chunk)}")
        problem = "a chunk is missing, truncated or altered"
        raise IncompatibleRun(f"the journal is damaged, in its log `{log}`: {problem}")
    try:
        return decoder.decode(body)
    except (msgspec.DecodeError, ValueError) as error:  # It is whole, so it was written like this.
        raise IncompatibleRun(
            f"its log `{log}` is in a newer format than this release reads ({error})"
        ) from None


class Log:
    """The fold of one log, and the records that are not stored yet."""

    __slots__ = ("_longest", "_stored", "chunks", "count", "name", "nodes", "pending")

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: dict[str, NodeState] = {}
        self.pending: list[r.AnyRecord] = []
        self.chunks = 0
        self.count = 0
        self._stored: list[r.AnyRecord] = []
        #: With more chunks than this, it is worth trying to rewrite it with fewer records.
        self._longest = _WORTH_COMPACTING

    def loaded(self, chunks: int, records: list[r.AnyRecord]) -> None:
        self.chunks, self._stored = chunks, records

    def next_chunk(self) -> tuple[int, bytes]:
        """The number and bytes of the chunk that stores what is pending."""
        records, self.pending = self.pending, []
        self._stored.extend(records)
        if (number := self.chunks) > self._longest:
            self._longest = 2 * number
            if (shorter := compacted(self._stored)) is not None:
                self._stored, self._longest, number = shorter, _WORTH_COMPACTING, 0
                records = shorter
        self.chunks = number + 1
        return number, seal(records)

    def state(self, path: str) -> NodeState:
        state = self.nodes.get(path)
        if state is None:
            state = self.nodes[path] = NodeState()
        return state

    def fold(self, record: r.NodeRecord) -> None:
        self.count += 1
        fold_node(self.nodes.get(record.path) or self.state(record.path), record, self.count)


def read_records(chunks: Sequence[bytes], log: str) -> Iterator[r.AnyRecord]:
    for chunk in chunks:
        yield from unseal(RECORDS, chunk, log)


def read_page(name: str, chunks: Sequence[bytes]) -> Log:
    log, records = Log(name), list(read_records(chunks, name))
    log.loaded(len(chunks), records)
    for record in records:
        if isinstance(record, r.OfNode):
            log.fold(record)
    return log


class Journal:
    """A run's main log and inputs."""

    __slots__ = ("inputs", "log", "run")

    def __init__(self, opened: r.Opened, inputs: dict[str, bytes]) -> None:
        self.log = Log(MAIN)
        self.run = RunState(opened, self.log.state(""), opened.outline)
        self.inputs = inputs

    def fold(self, record: r.AnyRecord) -> None:
        if isinstance(record, r.OfNode):
            self.log.fold(record)
        else:
            fold_run(self.run, record)


def check_format(stored: int) -> None:
    if stored > r.FORMAT:
        raise IncompatibleRun(
            f"it is stored in format {stored}, and this release reads formats up to {r.FORMAT}"
        )


def read_inputs(chunks: Sequence[bytes]) -> dict[str, bytes]:
    return unseal(NAMED_VALUES, chunks[0] if chunks else b"", INPUTS)


def _opened(first: r.AnyRecord | None) -> r.Opened:
    if not isinstance(first, r.Opened):
        raise IncompatibleRun("the journal is damaged: its first record is missing")
    return first


def read_opened(stored_format: int, main: Sequence[bytes]) -> r.Opened:
    check_format(stored_format)
    return _opened(next(read_records(main, MAIN), None))


def read_heading(main: Sequence[bytes]) -> tuple[r.Opened, r.Filed | None]:
    records = list(read_records(main, MAIN))
    filed = (record for record in reversed(records) if isinstance(record, r.Filed))
    return _opened(next(iter(records), None)), next(filed, None)


def read_journal(stored_format: int, main: Sequence[bytes], inputs: Sequence[bytes]) -> Journal:
    check_format(stored_format)
    records = list(read_records(main, MAIN))
    opened = _opened(next(iter(records), None))
    journal = Journal(opened, read_inputs(inputs))
    journal.log.loaded(len(main), records)
    for record in records:
        journal.fold(record)
    return journal
