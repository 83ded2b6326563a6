"""A process of the ledger's storm: `member.py worker|caller NAME URL DATABASE LOG RATE`."""

import asyncio
import random
import sys
from functools import partial
from zlib import crc32

from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

import asyncreactor as ar
from tests.chaos.ledger.orders import order
from tests.chaos.ledger.sagas import ORDER, REACTORS
from tests.chaos.member import LONGEST_LIFE, call, work
from tests.chaos.transfers import LEASE, Log
from tests.database.books import with_driver

#: The faults find clients by this name.
_NAMED = {"application_name": "asyncreactor"}
_DRIVERS = [("psycopg", _NAMED), ("asyncpg", {"server_settings": _NAMED})]


async def send(sessions, log, run_id, number):
    saga, *inputs, begun, _ = order(run_id)
    log.write("ask", run_id)
    if begun == "run":
        try:
            log.write("told", run_id, result=(await saga.using(id=run_id).run(*inputs)).status)
        except (ar.Busy, ar.LeaseLost, ar.StoreUnavailable) as error:
            log.write("refused", run_id, result=type(error).__name__)
        return
    try:
        async with sessions() as session:
            await session.execute(ORDER, {"run_id": run_id})
            await saga.using(id=run_id, session=session).start(*inputs)
            log.write("started", run_id)
            await asyncio.sleep(random.uniform(0, 0.05))
            await getattr(session, begun)()
        log.write("told", run_id, result=begun)
    except ar.ReactorError:
        raise
    except Exception as error:  # Each driver has its own errors for a database that is gone.
        log.write("refused", run_id, result=type(error).__name__)


async def main(role, name, url, database, log_path, rate):
    driver, arguments = _DRIVERS[crc32(name.encode()) % 2]
    engine = create_async_engine(
        with_driver(database, driver), pool_size=8, max_overflow=4, connect_args=arguments
    )
    log, sessions = Log(log_path), async_sessionmaker(engine)
    options = {"lease_ttl": LEASE, "state": log, "handle_signals": role == "caller"}
    async with asyncio.timeout(LONGEST_LIFE):
        while True:
            opened = False
            try:
                async with ar.Runtime(url, reactors=REACTORS, database=sessions, **options) as rt:
                    opened = True
                    print("ready")
                    if role == "worker":
                        return await work(rt)
                    return await call(name, partial(send, sessions, log), float(rate))
            except ar.StoreUnavailable:
                if opened:
                    raise
                await asyncio.sleep(0.2)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
