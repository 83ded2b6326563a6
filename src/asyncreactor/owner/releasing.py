"""Lets go of a run, and leaves it on the agenda for as long as it needs anything."""

import asyncio
import logging
from functools import partial
from time import monotonic
from typing import Any

from msgspec import Raw

from asyncreactor import events, outcomes
from asyncreactor.basics.clock import moment
from asyncreactor.definition.kinds.interrupt import CorrelateNode
from asyncreactor.engine.nodes.compose import Scope
from asyncreactor.engine.phase import ONLY_WAITS
from asyncreactor.errors import IncompatibleRun
from asyncreactor.journal import messages
from asyncreactor.journal import outcomes as stored
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import OUTCOME
from asyncreactor.outcomes import ENDED, Status
from asyncreactor.owner.loaded_run import LoadedRun
from asyncreactor.owner.paused_runs import WORTH_KEEPING, PausedRun
from asyncreactor.owner.run_loop import Ending
from asyncreactor.stores import finding, ops, schedules
from asyncreactor.values.failures import ErrorInfo

_MOST_PATHS_LOGGED = 5
#: Bounds on how often an ended run looks whether others still need its pages.
_LENDER_RECHECK = (250, 3_600_000)


def _publish(run: LoadedRun, outcome: bytes) -> bytes:
    run.lease.put(OUTCOME, (run.state.opened.version, outcome))
    return outcome


def record_abort(
    run: LoadedRun, cause: ErrorInfo, interrupted: list[str], automatic: bool
) -> bytes:
    run.lease.patient = True
    run.recorder.note(r.Aborted(run.clock.now(), cause, interrupted, automatic))
    outcome = stored.encode(outcomes.Aborted, run.id, interrupted=interrupted, cause=cause)
    if not run.owner.role.helps:
        problem = f"{cause.type_name}: {cause.message}".removesuffix(": ")
        paths = interrupted[:_MOST_PATHS_LOGGED]
        if more := len(interrupted) - len(paths):
            paths.append(f"and {more} more")
        warn = partial(
            run.failures.log, logging.WARNING, "run_aborted", interrupted=paths, cause=problem
        )
        if run.lease.opening is None:
            warn()
        else:
            run.lease.then(warn)  # The id may turn out to be another owner's run.
        _publish(run, outcome)
    return outcome


def _ended(run: LoadedRun, ending: Ending) -> bytes:
    state, run_id = run.state, run.id
    if ending.output is not None:
        return stored.encode(outcomes.Success, run_id, value=Raw(ending.output.raw))
    if ending.status is Status.FAILED and state.root.trip is not None:
        return stored.failure(run_id, state, state.root.trip)
    if ending.status is Status.HALTED and state.halt is not None:
        path = state.halt.path or state.opened.reactor
        return stored.encode(outcomes.Halted, run_id, reason=state.halt.reason, path=path)
    return stored.encode(outcomes.Cancelled, run_id, **stored.left_behind(state, ""))


async def conclude(run: LoadedRun, ending: Ending, fresh: bool) -> tuple[bool, bytes | None]:
    """Whether the lease was let go, which unread mail prevents, and the outcome if it is new."""
    state, outcome = run.state, None
    run.mailbox.deaf = True
    if ending.status is Status.ABORTED and (trip := state.root.trip) is not None:
        culprit = trip.culprit.removesuffix(CorrelateNode.SUFFIX) or state.opened.reactor
        outcome = record_abort(run, trip.error, [culprit], automatic=False)
    elif ending.status not in (None, Status.PAUSED):
        if run.has_met_gates:
            run.gates.finish("", failed=ending.status is Status.FAILED)
        await run.tasks.join()  # So that whoever sees the outcome finds the gates free.
        run.recorder.note(r.Ended(run.clock.now(), ending.status))
        outcome = _publish(run, _ended(run, ending))
        if run.mailbox.inbox.count and (unused := run.mailbox.inbox.unused_letters(state)):
            run.failures.log(logging.WARNING, "payloads_unapplied", count=len(unused))
    elif ending.repaired:
        run.gates.finish("", failed=False)
        await run.tasks.join()
        run.recorder.note(r.Repairing(run.clock.now(), over=True))
        if state.ended in (Status.FAILED, Status.CANCELLED):
            outcome = _publish(run, _ended(run, Ending(state.ended)))
    if state.ended is not None:
        return await _release_ended(run), outcome
    if state.aborted is not None:
        return await _release_aborted(run, state.aborted), outcome
    if fresh and run.phase.over and not (state.root.started or run.mailbox.inbox.wanted):
        return await _discard(run), None
    if ending.status is Status.PAUSED:
        outcome = stored.paused(run.id, *ending.pauses)
    return await _park(run, ending, outcome), outcome


async def _release(run: LoadedRun, due: int, **more: Any) -> bool:
    await run.tasks.join()
    retention = more.pop("retention", ops.NEVER)
    more.setdefault("attention", run.state.attention)
    released = await run.lease.release(
        ops.Release(run.mailbox.inbox.count, due, retention, run.phase.over, **more)
    )
    if released and run.observer is not None and due != ops.NEVER and run.state.ended is None:
        run.observer.emit(events.RunQueued, queue=run.queue, due=moment(max(due, run.clock.now())))
    elif released and run.observer is not None and run.state.ended is None:
        await run.services.announce_due(run.id)  # A nudge may have come as it was let go.
    return released


async def _tell_parent(run: LoadedRun) -> None:
    if (parent := run.state.opened.parent) is not None:
        await run.lease.flush()
        await run.services.wake_run(parent[0], parent[1])


async def _release_ended(run: LoadedRun) -> bool:
    state = run.state
    retention = ops.NEVER if state.attention else run.services.retention_of(state)
    if state.unpinning:
        run.gates.places.resume_unpinning()
    lends = bool(state.spawned) and not state.attention and await _pages_are_needed(run)
    if state.spawned or state.names:
        await run.lease.flush()
        ttl = None if state.attention else retention
        chores: list[ops.Op[Any]] = [ops.Bind(name, run.id, None, ttl) for name in state.names]
        own = [each for each in state.spawned.values() if not (each.joined or lends)]
        chores += [ops.Unkeep(each.run_id) for each in own]
        await asyncio.gather(*map(run.connection.send, chores))
    await _tell_parent(run)
    if state.filed is not None and state.filed.schedule:
        await run.lease.flush()
        await run.connection.send(schedules.Prompt(schedules.PARTITION, state.filed.schedule))
    if lends:
        shortest, longest = _LENDER_RECHECK
        pause = longest if retention == ops.NEVER else min(max(retention, shortest), longest)
        return await _release(run, run.clock.now() + pause)
    return await _release(run, ops.NEVER, retention=retention)


async def _pages_are_needed(run: LoadedRun) -> bool:
    """Whether a run that was given this one's `Results` may still read them."""
    borrowers = [each.run_id for each in run.state.spawned.values() if each.borrows]
    for found in await asyncio.gather(
        *(run.connection.ask(ops.Read(each, [])) for each in borrowers)
    ):
        if found is not None:
            info = found.info
            if info.status not in ENDED or info.attention or info.owner or info.due != ops.NEVER:
                return True
    return False


async def _release_aborted(run: LoadedRun, aborted: r.Aborted) -> bool:
    if run.lease.patient:  # This owner aborted it.
        await run.lease.flush()
        await run.gates.abort()
    run.gates.drop_handed_over()
    if not aborted.automatic:
        await _tell_parent(run)
    return await _release(run, run.clock.now() if aborted.automatic else ops.NEVER)


async def _discard(run: LoadedRun) -> bool:
    """A run that never got in leaves nothing, unless a `start` has joined it meanwhile."""
    run.gates.finish("", failed=False)
    await run.tasks.join()
    while not run.mailbox.inbox.wanted:
        if await run.lease.release(
            ops.Release(run.mailbox.inbox.count, ops.NEVER, 0, discard=True)
        ):
            return True
        found = await run.connection.read(run.id, ops.INBOX)
        for number, chunk in messages.numbered(found.logs[0], found.info.mail):
            run.mailbox.inbox.fold(number, chunk)
    return await run.lease.release(ops.Release(0, run.clock.now(), ops.NEVER, force=True))


async def _park(run: LoadedRun, ending: Ending, paused: bytes | None) -> bool:
    waiting = paused is not None or run.phase.reason == ONLY_WAITS
    due = run.waits.due if waiting else max(run.clock.now(), run.state.opened.not_before)
    delay = (
        due - run.clock.now()
        if run.context is not None and not run.owner.role.executes and due is not None
        else None
    )
    if (await run.gates.park(delay) or run.waits.awake) and waiting:
        due = run.clock.now()
    await run.tasks.join()
    if paused is not None:
        _publish(run, paused)
        run.recorder.shown = None  # A payload that came meanwhile has changed it in the store.
        run.recorder.show_status(Status.PAUSED)
        if run.observer is not None:
            run.observer.emit(events.RunPaused, waiting=ending.pauses.paths)
    elif run.observer is not None and run.phase.reason is not None:
        run.observer.emit(events.RunParked, reason=run.phase.reason)
    if isinstance(run.phase.refusal, IncompatibleRun):
        due, note = run.services.unfit(run.id, run.phase.refusal)
        return await _release(run, due, note=note, attention=True)
    due = ops.NEVER if due is None else due
    if (gate := run.gates.deadlock) is not None:
        note = f"it waits at {gate} for a run that waits for it"
        return await _release(run, due, note=note, attention=True)
    names = {finding.MARK + path.rpartition(".")[2] for path in ending.pauses.paths}
    released = await _release(run, due, marks=sorted(names) or None)
    if released and ending.root is not None:
        _keep_in_memory(run, ending.root, len(ending.pauses.paths))
    return released


def _keep_in_memory(run: LoadedRun, root: Scope, paused: int) -> None:
    has_ties = (
        root.node.plan.has_reactor_gates or run.state.offered or run.state.pins or run.gates.in_use
    )
    if paused >= WORTH_KEEPING and not (has_ties or run.phase.stopped or run.waits.awake):
        run.waits.suspend()
        run.root = root
        kept = PausedRun(
            run.lease.token, run.journal, run.mailbox.inbox, root, run.lease.traffic, monotonic()
        )
        run.services.paused.keep(run.id, kept)


async def leave_board(run: LoadedRun) -> None:
    await run.gates.hand_over(aborted=run.state.aborted is not None)
    await run.tasks.join()
    await run.lease.release(ops.Release(0, ops.NEVER, ops.NEVER, force=True))
