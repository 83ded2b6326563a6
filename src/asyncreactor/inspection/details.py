"""What an operator needs to know about a run before acting on it, beyond its report."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from asyncreactor.basics.clock import moment
from asyncreactor.connection.connection import Connection
from asyncreactor.errors import IncompatibleRun
from asyncreactor.inspection.nodes import Part
from asyncreactor.inspection.reports import RunReport
from asyncreactor.inspection.run import read_run
from asyncreactor.inspection.states import STEPS, awaits_an_undo, status_of
from asyncreactor.inspection.stored import StoredRun
from asyncreactor.journal import logs, messages, paths
from asyncreactor.journal import records as r
from asyncreactor.stores import ops

_MOST_MESSAGES = 20


@dataclass(frozen=True, kw_only=True, slots=True)
class NodeDetails:
    """`failed` says so whatever was rolled back since, and `replaced_by` names the fallback that
    then ran. `race` is the path of the race that it is in.
    """

    failed: bool = False
    caught: bool = False
    replaced_by: str = ""
    fallback_for: str = ""
    race: str = ""
    won: bool = False
    lost: bool = False
    #: The status of the run that a spawn made, or "gone".
    spawned_status: str = ""
    #: The first turn of a loop that is still kept.
    oldest_turn: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class UnreadMessage:
    name: str
    sent: datetime
    payload: Any
    fits: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class RunDetails:
    #: `None` if the run cannot be read.
    opened: r.Opened | None = None
    nodes: Mapping[str, NodeDetails] = field(default_factory=dict)
    #: The report's `in_place`, split by whether a rollback would take it back.
    undoable: tuple[str, ...] = ()
    without_undo: tuple[str, ...] = ()
    #: The steps that began and have no result, and that no rollback has been to.
    unsettled: tuple[str, ...] = ()
    #: The ids of the runs that it has spawned and not withdrawn.
    spawned: tuple[str, ...] = ()
    held: bool = False
    backward: bool = False
    dismissed: bool = False
    flags: Mapping[str, str] = field(default_factory=dict)
    #: For each rollback failure, how often its hook has failed, and when it last did.
    tries: Mapping[str, tuple[int, datetime]] = field(default_factory=dict)
    #: When operators have asked it to recover.
    recoveries: tuple[datetime, ...] = ()
    #: How many invalid payloads each waiting interrupt has had.
    rejections: Mapping[str, int] = field(default_factory=dict)
    interrupt_names: tuple[str, ...] = ()
    #: The first few of `unread`.
    messages: tuple[UnreadMessage, ...] = ()
    unread: int = 0


async def examine_run(
    connection: Connection, run_id: str, path: str = "", offset: int | None = 0, limit: int = 0
) -> tuple[RunReport, RunDetails]:
    """As `inspect_run`. With no `offset`, a loop shows its latest turns."""
    report, part = await read_run(connection, run_id, path, offset, limit)
    if part is None:
        return report, RunDetails()
    stored = part.stored
    run, records = stored.run, stored.records[logs.MAIN]
    undoable = [path for path in report.in_place if awaits_an_undo(stored, path)]
    failures = Counter(record.path for record in records if isinstance(record, r.Stuck))
    letters = stored.inbox.numbered_letters(run)
    interrupts = (path for path, each in stored.sketches.items() if each.kind == "interrupt")
    return report, RunDetails(
        opened=run.opened,
        nodes=await _nodes(part),
        undoable=tuple(undoable),
        without_undo=tuple(path for path in report.in_place if path not in undoable),
        unsettled=tuple(path for path, _ in stored.states() if _is_unsettled(stored, path)),
        spawned=tuple(each.run_id for each in run.spawned.values() if each.stage != "withdrawn"),
        held=run.held and run.turn is None,
        backward=run.backward,
        dismissed=run.dismissed,
        flags={path: flag.reason for path, flag in run.flags.items()},
        tries={path: (failures[path], moment(left.at)) for path, left in run.leftovers.items()},
        recoveries=tuple(moment(e.at) for e in records if isinstance(e, r.Recovered) and e.asked),
        rejections={
            path: stored.inbox.rejections.get(messages.slot(path, stored.state(path).resets), 0)
            for path in report.waiting
        },
        interrupt_names=tuple(dict.fromkeys(path.rpartition(".")[2] for path in interrupts)),
        messages=tuple(
            UnreadMessage(
                name=letter.name,
                sent=moment(letter.at),
                payload=stored.value(letter.payload),
                fits=number not in run.misfits,
            )
            for number, letter in letters[:_MOST_MESSAGES]
        ),
        unread=len(letters),
    )


def _is_unsettled(stored: StoredRun, path: str) -> bool:
    state, sketch = stored.state(path), stored.sketch(path)
    if sketch is None or sketch.kind not in STEPS or not state.started or state.unwound:
        return False
    unfinished = ("running", "waiting", "failed", "cut_off", "stopped", "compensating")
    return status_of(stored, path, sketch.kind) in unfinished


async def _nodes(part: Part) -> dict[str, NodeDetails]:
    stored = part.stored
    spawns = {path: each.run_id for path in part.paths if (each := stored.run.spawned.get(path))}
    reads = {path: stored.connection.ask(ops.Read(child, [])) for path, child in spawns.items()}
    statuses = {}
    for path, read in reads.items():
        try:
            statuses[path] = found.info.status if (found := await read) else "gone"
        except IncompatibleRun:
            statuses[path] = "unreadable"
    races = {
        paths.beside(path, name): path
        for path, sketch in part.paths.items()
        if sketch.kind == "first"
        for name in sketch.needs
    }
    details = {}
    for path, sketch in part.paths.items():
        whole, race = stored.whole(path), races.get(path, "")
        details[path] = NodeDetails(
            failed=stored.state(path).failed or whole.former is not None,
            caught=whole.former is not None and not whole.choice,
            replaced_by=(whole.former and whole.choice) or "",
            fallback_for=sketch.instead_of,
            race=race,
            won=bool(race) and stored.whole(race).done and whole.done and not whole.lost,
            lost=whole.lost,
            spawned_status=statuses.get(path, ""),
            oldest_turn=stored.turns(path).start,
        )
    return details
