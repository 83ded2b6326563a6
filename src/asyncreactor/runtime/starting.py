"""Running and starting a reactor. One id is one run, so a repeat joins the first."""

from typing import Any

from asyncreactor.connection.lease import Exists
from asyncreactor.definition.inputs import Inputs
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.run_options import RunOptions
from asyncreactor.errors import InvalidState, RunNotFound
from asyncreactor.journal import messages
from asyncreactor.outcomes import Outcome, Status
from asyncreactor.owner import new_run, roles, taking
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.services import Services
from asyncreactor.runtime import stored, watching
from asyncreactor.stores import ops


async def run(
    services: Services, plan: Plan, run_id: str, inputs: Inputs, options: RunOptions
) -> Outcome[Any]:
    if plan.has_transactions and (lack := services.lacks_database(plan)) is not None:
        raise InvalidState(f"{plan.name}: {lack}")
    while True:
        new = new_run.of_plan(services, plan, run_id, inputs, options)
        taking.create(owner := Owner(services, run_id, roles.CALLER), new)
        del new
        try:
            return await watching.outcome_of(owner)
        except Exists:
            pass
        if (outcome := await _join(services, plan, run_id, inputs)) is not None:
            return outcome


async def start(
    services: Services, plan: Plan, run_id: str, inputs: Inputs, options: RunOptions
) -> None:
    while not await services.launcher.start(plan, run_id, inputs, options):
        if (info := await services.same_run(plan, run_id, inputs)) is None:
            continue
        if not (info.status == Status.PENDING and info.owner):
            return
        # Its caller may be at a gate, and would discard the run on giving up.
        wanted = ops.Blob(messages.encode(messages.Wanted(services.connection.clock.now())))
        if await services.connection.send(ops.Post(run_id, "wanted", "", wanted)) is not None:
            return


async def _join(services: Services, plan: Plan, run_id: str, inputs: Inputs) -> Outcome[Any] | None:
    """`None` means that the run was discarded before it began, so its id is free."""
    seen = await services.same_run(plan, run_id, inputs)
    if seen is None:
        return None

    def free(info: ops.RunInfo) -> bool:
        nonlocal seen
        seen = info
        return watching.at_rest(info) or not info.owner

    try:
        while True:
            found = await watching.until(services, run_id, free)
            info = found.info
            overdue = (
                info.status == Status.PAUSED and 0 <= info.due <= services.connection.clock.now()
            )
            if watching.at_rest(info) and not overdue:
                return await watching.outcome_in(services, found)
            if not (info.stale or overdue) and (await stored.load(services, run_id)).run.handed:
                return await watching.outcome_in(services, found)
            owner = Owner(services, run_id, roles.CALLER if info.stale else roles.JOINER)
            owner.launch(attempt := taking.Taking(owner, plan=plan))
            outcome = await watching.outcome_of(owner)
            if attempt.leased:
                return outcome
    except RunNotFound:
        if seen.status == Status.PENDING:
            return None
        raise
