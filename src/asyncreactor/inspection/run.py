"""The report on one run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from asyncreactor.connection.connection import Connection
from asyncreactor.errors import IncompatibleRun, InvalidInput
from asyncreactor.inspection.listing import summarise
from asyncreactor.inspection.nodes import Part
from asyncreactor.inspection.reports import GateUse, RunReport, RunSummary
from asyncreactor.inspection.revisions import of_journal
from asyncreactor.inspection.states import in_place, status_of
from asyncreactor.inspection.stored import StoredRun, last_index, recorded
from asyncreactor.inspection.timeline import timeline
from asyncreactor.journal import logs, paths
from asyncreactor.outcomes import Outcome, RollbackFailure
from asyncreactor.stores import ops


async def inspect_run(
    connection: Connection,
    run_id: str,
    *,
    path: str | None = None,
    offset: int = 0,
    limit: int = 100,
) -> RunReport:
    """Report on a run's nodes, or those at and below `path`. Raises `RunNotFound`.

    A map shows only its progress, and a loop its current turn, unless it is at `path`: then
    `limit` of its elements or turns follow it, from index `offset` on. A run that cannot be read
    gives a report with a `problem`.
    """
    if offset < 0 or limit < 0:
        raise InvalidInput(f"offset and limit must not be negative, but are {offset} and {limit}")
    return (await read_run(connection, run_id, path or "", offset, limit))[0]


async def read_run(
    connection: Connection, run_id: str, path: str, offset: int | None, limit: int
) -> tuple[RunReport, Part | None]:
    """The report, and what it was made from unless the run cannot be read."""
    names = (logs.MAIN, logs.INPUTS, logs.OUTCOME, ops.INBOX)
    snapshot = await connection.read(run_id, *names, labels=True)
    summary = summarise(snapshot.info)
    try:
        stored = StoredRun(connection, snapshot)
    except IncompatibleRun as error:
        return RunReport(summary=summary, problem=str(error)), None
    summary = replace(summary, revision=of_journal(stored.info, stored.journal))
    part = Part(stored, path)
    await part.load(offset, limit)
    resumed = _resumed(stored)
    await stored.reach(resumed, spare=True)
    run = stored.run
    states = {
        node: status_of(stored, node, sketch.kind)
        for node, _ in stored.states()
        if (sketch := stored.sketch(node))
    }
    earlier = tuple(map(stored.value, run.filed.earlier if run.filed else ()))
    held = summary.live and run.aborted is None
    report = RunReport(
        summary=summary,
        version=run.opened.version,
        parent=run.opened.parent[0] if run.opened.parent else None,
        inputs={name: stored.value(raw) for name, raw in stored.journal.inputs.items()},
        outcome=_outcome(stored, summary, snapshot.logs[2]),
        nodes=part.reports(),
        timeline=timeline(stored, lambda node: node in part.paths or not (node or path)),
        in_place=tuple(in_place(stored)),
        cut_off=tuple(node for node, state in states.items() if state == "cut_off"),
        unfinished={
            node: hook
            for node, state in states.items()
            if state in ("compensating", "undoing") and not held
            if (hook := stored.state(node).unwinding)
        },
        rollback_failures=tuple(
            RollbackFailure(path=s.path, kind=s.kind, reason=s.reason, error=recorded(s.error))
            for s in run.leftovers.values()
        ),
        waiting=tuple(n for n, state in states.items() if state == "paused" and n not in resumed),
        pivoted=run.pivoted,
        unapplied=(
            *(node for node, payload in resumed.items() if _is_unapplied(stored, node, payload)),
            *(letter.name for letter in stored.inbox.unused_letters(run)),
        ),
        gates=tuple(_gates(stored)),
        problem="; ".join(dict.fromkeys(stored.problems)),
        reason=run.reason,
        earlier=earlier,
    )
    return report, part


def _outcome(stored: StoredRun, summary: RunSummary, log: Sequence[bytes]) -> Outcome[Any] | None:
    if not log:
        return None
    try:
        _, raw = logs.unseal(logs.VERSIONED_VALUE, log[0], logs.OUTCOME)
    except IncompatibleRun as error:
        stored.problems.append(str(error))
        return None
    outcome: Outcome[Any] | None = stored.value(raw)
    # The run may have been resumed, recovered or undone since.
    return outcome if getattr(outcome, "status", None) is summary.status else None


def _resumed(stored: StoredRun) -> dict[str, bytes]:
    """The payloads that interrupts accepted, but for those known to have been applied."""
    return {
        answer.path: answer.payload
        for number, answer in stored.inbox.answers.values()
        if answer.kind == "resumed"
        if not (number in stored.run.took or _went_well(stored, answer.path))
    }


def _went_well(stored: StoredRun, path: str) -> bool:
    while nearest := last_index(path):
        path, index = nearest
        pages = stored.state(path).map
        if pages and (settled := pages.settled.get(index // pages.size)) and not settled.failures:
            return True
    return False


def _is_unapplied(stored: StoredRun, path: str, payload: bytes) -> bool:
    names = (stored.log_name(outer) for outer in paths.lineage(path))
    known = all(name is None or name in stored.logs for name in names)
    return known and stored.state(path).value != payload  # It may have taken a letter instead.


def _gates(stored: StoredRun) -> Iterator[GateUse]:
    uses = {
        (pin.gate, pin.path): (pin.kind, pin.label, pin.stage == "granted")
        for pin in stored.run.pins.values()
    }
    if stored.info.owner:
        for path, state in [("", stored.run.root), *stored.states()]:
            unwinding = state.unwinding is not None and not state.unwound
            busy = (state.running and not state.unwound) or unwinding if path else state.started
            waiting = bool(state.waited) and not (state.failed or stored.run.stopped)
            for kind, gate, key in state.keys or ():
                if waiting or (busy and kind != "rate_limit"):
                    uses.setdefault((gate, path), (kind, key, not waiting))
    for (gate, path), (kind, key, held) in uses.items():
        yield GateUse(id=gate, kind=kind, key=key, path=path, held=held)
