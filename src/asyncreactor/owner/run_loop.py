"""Takes a run as far as it can go: forward, to rest after a halt, or back."""

from typing import NamedTuple

from asyncreactor.engine.maps.map import Map
from asyncreactor.engine.nodes.compose import Scope
from asyncreactor.engine.pauses import Pauses
from asyncreactor.engine.phase import ONLY_WAITS, Phase
from asyncreactor.engine.ports import BLOCKED, DONE, HELD, PAUSED, STOPPED, Verdict
from asyncreactor.engine.waits import AWAKE, Nap
from asyncreactor.journal import messages
from asyncreactor.outcomes import Status
from asyncreactor.owner.boards import Board, read_name
from asyncreactor.owner.loaded_run import LoadedRun
from asyncreactor.stores import ops
from asyncreactor.values.packed import Packed

#: A worker waits in place for this long, because parking and claiming would cost as much.
_LINGER = 50
#: With this many nodes waiting for news, each wake-up of a parked run would load them all again.
_CROWD = 16


class Ending(NamedTuple):
    """Where the run has come to. With no status, it is let go as it is."""

    status: Status | None = None
    output: Packed | None = None
    #: Where a paused run waits, and its outermost activity.
    pauses: Pauses = Pauses()
    root: Scope | None = None
    #: It had ended, and its failed hooks have been tried again.
    repaired: bool = False


async def follow(run: LoadedRun) -> Ending:
    state, phase, settled = run.state, run.phase, False
    while True:
        phase.check()
        if state.repairing and run.context is not None:
            await run.begin_pass(Phase.BACKWARD).rollback(undo=True)
            return Ending(repaired=True)
        if state.ended is not None or state.aborted is not None:
            return Ending()
        if state.stopped and state.offered:
            await run.boards.recall_helpers()
        if state.unpinning:
            run.gates.places.resume_unpinning()
        if state.turn == "cancel":
            return Ending(Status.CANCELLED)
        if run.context is None:
            return Ending()
        if not run.owner.role.executes:
            await run.begin_pass(Phase.FORWARD).prepare_for_worker()
            return Ending()
        if state.backward:
            root = run.begin_pass(Phase.BACKWARD)
            run.gates.stop("")
            await root.unwind()
            failed = state.has_failed or state.turn is None
            return Ending(Status.FAILED if failed else Status.CANCELLED)
        if state.root.trip is not None:
            return Ending(Status.ABORTED)
        if state.halt is not None and settled:
            return Ending(Status.HALTED)
        if phase.reason is not None and state.halt is None:
            return Ending()
        settled = state.halt is not None
        root = run.begin_pass(Phase.SETTLING if settled else Phase.FORWARD)
        if (ending := await _forward(run, root)) is not None:
            return ending


async def _forward(run: LoadedRun, root: Scope) -> Ending | None:
    """One pass. `None` means that something stopped it."""
    if root.state.done:  # Only its last writes were missing.
        root.prepare()
        await root.gather_output()
    while True:
        run.waits.awake = False
        verdict = None if root.state.started else await _admit(run, root)
        verdict = await root.forward() if verdict is None else verdict
        if verdict is DONE and root.may_complete:
            return Ending(Status.COMPLETED, root.output)
        if verdict is STOPPED or root.boundary.stopped:
            return None
        if run.waits.awake:
            continue
        run.gates.drop_strays()
        if run.phase.settling and verdict in (PAUSED, BLOCKED):
            return None
        if verdict is PAUSED:
            return Ending(Status.PAUSED, None, Pauses.of(root.paused()), root)
        if not (await _wait(run, verdict) or root.boundary.stopped):
            run.phase.stop(ONLY_WAITS)
            return Ending()


async def _admit(run: LoadedRun, root: Scope) -> Verdict | None:
    opened = run.state.opened
    if opened.not_before > run.clock.now() and not run.phase.settling:
        run.waits.until(root, opened.not_before)
        return BLOCKED
    if opened.parent is not None and not run.mailbox.inbox.begun:
        begun = ops.Blob(messages.encode(messages.Begun(run.clock.now())))
        await run.connection.send(ops.Post(run.id, messages.BEGIN, "child", begun))
        await run.mailbox.fetch()  # If the parent came first, its request is there.
    return None


async def _wait(run: LoadedRun, verdict: Verdict) -> bool:
    """Wait in place for something to happen, or else say that the run should be parked."""
    waits, now = run.waits, run.clock.now()
    if run.boards.drawing and _worth_staying(run):
        # The next owner would draw new pages, and come back to this one's elements only at the end.
        await _stand_aside(run, None)
        return True
    if not run.owner.role.parks:
        await _nap(run, None)
        return True
    if run.owner.may_stay and waits.count >= _CROWD and waits.has_topics:
        with run.owner.using_a_spare_slot():
            await _nap(run, now + run.connection.ttl)
    elif (waits.due or now + 2 * _LINGER) <= now + _LINGER or (
        verdict is HELD and run.gates.in_use
    ):
        await _nap(run, now + _LINGER)
    return waits.awake


def _worth_staying(run: LoadedRun) -> bool:
    due = run.waits.due
    soon = due is None or due <= run.clock.now() + run.connection.ttl
    return run.owner.may_stay and (soon or run.gates.in_use)


async def _nap(run: LoadedRun, until: int | None) -> None:
    nap = Nap()
    run.waits.on(nap, AWAKE)
    await run.phase.nap(until, nap)


async def _stand_aside(run: LoadedRun, until: int | None) -> None:
    with run.owner.standing_aside():
        await _nap(run, until)


async def assist(run: LoadedRun, board: str) -> None:
    """Work on another owner's map for as long as there is something to do soon."""
    path, forward = read_name(board)
    root = run.begin_pass(Phase.FORWARD if forward else Phase.BACKWARD)
    found = await root.find(path)
    work = await found.help(Board(run.boards, board), forward) if isinstance(found, Map) else None
    while work is not None:
        verdict = await work.pool.drain()
        # An element that is half done and holds a lock would have to wait for the run's owner.
        waits = verdict is HELD or (verdict is BLOCKED and run.gates.held_by_reactors)
        if root.boundary.stopped or not (waits and _worth_staying(run)):
            break
        if not work.pool.has_woken:
            await _stand_aside(run, None)
