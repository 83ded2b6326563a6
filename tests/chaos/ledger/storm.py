"""Does faults to processes, their store and the application's database, and audits the ledger."""

import asyncio
import contextlib
import math
import random
import time

import asyncreactor as ar
from tests.chaos import audit as effects
from tests.chaos import stages
from tests.chaos.ledger.audit import Entry, audit
from tests.chaos.ledger.sagas import TABLES
from tests.chaos.settling import PATIENCE, UNFINISHED
from tests.chaos.storm import ROLES, Crew, do_faults, quiet, work_flows_again
from tests.support.postgres_server import query
from tests.support.processes import Processes

_ROWS = "SELECT run_id FROM asyncreactor_outbox UNION SELECT run_id FROM asyncreactor_steps"


@contextlib.asynccontextmanager
async def redis(directory, dice):
    async with (
        stages.redis(directory, dice) as (url, of_store),
        stages.postgres(directory, dice, b"COMMIT") as (database, of_database),
    ):
        yield url, database, of_store | {f"database_{k}": v for k, v in of_database.items()}


@contextlib.asynccontextmanager
async def postgres(directory, dice):
    """The store and the ledger share a database."""
    async with stages.postgres(directory, dice, b"COMMIT") as (url, faults):
        yield url, url, faults


#: Each stage, and its share of the time.
STAGES = {"redis-ledger": (redis, 0.15), "postgres-ledger": (postgres, 0.15)}


async def storm(stage, directory, *, seconds, seed, rate=50, gap=1.5, only=None):
    """Every fault of the stage at least once, and more for `seconds`. Gives counts and problems."""
    dice, log, rate = random.Random(f"{stage} {seed}"), directory / "effects.log", rate / 2
    async with STAGES[stage][0](directory, dice) as (url, database, faults):

        def ask(sql):
            return asyncio.to_thread(query, database, sql)

        await ask(TABLES)
        with quiet(Processes(directory), directory / "output.log") as processes:
            arguments = (url, database, log, rate / ROLES.count("caller"))
            crew = Crew(processes, dice, "tests.chaos.ledger.member", arguments)
            done = await do_faults(crew, faults, dice, seconds, gap, only)
            await work_flows_again(log)
            await crew.dismiss("caller")
            statuses, wrong = await _settle(url, ask)
            await crew.dismiss("worker")
        entries = [Entry(*row) for row in await ask("SELECT * FROM entries ORDER BY number")]
        orders = [run_id for (run_id,) in await ask("SELECT * FROM orders")]
        balances = dict(await ask("SELECT * FROM accounts"))
    counts, unbalanced = audit(entries, orders, balances, statuses, effects.read(log))
    if counts["completed"] < seconds * rate / 5:
        wrong.append(f"only {counts['completed']} of {counts['asked']} runs completed")
    return counts, done, [*crew.crashes(), *wrong, *unbalanced]


async def _settle(url, ask):
    """Wait until every run has ended, the outbox is empty, and no row has outlived its run."""
    fewest = deadline = math.inf
    async with ar.Runtime(url) as runtime:
        while True:
            queued = {run_id for (run_id,) in await ask("SELECT run_id FROM asyncreactor_outbox")}
            left = len(queued) + len([r for s in UNFINISHED async for r in runtime.list(status=s)])
            if left < fewest:
                fewest, deadline = left, time.monotonic() + PATIENCE
            if (late := time.monotonic() > deadline) or not left:
                runs = {run.id: run async for run in runtime.list()}
                strays = {run_id for (run_id,) in await ask(_ROWS)} - runs.keys() | queued
                if late or not (strays or any(run.status in UNFINISHED for run in runs.values())):
                    break
            await asyncio.sleep(0.3)
    wrong = [f"{run.id} needs attention" for run in runs.values() if run.attention]
    wrong += [f"{run_id} has left a row behind" for run_id in strays]
    return {run.id: run.status.value for run in runs.values()}, wrong
