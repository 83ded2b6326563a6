"""The two tables in the application's own database, for `migrate --database` and `doctor`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from asyncreactor import Runtime
from asyncreactor.cli._terminal import CommandError, UsageError, say
from asyncreactor.database import schema, trouble
from asyncreactor.inspection.findings import Finding, of_outbox

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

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
    connection = runtime._connection
    if url is None:
        application = runtime._application
        return [] if application is None else [await of_outbox(connection, application.database)]
    async with _engine(url) as engine:
        from asyncreactor.database.database import Database

        return [await of_outbox(connection, Database(engine, runtime._namespace))]
