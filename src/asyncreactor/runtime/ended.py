"""`delete` and `retry`, which take an ended run out of the store."""

import asyncio
import re
from contextlib import suppress

from msgspec.structs import replace

from asyncreactor.definition.plan import NO_OUTLINE, read_outline
from asyncreactor.errors import IncompatibleRun, InvalidState, RunNotFound
from asyncreactor.journal import logs, outcomes
from asyncreactor.journal import records as r
from asyncreactor.journal.state import RunState
from asyncreactor.outcomes import ENDED, Status
from asyncreactor.owner import admission, new_run
from asyncreactor.owner.launcher import store_for_worker
from asyncreactor.owner.services import Services
from asyncreactor.runtime import stored, watching
from asyncreactor.stores import finding, lanes, ops

_MOST_EARLIER = 100
_IS_MADE_UP = re.compile("~[0-9a-f]{16}$")


def _refusal(verb: str, run_id: str, why: str) -> InvalidState:
    return InvalidState(f"cannot {verb} run {run_id!r}: {why}")


async def _at_rest(
    services: Services, run_id: str, verb: str, revision: str | None
) -> stored.Stored:
    """An ended run that nothing more is to be done for.

    The store erases or replaces it only if it has had no lease since, which keeps `revision` true.
    """
    tidied = None
    while True:
        found = await stored.load(services, run_id)
        seen = found.check(None if found.info.follows == tidied else revision)
        run, info = found.run, found.info
        if run.ended is None:
            raise _refusal(verb, run_id, f"it is {info.status}, and has not ended")
        if run.leftovers and not run.dismissed:
            why = "it has rollback failures. Use repair(), or dismiss() to accept them"
            raise _refusal(verb, run_id, why)
        if info.owner:
            await watching.until(services, run_id, lambda now: not now.owner)
        elif info.due == ops.NEVER:
            return found
        elif tidied:
            raise _refusal(verb, run_id, "a run that it spawned may still read its results")
        else:
            tidied = await services.launcher.tidy_up(run_id, seen)


async def _parent_waits(services: Services, opened: r.Opened) -> bool:
    if opened.parent is None:
        return False
    parent = await services.connection.ask(ops.Read(opened.parent[0], []))
    return parent is not None and parent.info.status not in ENDED


async def delete(services: Services, run_id: str, revision: str | None) -> None:
    connection = services.connection
    while True:
        found = await _at_rest(services, run_id, "delete", revision)
        if await _parent_waits(services, found.run.opened):
            why = "the run that spawned it has not ended, and may still need its outcome"
            raise _refusal("delete", run_id, why)
        names = [ops.Bind(name, run_id, None, 0) for name in found.run.names]
        await asyncio.gather(*map(connection.send, names))
        if await connection.send(finding.Erase(run_id, found.info.follows)) == ops.OK:
            return await _forget_rows(services, run_id, found.run)


async def _forget_rows(services: Services, run_id: str, run: RunState) -> None:
    if services.application is not None:
        await services.application.forget(run_id, run.opened.nonce)


async def _belongs_to_its_parent(services: Services, run: RunState) -> str | None:
    """Why a spawned run must not be tried again by itself, if it must not."""
    if run.opened.parent is None:
        return None
    if not run.root.started and run.ended is Status.CANCELLED:
        return "it was withdrawn before it began. Retry the run that spawned it"
    with suppress(RunNotFound):
        parent = (await stored.load(services, run.opened.parent[0])).run
        if parent.filed and parent.filed.earlier and run.opened.at < parent.opened.at:
            return "the run that spawned it has been retried since, and spawns its own"
        if parent.backward or parent.ended in (Status.FAILED, Status.CANCELLED):
            return "the run that spawned it was rolled back or cancelled. Retry that one"
    return None


async def _would_repeat(services: Services, found: stored.Stored) -> str | None:
    """Work that no rollback takes back, and that a retry would do a second time."""
    run = found.run
    if run.pivoted:
        return "its pivot"
    for sketch in read_outline(run.outline) if run.outline != NO_OUTLINE else ():
        state = found.journal.log.state(sketch.path.partition("[")[0])
        lasts = state.started if "[" in sketch.path else state.turn or state.done or state.failed
        if sketch.kind == "final_loop" and lasts:
            return f"the finished turns of `{sketch.path}`"
    for spawned in run.spawned.values():
        # A run with an id of the user's choice is joined, and not made again.
        if spawned.stage in ("made", "left") and _IS_MADE_UP.search(spawned.run_id):
            child = await services.connection.ask(ops.Read(spawned.run_id, []))
            undone = child and child.info.status == Status.FAILED and not child.info.attention
            if not undone:
                return f"the run {spawned.run_id!r} that it spawned"
    return None


async def retry(services: Services, run_id: str, force: bool, revision: str | None) -> None:
    connection = services.connection
    while True:
        found = await _at_rest(services, run_id, "retry", revision)
        run, info = found.run, found.info
        if run.ended not in (Status.FAILED, Status.CANCELLED):
            why = f"it has ended as {run.ended}, and only a failed or cancelled run is tried again"
            raise _refusal("retry", run_id, why)
        if run.outline == NO_OUTLINE and run.filed is None:
            raise _refusal("retry", run_id, "its parent withdrew it before it had any inputs")
        if (reason := await _belongs_to_its_parent(services, run)) is not None:
            raise _refusal("retry", run_id, reason)
        if not force and (work := await _would_repeat(services, found)) is not None:
            why = (
                f"that would repeat {work}, which no rollback takes back. Force it if that is meant"
            )
            raise _refusal("retry", run_id, why)
        latest = await connection.read(run_id, logs.OUTCOME)
        if latest.info.epoch != info.epoch:
            continue
        with stored.naming(run_id):
            new = _again(found, outcomes.stored(info.format, latest.logs[0])[1])
        new.kept = await _parent_waits(services, run.opened)
        # Its correlation ids still point at it, and go when it does.
        names = [r.Correlated(new.opened.at, name) for name in sorted(run.names)]
        if await store_for_worker(services, run_id, new, names):
            if new.kept and not await _parent_waits(services, run.opened):
                await connection.send(ops.Unkeep(run_id))
            return await _forget_rows(services, run_id, run)


def _again(found: stored.Stored, outcome: bytes) -> new_run.NewRun:
    run, now, plan = found.run, found.services.connection.clock.now(), None
    filed = run.filed or new_run.UNFILED
    if not admission.is_pending(run):
        with suppress(IncompatibleRun):  # With it, the run takes its place at an ordered lock now.
            plan = found.plan()
    outline = run.outline if plan is None else plan.outline
    return new_run.NewRun(
        replace(run.opened, at=now, nonce=new_run.nonce(), outline=outline),
        found.journal.inputs,
        lanes.queue_of(found.info.queue),
        plan,
        replace(filed, at=now, earlier=[*filed.earlier, outcome][-_MOST_EARLIER:]),
        replaces=found.info.follows,
    )
