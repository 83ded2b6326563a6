"""A run's records, in the words of an operator."""

import heapq
from collections.abc import Callable

from asyncreactor.basics.clock import moment
from asyncreactor.inspection.reports import TimelineEntry
from asyncreactor.inspection.states import progress_of
from asyncreactor.inspection.stored import StoredRun, recorded
from asyncreactor.inspection.wording import counted
from asyncreactor.journal import paths
from asyncreactor.journal import records as r
from asyncreactor.values.failures import ErrorInfo

_LONGEST = 1000
_FINISHED = {"compensate": "compensated", "undo": "undone", "undo_all": "undone"}


def timeline(stored: StoredRun, shown: Callable[[str], bool]) -> tuple[TimelineEntry, ...]:
    """The latest entries of the nodes that are shown, oldest first."""
    entries = []
    hooks: dict[str, str] = {}
    failed: set[str] = set()
    begun: set[str] = set()
    set_aside: set[str] = set()
    # Of equal times the main log's come first, so a hook's failure precedes the end of its turn.
    for record in heapq.merge(*stored.records.values(), key=lambda record: record.at):
        path = getattr(record, "path", "")
        told = _of_node(record) or _of_run(record)
        if isinstance(record, r.Unwinding):
            hooks[path] = record.kind
        elif isinstance(record, r.SetAside):
            set_aside.add(path)
        elif isinstance(record, r.Done) and path in set_aside:
            told = None  # The `catch` or `fallback` has completed, and not the choice that failed.
        elif isinstance(record, r.Stuck):
            failed.add(path)
        elif isinstance(record, r.Unwound):
            kind = hooks.pop(path, None)
            told = (_FINISHED[kind], "") if kind and path not in failed else None
            told = told if kind else _rolled_back(stored, path)
            failed.discard(path)
        elif isinstance(record, r.Cleaned | r.Rewound) and path not in begun:
            begun.add(path)
            told = ("undoing", "") if _rolled_back(stored, path) else None
        if told is not None and (shown(path) or not isinstance(record, r.OfNode)):
            entries.append(
                TimelineEntry(
                    at=moment(record.at),
                    path=path,
                    event=told[0],
                    detail=told[1],
                    error=recorded(error) if (error := _error_of(record)) else None,
                )
            )
    if (omitted := len(entries) - _LONGEST) > 0:
        last = entries[omitted - 1].at
        detail = f"{omitted:,} earlier entries"
        entries[:omitted] = [TimelineEntry(at=last, path="", event="omitted", detail=detail)]
    return tuple(entries)


def _rolled_back(stored: StoredRun, path: str) -> tuple[str, str] | None:
    """A map or a loop has no hook of its own, and its elements' records lie in other logs."""
    counts = progress_of(stored, path)
    stuck = any(paths.within(left, path) for left in stored.run.leftovers)
    if counts is None or not (counts.undone or stuck):
        return None
    parts = counted(counts.completed, "turn" if stored.state(path).map is None else "element")
    return "rolled_back" if stuck else "undone", f"{counts.undone:,} of {parts} undone"


def _error_of(record: r.Record) -> ErrorInfo | None:
    if isinstance(record, r.Deferred | r.Failed | r.Stuck):
        return record.error
    return record.cause if isinstance(record, r.Aborted) else None


def _until(at: int) -> str:
    return f"until {moment(at):%Y-%m-%d %H:%M:%S} UTC"


def _of_node(record: r.Record) -> tuple[str, str] | None:
    match record:
        case r.Started(attempt=attempt) if attempt > 1:
            return "started", f"attempt {attempt}"
        case r.Started(choice=str(choice)):
            return "started", f"chose {choice}"
        case r.Started():
            return "started", _until(record.until) if record.until else ""
        case r.Done() if record.path:
            return "skipped" if record.skipped else "completed", ""
        case r.Deferred():
            return "retrying" if record.error else "waiting", _until(record.until)
        case r.Failed():
            return "failed", "its outcome is unknown" if record.unknown else ""
        case r.Withdrawn():
            return "withdrawn", "its body did not run"
        case r.SetAside():
            return "caught", f"falls back on {record.then}" if record.then else ""
        case r.Lost():
            return "lost", "it is out of its race"
        case r.CutShort():
            return "cancelled", "its outcome is unknown"
        case r.Looped(until=until):
            return "turn", f"{record.turn}, waiting {_until(until)}" if until else str(record.turn)
        case r.Reset():
            return "reset", ""
        case r.Waited(warned=False) if record.since:
            return "waiting", ", ".join(f"{kind} {key}" for kind, _, key in record.keys or ())
        case r.Unwinding():
            kind = record.kind
            event = "compensating" if kind == "compensate" else "undoing"
            return event, kind if kind == "undo_all" else ""
    return None


def _of_run(record: r.Record) -> tuple[str, str] | None:
    match record:
        case r.Opened():
            version = f", version {record.version}" if record.version else ""
            return "created", record.reactor + version
        case r.Redrawn():
            return "redefined", "it goes on under an edited definition"
        case r.Halted():
            return "halted", record.reason
        case r.Pivoted():
            return "pivoted", "nothing is rolled back from here on"
        case r.Held():
            return "held", "nothing is rolled back unless an operator asks"
        case r.HandedOff():
            return "handed_off", ""
        case r.Turned():
            return "requested", f"{record.to}: {record.reason}" if record.reason else record.to
        case r.Repairing(over=False):
            return "requested", "repair"
        case r.Aborted():
            return "aborted", ", ".join(record.interrupted[:5])
        case r.Recovered():
            return "recovered", "on request" if record.asked else ""
        case r.Ended():
            return "ended", record.status
        case r.Stuck():
            return "rollback_failed", f"{record.kind}, {record.reason}"
        case r.Flagged():
            return "flagged", record.reason
        case r.Dismissed():
            return "dismissed", ""
        case r.Spawned(stage="made"):
            return "spawned", record.run_id
        case r.Spawned(stage="withdrawn"):
            return "withdrawn", record.run_id
        case r.Spawned(stage="left"):
            return "left_running", record.run_id
    return None
