"""`asyncreactor migrate`: make the tables of a PostgreSQL store, or of an application."""

from typing import Annotated, cast

from cyclopts import Parameter, validators

from asyncreactor import Runtime
from asyncreactor.cli._application_tables import migrate_application
from asyncreactor.cli._store import ANYWHERE, Where
from asyncreactor.cli._terminal import CommandError, UsageError, say
from asyncreactor.stores import is_postgres
from asyncreactor.stores.protocol import Unreachable


async def migrate(
    *,
    print_only: Annotated[bool, Parameter(name="--print")] = False,
    since: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
    grant: str | None = None,
    database: str | None = None,
    where: Where = ANYWHERE,
) -> None:
    """Make or upgrade the tables of a PostgreSQL store.

    A runtime does this itself when it opens, if its role may create tables.

    Parameters
    ----------
    print_only
        Print the SQL that is pending, and change nothing.
    since
        With --print, the version to start from, so that no connection is needed. 0 gives it all.
    grant
        A role that is then allowed to use the tables.
    database
        The URL of the application's own database. Make the two tables there that transactional
        steps and the outbox need, and leave the store alone.
    """
    if since is not None and not print_only:
        raise UsageError("--since goes with --print.")
    if grant is not None and not (grant and grant.isprintable()):
        raise UsageError("--grant takes the name of a role.")
    if database is not None:
        if since is not None or where != ANYWHERE:
            raise UsageError("--database goes only with --print and --grant.")
        return await migrate_application(database, print_only, grant)
    runtime = where.runtime()
    if not is_postgres(runtime._url):
        say("Only a PostgreSQL store has migrations to apply.", stderr=True)
        return None
    return await _migrate_store(runtime, print_only, since, grant)


async def _migrate_store(
    runtime: Runtime, print_only: bool, version: int | None, role: str | None
) -> None:
    import psycopg

    from asyncreactor.stores.postgres import schema
    from asyncreactor.stores.postgres.store import PostgresStore

    address, latest = cast(PostgresStore, runtime._store).address, len(schema.MIGRATIONS)
    exists = False
    if version is None:
        try:
            async with await address.connect() as db:
                if print_only:
                    version = await schema.version_of(db, address.schema)
                    exists = await schema.exists(db, address.schema)
                else:
                    version = await schema.migrate(db, address.schema, role)
        except (psycopg.Error, Unreachable) as error:
            raise CommandError(f"{address.shown}: {' '.join(str(error).split())}") from None
    elif version > latest:
        raise UsageError(f"--since takes a version up to {latest}.")
    if version == latest:
        say(f"The schema {address.schema} is up to date, at version {latest}.", stderr=print_only)
    elif not print_only:
        say(f"Took the schema {address.schema} from version {version} to {latest}.")
    if not print_only:
        if role is not None:
            say(f"The role {role} may use it.")
    elif version < latest or role is not None:
        print(f"BEGIN;\n\n{schema.script(address.schema, version, role, exists=exists)}\n\nCOMMIT;")
