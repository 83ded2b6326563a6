"""What `doctor` needs to know of a server."""

from typing import Any

from psycopg import AsyncConnection

from asyncreactor.stores.postgres.schema import MIGRATIONS

_SETTINGS = ("fsync", "synchronous_commit", "synchronous_standby_names", "autovacuum")
_FIGURES = """
SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
    coalesce(sum(n_live_tup), 0) AS live_rows, coalesce(sum(n_dead_tup), 0) AS dead_rows,
    (SELECT count(*) FROM pg_stat_replication) AS replicas,
    (SELECT coalesce(extract(epoch FROM now() - min(xact_start))::bigint, 0) FROM pg_stat_activity
     WHERE datname = current_database() AND coalesce(backend_xmin, backend_xid) IS NOT NULL
    ) AS oldest_transaction
FROM pg_stat_user_tables WHERE schemaname = %s
"""


async def settings(db: AsyncConnection[Any], schema: str) -> dict[str, str]:
    sql = "SELECT name, current_setting(name) FROM unnest(%s::text[]) AS name"
    found = dict(await (await db.execute(sql, (list(_SETTINGS),))).fetchall())
    figures = await db.execute(_FIGURES, (schema,))
    [row] = await figures.fetchall()
    names = [column.name for column in figures.description or ()]
    found |= {"store": "postgresql", "schema": schema, "migration": len(MIGRATIONS)}
    return {name: str(value) for name, value in [*found.items(), *zip(names, row, strict=True)]}
