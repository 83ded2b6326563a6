"""Waiting for a run that another task or process owns."""

import asyncio
from collections.abc import Callable
from typing import Any

from asyncreactor.basics.tasks import resolve
from asyncreactor.errors import IncompatibleRun, InvalidState
from asyncreactor.inspection.listing import status_of
from asyncreactor.journal import logs
from asyncreactor.journal import outcomes as stored_outcomes
from asyncreactor.outcomes import ENDED, Outcome, Pending, Status
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.services import Services
from asyncreactor.stores import ops

#: Hints can be lost, so a waiter also looks this often.
_LONGEST_WAIT = 5000


def at_rest(info: ops.RunInfo) -> bool:
    """Whether the stored outcome is the run's. A paused run with an owner may be going on."""
    paused = info.status == Status.PAUSED and not info.owner
    return paused or info.status in ENDED or info.status == Status.ABORTED


async def until(
    services: Services, run_id: str, holds: Callable[[ops.RunInfo], bool]
) -> ops.Snapshot:
    """The run with its outcome log, once `holds` is true of it."""
    connection = services.connection
    found = await connection.read(run_id, logs.OUTCOME)
    while not holds(found.info):
        changed = asyncio.get_running_loop().create_future()
        watchers = services.watchers.setdefault(run_id, set())
        watchers.add(changed)
        timer = None
        try:
            found = await connection.read(run_id, logs.OUTCOME, watch=True)
            if not holds(found.info):
                soon = connection.clock.now() + min(connection.ttl // 3, _LONGEST_WAIT)
                at = min(soon, found.info.until + 1) if found.info.owner else soon
                # Not on the store's clock, whose timers a sandbox skips to one by one.
                timer = changed.get_loop().call_later(
                    (at - connection.clock.now()) / 1000, resolve, changed
                )
                await changed
            if services.closed:
                raise InvalidState(f"the runtime was closed during the wait for run {run_id!r}")
        finally:
            if timer is not None:
                timer.cancel()
            watchers.discard(changed)
            if not watchers:
                del services.watchers[run_id]
    return found


async def outcome_in(services: Services, found: ops.Snapshot) -> Outcome[Any]:
    info = found.info
    try:
        logs.check_format(info.format)
        if not at_rest(info):
            status = Status.RUNNING if info.status == Status.PAUSED else status_of(info)
            reason = "it has another owner" if info.owner else "it waits for a worker"
            return Pending(run_id=info.id, reason=reason, status=status)
        version, raw = stored_outcomes.stored(info.format, found.logs[0])
        plans = services.plans.named(info.reactor, version)
        if len(plans) > 1 and (opened := await services.first_record(info.id)) is not None:
            plans = [plan for plan in plans if plan.owns(opened.module)]
        plan = plans[-1] if plans else None
        return stored_outcomes.decode(
            raw, None if plan is None else plan.output.shape, services.connection
        )
    except IncompatibleRun as error:
        raise IncompatibleRun(f"cannot read run {info.id!r}: {error}") from None


async def outcome_of(owner: Owner) -> Outcome[Any]:
    """Attend an owner. If it had nothing to do, the store says where the run stands."""
    result: Outcome[Any] | None = await owner.attend()
    if result is not None:
        return result
    return await outcome_in(
        owner.services, await owner.services.connection.read(owner.run_id, logs.OUTCOME)
    )
