"""Running and starting a reactor. One id is one run, so a repeat joins the first."""

from typing import Any

from asyncreactor.definition.plan import Plan
from asyncreactor.errors import RunConflict, RunNotFound
from asyncreactor.execution import openings
from asyncreactor.execution.driver import Driver
from asyncreactor.execution.execution import Role
from asyncreactor.execution.host import Host
from asyncreactor.journal import logs, messages
from asyncreactor.link.lease import Exists
from asyncreactor.outcomes import Outcome, Status
from asyncreactor.runtime import stored, watching
from asyncreactor.stores import ops
from asyncreactor.values import wire


async def run(
    host: Host, plan: Plan, run_id: str, inputs: dict[str, bytes], delay: float
) -> Outcome[Any]:
    while True:
        driver = Driver(host, run_id, Role.CALLER)
        opened = openings.first_record(host, plan, run_id, delay, None)
        openings.launch_new(driver, openings.create(driver, opened, plan, plan.queue, inputs))
        try:
            return await watching.outcome_of(driver)
        except Exists:
            pass
        if (outcome := await _join(host, plan, run_id, inputs)) is not None:
            return outcome


async def start(
    host: Host, plan: Plan, run_id: str, inputs: dict[str, bytes], delay: float
) -> None:
    while not await host.start(plan, run_id, inputs, delay=delay):
        if (info := await _same_run(host, plan, run_id, inputs)) is None:
            continue
        if not (info.status == Status.PENDING and info.owner):
            return
        # Its caller may be at a gate, and would discard the run on giving up.
        wanted = ops.Blob(messages.encode(messages.Wanted(host.link.clock.now())))
        if await host.link.send(ops.Post(run_id, "wanted", "", wanted)) is not None:
            return


async def _same_run(
    host: Host, plan: Plan, run_id: str, inputs: dict[str, bytes]
) -> ops.RunInfo | None:
    found = await host.link.ask(ops.Read(run_id, [(logs.INPUTS, 0)]))
    if found is None:
        return None
    if found.info.reactor != plan.name:
        raise RunConflict(
            f"{plan.name}: the id {run_id!r} belongs to a run of `{found.info.reactor}`. "
            "Use another id."
        )
    with stored.naming(run_id):
        logs.check_format(found.info.format)
        known = logs.read_inputs(found.logs[0])
    for name in inputs.keys() & known.keys():
        if not wire.same(inputs[name], known[name]):
            raise RunConflict(
                f"{plan.name}: the run {run_id!r} was started with another value for `{name}`. "
                "Repeat its inputs, or use another id."
            )
    return found.info


async def _join(
    host: Host, plan: Plan, run_id: str, inputs: dict[str, bytes]
) -> Outcome[Any] | None:
    """`None` means that the run was discarded before it began, so its id is free."""
    seen = await _same_run(host, plan, run_id, inputs)
    if seen is None:
        return None

    def free(info: ops.RunInfo) -> bool:
        nonlocal seen
        seen = info
        return watching.at_rest(info) or not info.owner

    try:
        while True:
            found = await watching.until(host, run_id, free)
            info = found.info
            overdue = info.status == Status.PAUSED and 0 <= info.due <= host.link.clock.now()
            if watching.at_rest(info) and not overdue:
                return watching.outcome_in(host, found)
            if not (info.stale or overdue) and (await stored.load(host, run_id)).run.handed:
                return watching.outcome_in(host, found)
            driver = Driver(host, run_id, Role.CALLER)
            driver.borrowed = not info.stale
            driver.launch(taking := openings.Taking(driver, plan=plan))
            outcome = await watching.outcome_of(driver)
            if taking.leased:
                return outcome
    except RunNotFound:
        if seen.status == Status.PENDING:
            return None
        raise
