"""The application's engine, as a runtime uses it."""

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache
from typing import Any

from sqlalchemy import TextClause, exc, text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, async_sessionmaker
from sqlalchemy.pool import QueuePool, StaticPool

from asyncreactor.database import schema, trouble
from asyncreactor.database.trouble import Contended, Trouble
from asyncreactor.errors import DefinitionError, StoreUnavailable

#: Seconds after which a statement of the library's own is taken to be lost.
_PATIENCE = 30
_CREATION_LOCK = 0x6173796E63726561


def as_trouble(error: Exception) -> Trouble:
    """For an error from one of the library's own statements."""
    waits = isinstance(error, exc.TimeoutError) or trouble.is_locked(error)
    kind = Contended if waits or trouble.is_conflict(error) else Trouble
    return kind(trouble.in_words(error))


@lru_cache(maxsize=100)
def _statement(template: str, steps: str, outbox: str) -> TextClause:
    return text(template.format(steps=steps, outbox=outbox))


class Database:
    """`shared` allows an engine with one connection for everybody, as one in memory has."""

    def __init__(self, given: object, namespace: str, shared: bool = False) -> None:
        engine = given.kw.get("bind") if isinstance(given, async_sessionmaker) else given
        if not isinstance(engine, AsyncEngine):
            raise DefinitionError(
                "database= takes a SQLAlchemy AsyncEngine, or an async_sessionmaker that is bound "
                f"to one, as in create_async_engine(url). It got a {type(engine).__name__}."
            )
        if engine.dialect.name not in schema.DIALECTS:
            raise DefinitionError(
                f"database= works with PostgreSQL and SQLite, not with {engine.dialect.name}"
            )
        self._one_connection = isinstance(engine.pool, StaticPool)
        if self._one_connection and not shared:
            raise DefinitionError(
                "database= has one connection for everybody, as SQLite in memory does, so a worker "
                "would end the application's transactions. Use a file, or a Sandbox."
            )
        self.engine = engine
        self.sessions = given if isinstance(given, async_sessionmaker) else async_sessionmaker()
        self.namespace = namespace
        self.is_postgres = engine.dialect.name == "postgresql"
        #: How many steps and hooks are using it, or waiting to.
        self.in_flight = 0
        self._tables = [schema.STEPS, schema.OUTBOX]

    async def open(self) -> None:
        pool = self.engine.pool
        size = pool.size() if isinstance(pool, QueuePool) else 0
        #: Steps leave the pool's overflow to the application. SQLite has one writer at a time.
        self.turns = asyncio.Semaphore((size or sys.maxsize) if self.is_postgres else 1)
        self._alone = self.engine
        if self.is_postgres:  # A frozen process then holds no lock.
            self._alone = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        try:
            async with asyncio.timeout(_PATIENCE), self.engine.connect() as connection:
                await self._find_tables(connection)
                await self._check_transactions(connection)
        except (DefinitionError, StoreUnavailable):
            raise
        except Exception as error:
            problem = trouble.in_words(error)
            if trouble.is_forbidden(error):
                problem += ". As its owner, run `asyncreactor migrate --database URL --grant ROLE`."
            raise StoreUnavailable(f"cannot open the application's database: {problem}") from None

    async def _find_tables(self, connection: AsyncConnection) -> None:
        if None in await self._locate(connection):
            await connection.rollback()
            try:
                await create_tables(connection, schema.statements(connection.dialect.name))
            except exc.DBAPIError as error:
                raise StoreUnavailable(
                    f"the application's database lacks {schema.STEPS} or {schema.OUTBOX}, which "
                    f"cannot be made ({trouble.in_words(error)}). `asyncreactor migrate --database "
                    "URL` makes them with another role, and with --print it shows the SQL."
                ) from None
        self._tables = [str(name).replace(":", r"\:") for name in await self._locate(connection)]

    async def _locate(self, connection: AsyncConnection) -> list[str | None]:
        """With their schema, so that a step may change its `search_path`."""
        query = text(
            "SELECT CAST(CAST(relnamespace AS regnamespace) AS text) || '.' || relname "
            "FROM pg_class WHERE oid = to_regclass(:name)"
            if self.is_postgres
            else "SELECT name FROM sqlite_master WHERE name = :name"
        )
        return [await connection.scalar(query, {"name": n}) for n in (schema.STEPS, schema.OUTBOX)]

    async def _check_transactions(self, connection: AsyncConnection) -> None:
        """There are many ways to turn autocommit on, so this tries whether a rollback works."""
        probe = {"nonce": os.urandom(12).hex(), "namespace": self.namespace}
        insert = "INSERT INTO {steps} VALUES (:nonce, '', '', :namespace, '', 0, NULL, 0)"
        await connection.execute(self.sql(insert), probe)
        await connection.rollback()
        delete = "DELETE FROM {steps} WHERE nonce = :nonce"
        if (await connection.execute(self.sql(delete), probe)).rowcount:
            raise DefinitionError(
                "database= is in autocommit mode, where a step's writes and its result cannot "
                "share a transaction. Pass an engine without isolation_level='AUTOCOMMIT'."
            )

    def sql(self, template: str) -> TextClause:
        """`{steps}` and `{outbox}` stand for the tables."""
        return _statement(template, *self._tables)

    async def execute(
        self, template: str, values: Mapping[str, Any] | Sequence[Mapping[str, Any]]
    ) -> Sequence[Sequence[Any]]:
        """Run a statement in a transaction of its own, once or for each row. Raises `Trouble`."""
        writes = not (self.is_postgres or template.startswith("SELECT"))
        own = {"namespace": self.namespace}
        bound = {**own, **values} if isinstance(values, Mapping) else [{**own, **v} for v in values]
        turn = self.turns if writes or self._one_connection else nullcontext()
        try:
            async with asyncio.timeout(_PATIENCE), turn:
                connection = await self._alone.connect()
                try:
                    result = await connection.execute(self.sql(template), bound)
                    rows = result.all() if result.returns_rows else []
                    await connection.commit()
                    return rows
                except Exception:
                    await self.discard(connection)
                    raise
                finally:
                    await give_back(connection)
        except Exception as error:
            raise as_trouble(error) from None

    async def discard(self, connection: AsyncConnection) -> None:
        """After a failed commit its transaction may be open, and after a failover it may lead to
        a server that only reads."""
        with suppress(Exception):
            if not self._one_connection:
                await connection.invalidate()
            else:  # The database lives only as long as this does.
                await connection.run_sync(lambda inner: inner.connection.rollback())


async def give_back(connection: AsyncConnection) -> None:
    """With SQLAlchemy 2.0, a close that is cancelled costs the pool that connection for good."""
    await asyncio.shield(connection.close())


async def create_tables(connection: AsyncConnection, statements: Sequence[str]) -> None:
    if connection.dialect.name == "postgresql":  # IF NOT EXISTS fails when two ask at once.
        await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
    for statement in statements:
        await connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    await connection.commit()
