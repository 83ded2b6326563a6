"""The state of a run, as a pure fold of records."""

from typing import NamedTuple, TypeVar, assert_never

import msgspec

from asyncreactor.journal import records as r
from asyncreactor.journal.node_state import NodeState
from asyncreactor.journal.paths import elements_around, in_turn_before, lineage
from asyncreactor.outcomes import Status
from asyncreactor.values.failures import ErrorInfo

T = TypeVar("T")


class RunState(msgspec.Struct):
    opened: r.Opened
    root: NodeState
    outline: bytes
    halt: r.Halted | None = None
    pivoted: bool = False
    #: Its failure waits for an operator, because of `on_failure="hold"`.
    held: bool = False
    #: Counts the recoveries from a failure that was held, or past the pivot.
    era: int = 0
    era_began: int = 0
    handed: bool = False
    turn: str | None = None
    round: int = 0
    aborted: r.Aborted | None = None
    #: The cause of the latest abort, which outlasts it.
    cause: ErrorInfo | None = None
    #: Recoveries since the last progress.
    recoveries: int = 0
    ended: Status | None = None
    has_failed: bool = False
    leftovers: dict[str, r.Stuck] = {}
    dismissed: bool = False
    heard: int = 0
    spawned: dict[str, r.Spawned] = {}
    #: For each node, the paths within it that have been in `leftovers` or `spawned`.
    listed: dict[str, dict[str, None]] = {}
    #: Its correlation ids, each with the path that last used it if that is in a loop.
    names: dict[str, str] = {}
    #: The numbers of the messages that were used and are still in the inbox, and of misfits.
    took: dict[int, None] = {}
    misfits: dict[int, None] = {}
    letters_read: int = 0
    offered: r.Offered | None = None
    flags: dict[str, r.Flagged] = {}
    pins: dict[tuple[str, str], r.Pinned] = {}
    unpinning: dict[tuple[str, str], r.Unpinning] = {}
    filed: r.Filed | None = None
    #: Why it was told to undo or cancel.
    reason: str = ""
    repairing: bool = False

    @property
    def keeps_its_work(self) -> bool:
        """Whether a failure of the run leaves it aborted, and not rolled back."""
        return self.pivoted or self.held

    @property
    def backward(self) -> bool:
        if self.turn is not None:
            return self.turn == "undo"
        return self.root.trip is not None and not self.keeps_its_work

    @property
    def stopped(self) -> bool:
        return not (self.turn is None and self.root.trip is None and self.halt is None)

    @property
    def status(self) -> Status:
        if self.ended is not None:
            return self.ended
        if self.aborted is not None:
            return Status.ABORTED
        if self.backward:
            return Status.ROLLING_BACK
        return Status.RUNNING if self.root.started else Status.PENDING

    @property
    def attention(self) -> bool:
        if self.aborted is not None:
            return not self.aborted.automatic
        return bool(self.leftovers or self.flags) and not self.dismissed

    def inside(self, outer: str, entries: dict[str, T]) -> list[T]:
        """The leftovers or spawned runs within one node, or with no path, of the run."""
        paths = self.listed.get(outer, ()) if outer else entries
        return [entries[path] for path in paths if path in entries]


class Repeats(NamedTuple):
    """Where the rollback failures are that this round has yet to try again."""

    #: Every path at or above one, and for each map the indexes of the elements among those.
    paths: set[str]
    elements: dict[str, set[int]]


def repeats_of(run: RunState) -> Repeats:
    repeats = Repeats(set(), {})
    for left in run.leftovers.values():
        if left.round < run.round:
            repeats.paths.update(lineage(left.path))
            for outer, index in elements_around(left.path):
                repeats.elements.setdefault(outer, set()).add(index)
    return repeats


def _index(run: RunState, path: str) -> None:
    for outer in filter(None, lineage(path)):
        run.listed.setdefault(outer, {})[path] = None


def _forget(run: RunState, loop: str, turn: int) -> None:
    def stays(path: str) -> bool:
        return not in_turn_before(path, loop, turn)

    run.spawned = {path: each for path, each in run.spawned.items() if stays(path)}
    run.names = {name: path for name, path in run.names.items() if stays(path)}
    run.listed = {}
    for path in (*run.leftovers, *run.spawned):
        _index(run, path)


def fold_run(run: RunState, record: r.RunRecord) -> None:
    match record:
        case r.Ended():
            run.ended = record.status
            run.has_failed |= run.ended is Status.FAILED
        case r.Opened():
            pass  # The state is made from it.
        case r.Redrawn():
            run.outline = record.outline
        case r.Halted():
            run.halt = run.halt or record
        case r.Pivoted():
            run.pivoted = True
            if run.turn == "undo":  # It was asked for while the pivot was in flight.
                run.turn = None
        case r.HandedOff():
            run.handed = True
        case r.Turned():
            run.turn, run.ended, run.aborted = record.to, None, None
            run.round += record.to == "undo"
            run.reason, run.repairing = record.reason or run.reason, False
        case r.Filed():
            run.filed = record
        case r.Repairing():
            run.repairing = not record.over
            run.round += run.repairing
        case r.Aborted():
            run.aborted, run.cause = record, record.cause
        case r.Recovered():
            run.aborted = None
            run.recoveries = 0 if record.asked else run.recoveries + 1
            going_on = run.pivoted or (run.held and run.turn is None)
            if record.asked and going_on and run.root.trip is not None:
                run.root.trip, run.era, run.held = None, run.era + 1, False
                run.era_began = record.at
        case r.Progressed():
            run.recoveries = 0
        case r.Stuck():
            run.leftovers[record.path], run.dismissed = record, False
            _index(run, record.path)
        case r.Cleared():
            run.leftovers.pop(record.path, None)
        case r.Dismissed():
            run.dismissed = True
        case r.Heard():
            run.heard = record.count
        case r.Spawned():
            known = run.spawned.get(record.path)
            if known is None or known.stage in ("intended", "made") or known.joined:
                run.spawned[record.path] = record
                _index(run, record.path)
        case r.Correlated():
            run.names[record.name] = record.path
        case r.Offered():
            run.offered = record
        case r.Pinned():
            run.pins[record.gate, record.holder] = record
        case r.Unpinning():
            run.pins.pop((record.gate, record.holder), None)
            run.unpinning[record.gate, record.holder] = record
        case r.Unpinned():
            run.unpinning.pop((record.gate, record.holder), None)
        case r.Flagged():
            run.flags[record.path], run.dismissed = record, False
        case r.Held():
            run.held = True
        case r.Took():
            (run.took if record.fits else run.misfits)[record.number] = None
            run.letters_read = max(run.letters_read, record.letters)
        case r.Trimmed():
            run.took = dict.fromkeys([*record.still, *(n for n in run.took if n > record.count)])
            run.letters_read = max(run.letters_read, record.letters)
        case r.Forgot():
            _forget(run, record.path, record.turn)
        case _:
            assert_never(record)
