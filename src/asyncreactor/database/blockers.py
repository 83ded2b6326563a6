"""Ends the transactions of frozen steps that others wait behind, on PostgreSQL.

Whoever takes over a frozen process's run does that too. But steps that wait for its locks can use
up every worker's slots and connections, and then nobody gets as far as taking it over.
"""

import asyncio

from sqlalchemy import Engine
from sqlalchemy.ext.asyncio import AsyncEngine

from asyncreactor.database.database import PATIENCE, Database, as_trouble

# Only the library writes to its table, so this never meets one of the application's transactions.
_END = r"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND wait_event = 'ClientRead' AND query !~* '^\s*COPY'
AND state_change < now() - make_interval(secs => :idle)
AND pid IN (
    SELECT pid FROM pg_locks WHERE relation = to_regclass(:steps) AND mode = 'RowExclusiveLock'
) AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted)"""


async def end_idle(database: Database, idle: float) -> int:
    """Gives how many had sent nothing for `idle` seconds. Raises `Trouble`."""
    own = database.engine.sync_engine
    spare = AsyncEngine(Engine(own.pool.recreate(), own.dialect, own.url))  # The pool may be empty.
    try:
        async with asyncio.timeout(PATIENCE), spare.connect() as connection:
            values = {"idle": idle, "steps": database.steps_table}
            return sum(await connection.scalars(database.sql(_END), values))
    except Exception as error:
        raise as_trouble(error) from None
    finally:
        await spare.dispose()
