"""How much a store holds, read from outside the library."""

import sqlite3
from contextlib import closing

import redis

from tests.support.postgres_schemas import connect, tables
from tests.support.shared_redis import namespace_keys

_SIZES = {b"hash": "HLEN", b"list": "LLEN", b"set": "SCARD", b"stream": "XLEN", b"zset": "ZCARD"}


def footprint(url, namespace):
    """The number of entries in each key of the namespace, or of rows in each non-empty table.

    It leaves out the counts by period, which outlive their runs by a day.
    """
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            sizes = {t: db.execute(f'SELECT count(*) FROM "{t}"').fetchone()[0] for (t,) in names}
    elif url.startswith("postgres"):
        with connect(url) as db:
            sizes = {t: db.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables(db)}
    else:
        with redis.Redis.from_url(url) as client:
            sizes = {
                key.decode(): client.execute_command(_SIZES.get(client.type(key), "EXISTS"), key)
                for key in namespace_keys(url, namespace)
            }
    return {name: size for name, size in sizes.items() if size and not name.endswith("activity")}
