"""asyncreactor, with steps that each insert a row in the transaction that stores their result."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sqlalchemy.ext.asyncio import create_async_engine

from asyncreactor import Runtime, current_step, reactor, step
from benchmarks import ledger, work
from benchmarks.work import Result

PACKAGES = ("asyncreactor", "sqlalchemy", "psycopg", "asyncpg")


@step(transactional=True)
async def post(state: Result) -> Result:
    return ledger.result_of((await current_step().session.execute(ledger.INSERT, state)).one())


@reactor
def saga(state: Result) -> Result:
    for number in range(work.STEPS):
        state = post.options(name=f"step{number}")(state)
    return state


class Ours:
    async def saga(self, state: Result) -> Result:
        return (await saga.run(state)).unwrap()


@asynccontextmanager
async def connect(url: str, driver: str = "psycopg") -> AsyncIterator[Ours]:
    engine = create_async_engine(url.replace(":", f"+{driver}:", 1), pool_size=ledger.POOL)
    async with Runtime(url, database=engine):
        yield Ours()
    await engine.dispose()


connect_asyncpg = partial(connect, driver="asyncpg")
