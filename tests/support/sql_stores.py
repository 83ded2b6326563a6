"""Reach into the tables of a SQLite or PostgreSQL store."""

import sqlite3
from contextlib import closing

from asyncreactor.stores import is_postgres
from tests.support.postgres_schemas import connect


def is_sql(url):
    return url.startswith("sqlite") or is_postgres(url)


def execute(url, sql, *values):
    """Commit one statement, with `?` for each value, and give its rows."""
    if is_postgres(url):
        with connect(url) as db:
            cursor = db.execute(sql.replace("?", "%s"), values or None)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db, db:
        return db.execute(sql, values).fetchall()
