"""`asyncreactor migrate --database`: the two tables in the application's own database."""

from asyncreactor.cli._terminal import CommandError, UsageError, say
from asyncreactor.database import schema, trouble

_DRIVERS = {"postgresql": "psycopg", "sqlite": "aiosqlite"}


async def migrate_application(url: str, print_only: bool, role: str | None) -> None:
    scheme, colon, rest = url.partition(":")
    dialect, _, driver = scheme.partition("+")
    dialect = "postgresql" if dialect == "postgres" else dialect
    if dialect not in _DRIVERS:
        raise UsageError("--database takes a URL that begins with postgresql or sqlite.")
    if role is not None and dialect == "sqlite":
        raise UsageError("SQLite has no roles. Leave out --grant.")
    statements = schema.statements(dialect, role)
    if print_only:
        print(*(f"{statement};" for statement in statements), sep="\n\n")
        return
    try:
        await _apply(f"{dialect}+{driver or _DRIVERS[dialect]}{colon}{rest}", statements)
    except ImportError as error:
        raise CommandError(
            f"{error}. Install asyncreactor[sql], and name the application's driver in the URL, "
            "as in postgresql+asyncpg://. Or use --print."
        ) from None
    except Exception as error:
        raise CommandError(f"the application's database: {trouble.in_words(error)}") from None
    say(f"The application's database has {schema.STEPS} and {schema.OUTBOX}.")
    if role is not None:
        say(f"The role {role} may use them.")


async def _apply(url: str, statements: list[str]) -> None:
    from sqlalchemy.ext.asyncio import create_async_engine

    from asyncreactor.database.database import create_tables

    engine = create_async_engine(url)
    try:
        async with engine.connect() as connection:
            await create_tables(connection, statements)
    finally:
        await engine.dispose()
