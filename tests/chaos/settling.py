"""After the last fault: do what only an operator can, and wait for the workers to do the rest."""

import asyncio
import contextlib
import math
import time
from datetime import datetime

import asyncreactor as ar
from tests.chaos import audit, constructs, transfers
from tests.chaos.member import attend
from tests.chaos.orders import order
from tests.support.waiting import eventually

UNFINISHED = ("pending", "running", "rolling_back", "paused", "aborted")
PATIENCE = 60


async def settle(url, log):
    """Gives the status of every run, and what is wrong in the store."""
    reactors = [*transfers.REACTORS, *constructs.REACTORS]
    async with ar.Runtime(url, reactors=reactors, state=transfers.Log(log)) as runtime:
        fired, wrong = await _stop_the_schedules(runtime)
        runs, held = await _come_to_rest(runtime)
        statuses = {run.id: run.status.value for run in runs}
        for run in runs:
            if run.status == "failed" and run.reactor == "locked" and not order(run.id)[2]:
                error = (await runtime.get(run.id).result()).error
                if getattr(error, "type_name", type(error).__name__) == "Busy":
                    statuses[run.id] = audit.LOCKED_OUT
    for name, count in fired.items():
        wrong += uneven_ticks(name, count, statuses)
    wrong += [f"{run.id} needs attention" for run in runs if run.attention]
    wrong += [f"a gate is still held: {gate}" for gate in held]
    return statuses, wrong


async def _stop_the_schedules(runtime):
    """Once each has caught up with the present."""
    now = time.time()

    async def have_caught_up():
        reports = await runtime.schedules.list()
        return len(reports) == 2 and all(
            each.last_run and _tick(each.last_run) > now for each in reports
        )

    await eventually(have_caught_up, timeout=5 * PATIENCE, interval=0.2)
    for name in ("declared", "stored"):
        await runtime.schedules.pause(name)
    reports = await runtime.schedules.list()
    lost = [f"ticks got no run: {r}" for r in reports if r.skipped or r.missed or r.failed]
    return {report.name: report.fired for report in reports}, lost


def _tick(run_id):
    return datetime.fromisoformat(run_id.partition("@")[2]).timestamp()


def uneven_ticks(name, fired, run_ids):
    """A worker may have been firing more as the schedule was paused."""
    ticks = sorted(round(_tick(each)) for each in run_ids if each.startswith(f"{name}@"))
    if len(ticks) < max(fired, 1):
        return [f"{name} fired {fired} times, and has {len(ticks)} runs"]
    gaps = set(range(ticks[0], ticks[-1])) - set(ticks)
    return [f"{name} has no run for its tick at {tick}" for tick in sorted(gaps)]


async def _come_to_rest(runtime):
    """It waits for as long as there are ever fewer unfinished runs."""
    fewest, deadline, room = math.inf, math.inf, asyncio.Semaphore(50)

    async def help_out(run):
        with contextlib.suppress(ar.AlreadyResumed, ar.InvalidState, ar.NotReady):
            async with room:
                await attend(runtime.get(run.id), run.status)

    while True:
        waiting = [run for s in UNFINISHED async for run in runtime.list(status=s)]
        await asyncio.gather(*(help_out(run) for run in waiting if "/" not in run.id))
        held = [gate for gate in await runtime.gates() if gate.holders or gate.waiters]
        if len(waiting) < fewest:
            fewest, deadline = len(waiting), time.monotonic() + PATIENCE
        late = time.monotonic() > deadline
        if late or not (waiting or held):
            runs = [run async for run in runtime.list()]
            if late or not any(run.status in UNFINISHED for run in runs):
                return runs, held
        await asyncio.sleep(0.3)
