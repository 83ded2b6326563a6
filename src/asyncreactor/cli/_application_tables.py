"""The two tables in the application's own database, for `migrate --database` and `doctor`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from asyncreactor import Runtime
from asyncreactor.basics.clock import moment
from asyncreactor.cli._terminal import CommandError, UsageError, say
from asyncreactor.database import schema, trouble
from asyncreactor.inspection.findings import Finding, of_outbox

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

    from asyncreactor.database.database import Database

_DRIVERS = {"postgresql": "psycopg", "sqlite": "aiosqlite"}


def with_driver(url: str) -> str:
    scheme, colon, rest = url.partition(":")
    dialect, _, driver = scheme.partition("+")
    dialect = "postgresql" if dialect == "postgres" else dialect
    if dialect not in _DRIVERS:
        raise UsageError("--database takes a URL that begins with postgresql or sqlite.")
    return f"{dialect}+{driver or _DRIVERS[dialect]}{colon}{rest}"


@asynccontextmanager
async def _engine(url: str) -> "AsyncIterator[AsyncEngine]":
    try:
        from sqlalchemy.ext.asyncio import create_async_engine

        engine = create_async_engine(url)
        try:
            yield engine
        finally:
            await engine.dispose()
    except ImportError as error:
        raise CommandError(
            f"{error}. Install asyncreactor[sql], and name the application's driver in the URL, "
            "as in postgresql+asyncpg://."
        ) from None
    except Exception as error:
        raise CommandError(f"the application's database: {trouble.in_words(error)}") from None


async def migrate_application(url: str, print_only: bool, role: str | None) -> None:
    dialect = (url := with_driver(url)).partition("+")[0]
    if role is not None and dialect == "sqlite":
        raise UsageError("SQLite has no roles. Leave out --grant.")
    statements = schema.statements(dialect, role)
    if print_only:
        print(*(f"{statement};" for statement in statements), sep="\n\n")
        return
    async with _engine(url) as engine, engine.connect() as connection:
        from asyncreactor.database.database import create_tables

        await create_tables(connection, statements)
    say(f"The application's database has {schema.STEPS} and {schema.OUTBOX}.")
    if role is not None:
        say(f"The role {role} may use them.")


async def check_outbox(runtime: Runtime, url: str | None) -> list[Finding]:
    """That of the database at `url`, or else of the runtime's own, if it has one."""
    if url is None:
        application = runtime._application
        return [] if application is None else [await _backlog(runtime, application.database)]
    async with _engine(url) as engine:
        from asyncreactor.database.database import Database

        return [await _backlog(runtime, Database(engine, runtime._namespace))]


async def _backlog(runtime: Runtime, database: "Database") -> Finding:
    from asyncreactor.database.outbox import Outbox

    try:
        found = await Outbox(database).backlog()
    except trouble.Trouble as error:
        return Finding("outbox", "problem", f"it cannot be read: {error}")
    if found is None:
        return Finding("outbox", "ok", "no start is waiting")
    now = moment(runtime._connection.clock.now())
    return of_outbox(found.starts, found.oldest, moment(found.written), now)
