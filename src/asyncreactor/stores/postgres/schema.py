"""Whether a database can hold runs, and the migrations that bring its schema up to date."""

from importlib.resources import files
from typing import Any

from psycopg import AsyncConnection, errors, sql

from asyncreactor.stores.protocol import Refused

_OLDEST_SERVER = 13

#: Script `n`, counted from 1, takes a schema to version `n`. Add to the end, and never edit one
#: that has shipped.
MIGRATIONS: tuple[str, ...] = tuple(
    script.read_text("utf-8")
    for script in sorted((files(__package__) / "migrations").iterdir(), key=lambda f: f.name)
)

_USES = ("SELECT", "INSERT", "UPDATE", "DELETE")
_FOUND = """
SELECT relname, bool_and(has_table_privilege(pg_class.oid, use))
    AND bool_and(has_schema_privilege(relnamespace, 'USAGE'))
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace, unnest(%s::text[]) AS use
WHERE nspname = %s AND relkind = 'r' GROUP BY relname ORDER BY relname
"""
#: It is not called `migrations`, which many other programs' tables are.
_VERSIONS = "asyncreactor_migrations"


def script(schema: str, version: int, role: str | None = None, *, exists: bool = False) -> str:
    """The statements that take a schema from `version` to this release's, and let `role` use it."""
    name, parts = sql.Identifier(schema).as_string(), []
    # Even with IF NOT EXISTS this needs a privilege that the schema's owner may lack.
    if not (version or exists):
        parts.append(f"CREATE SCHEMA IF NOT EXISTS {name};")
    parts.append(f"SET LOCAL search_path = {name};")
    if not version:
        columns = "number integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now()"
        parts.append(f"CREATE TABLE {_VERSIONS} ({columns});")
    for number, migration in enumerate(MIGRATIONS[version:], version + 1):
        parts += [f"INSERT INTO {_VERSIONS} VALUES ({number});", migration.strip()]
    if role is not None:
        user = sql.Identifier(role).as_string()
        parts.append(
            f"GRANT USAGE ON SCHEMA {name} TO {user};\n"
            f"GRANT {', '.join(_USES)} ON ALL TABLES IN SCHEMA {name} TO {user};\n"
            f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {name} TO {user};"
        )
    return "\n\n".join(parts)


async def exists(db: AsyncConnection[Any], schema: str) -> bool:
    found = await db.execute("SELECT FROM pg_namespace WHERE nspname = %s", (schema,))
    return found.rowcount > 0


async def version_of(db: AsyncConnection[Any], schema: str) -> int:
    """Raises `Refused` if this release, or this role, cannot use the database."""
    if db.info.server_version // 10_000 < _OLDEST_SERVER:
        raise Refused(f"the store needs PostgreSQL {_OLDEST_SERVER} or later.")
    if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
        raise Refused(
            f"the database's encoding is {encoding}, and the store needs UTF8. Use one that is "
            "made with CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0."
        )
    usable = dict(await (await db.execute(_FOUND, (list(_USES), schema))).fetchall())
    if not usable:
        return 0
    if _VERSIONS not in usable:
        raise Refused(
            f"the schema {schema} has another program's tables. Name one of its own with "
            "?schema= in the URL."
        )
    if closed := [table for table, allowed in usable.items() if not allowed]:
        raise Refused(
            f"the role {db.info.user} may not read and write {schema}.{closed[0]}. As the "
            f"schema's owner, run `asyncreactor migrate --grant {db.info.user}`."
        )
    latest = sql.SQL("SELECT max(number) FROM {}").format(sql.Identifier(schema, _VERSIONS))
    [(version,)] = await (await db.execute(latest)).fetchall()
    if (version or 0) > len(MIGRATIONS):
        raise Refused(
            f"the schema {schema} has version {version}, from a newer release, and this one knows "
            f"versions up to {len(MIGRATIONS)}. Upgrade asyncreactor, or use another schema."
        )
    return int(version or 0)


async def require_latest(db: AsyncConnection[Any], schema: str) -> None:
    """For a command that only looks, and so must not make or change a schema."""
    version = await version_of(db, schema)
    if not version:
        raise Refused(
            f"there is no store in the schema {schema} of the database {db.info.dbname}. Check "
            "the URL, or make one with `asyncreactor migrate`."
        )
    if version < len(MIGRATIONS):
        raise Refused(
            f"the schema {schema} has version {version}, and migration {version + 1} is pending. "
            "Run `asyncreactor migrate`."
        )


async def migrate(db: AsyncConnection[Any], schema: str, role: str | None = None) -> int:
    """Apply what is pending, once, and wholly or not at all. Gives the version that it had."""
    version = await version_of(db, schema)
    if version == len(MIGRATIONS) and role is None:
        return version
    try:
        async with db.transaction():
            await db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            # A process that freezes here must not keep all the others from starting.
            await db.execute("SET LOCAL idle_in_transaction_session_timeout = '5s'")
            await db.execute("SELECT pg_advisory_xact_lock(hashtext(%s), -1)", (schema,))
            version = await version_of(db, schema)  # Another process may have got there first.
            statements = script(schema, version, role, exists=await exists(db, schema))
            await db.execute(statements.encode())
    except errors.InsufficientPrivilege as error:
        raise Refused(
            f"the schema {schema} needs migration {version + 1}, which the role {db.info.user} may "
            f"not apply ({error.diag.message_primary}). As a role that may create tables, run "
            f"`asyncreactor migrate --grant {db.info.user}`, or add --print to get the SQL."
        ) from None
    return version
