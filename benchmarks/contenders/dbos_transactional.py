"""DBOS, with steps that are transactions of a datasource: async ones, or plain ones in threads.

Its default isolation is serializable. Here it is PostgreSQL's own, as it is for asyncreactor.
"""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from types import SimpleNamespace

from dbos import DBOS, AsyncSQLAlchemyDatasource, SQLAlchemyDatasource

from benchmarks import ledger, work
from benchmarks.contenders import dbos as plain
from benchmarks.work import Result

PACKAGES = ("dbos", "sqlalchemy", "psycopg")
_ENGINE = {"pool_size": ledger.POOL}


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[SimpleNamespace]:
    source = await AsyncSQLAlchemyDatasource.create(url, engine_kwargs=_ENGINE)

    @source.transaction(isolation_level="READ COMMITTED")
    async def post(state: Result) -> Result:
        return ledger.result_of((await source.sql_session().execute(ledger.INSERT, state)).one())

    @DBOS.workflow()
    async def transfer(state: Result) -> Result:
        for _ in range(work.STEPS):
            state = await post(state)
        return state

    async with plain.connect(url):
        yield SimpleNamespace(saga=transfer)


@asynccontextmanager
async def connect_threads(url: str) -> AsyncIterator[SimpleNamespace]:
    source = SQLAlchemyDatasource.create(url, engine_kwargs=_ENGINE)

    @source.transaction(isolation_level="READ COMMITTED")
    def post(state: Result) -> Result:
        return ledger.result_of(source.sql_session().execute(ledger.INSERT, state).one())

    @DBOS.workflow()
    def transfer(state: Result) -> Result:
        for _ in range(work.STEPS):
            state = post(state)
        return state

    async def saga(state: Result) -> Result:
        return await asyncio.get_running_loop().run_in_executor(threads, transfer, state)

    with ThreadPoolExecutor(8) as threads:
        async with plain.connect(url):
            yield SimpleNamespace(saga=saga)
