"""Deletes the rows of runs that are gone from the application's database."""

import asyncio
import logging
import random
from contextlib import suppress

from asyncreactor.basics.log import log
from asyncreactor.database import rows
from asyncreactor.database.database import Database
from asyncreactor.database.trouble import Trouble
from asyncreactor.errors import IncompatibleRun, StoreUnavailable
from asyncreactor.journal import logs
from asyncreactor.outcomes import ENDED
from asyncreactor.owner import row_values
from asyncreactor.owner.services import Services
from asyncreactor.stores import ops

_BATCH = 200
#: Bounds on the milliseconds between two sweeps.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 500, 60_000


async def keep_swept(services: Services, database: Database) -> None:
    pause = min(services.connection.ttl / 3, max(services.retention, _SHORTEST_PAUSE))
    while True:
        await asyncio.sleep(min(pause, _LONGEST_PAUSE) / 1000 * random.uniform(0.5, 1))
        try:
            await sweep(services, database)
        except (Trouble, StoreUnavailable) as error:
            log(logging.INFO, "sweep_deferred", error=str(error))


async def sweep(services: Services, database: Database) -> None:
    now = services.connection.clock.now()
    while runs := await rows.due(database, now, _BATCH):
        looks = (_next_look(services, run_id, nonce) for nonce, run_id in runs.items())
        until = dict(zip(runs, await asyncio.gather(*looks), strict=True))
        await rows.delete(database, [nonce for nonce, at in until.items() if at is None])
        await rows.put_off(database, {n: max(at, now + 1) for n, at in until.items() if at})


async def _next_look(services: Services, run_id: str, nonce: str) -> int | None:
    """`None` if the run is gone, or another has its id."""
    retention = services.retention
    with suppress(IncompatibleRun):  # What this process cannot read, it keeps.
        found = await services.connection.ask(ops.Read(run_id, [(logs.MAIN, 0)]))
        if found is None:
            return None
        logs.check_format(found.info.format)
        opened, filed = logs.read_heading(found.logs[0])
        if opened.nonce != nonce:
            return None
        retention = retention if filed is None or filed.retention is None else filed.retention
        left = found.info.updated + retention - services.connection.clock.now()
        if found.info.status in ENDED and left >= 0:
            retention = left
    return row_values.next_sweep(services, retention)
