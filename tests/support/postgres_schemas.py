"""Gives each test an empty schema, and lets it look inside."""

import re
import uuid
from contextlib import contextmanager

import psycopg

from asyncreactor.stores.postgres import schema


def schema_of(url):
    return [*re.findall(r"schema=(\w+)", url), "asyncreactor"][0]


def connect(url):
    """A connection in a transaction, in which the store's tables need no prefix."""
    db = psycopg.connect(re.sub(r"[?&]schema=\w+", "", url), prepare_threshold=None)
    db.execute(f"SET LOCAL search_path = {schema_of(url)}")
    return db


def tables(db):
    sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
    return [name for (name,) in db.execute(sql) if name != "asyncreactor_migrations"]


def set_clock(url, expression):
    """Replace the store's clock. `{real}` stands for the true time in milliseconds."""
    body = expression.format(real="floor(date_part('epoch', clock_timestamp()) * 1000)::bigint")
    with connect(url) as db:
        header = "CREATE OR REPLACE FUNCTION clock() RETURNS bigint LANGUAGE sql"
        db.execute(f"{header} AS $$ SELECT ({body})::bigint $$")


class Schemas:
    """One schema is emptied and lent again, since making one takes longer than most tests."""

    def __init__(self, url):
        name = f"test_{uuid.uuid4().hex[:12]}"
        self._url = f"{url}{'&' if '?' in url else '?'}schema={name}"
        self._db = connect(self._url)
        self._db.execute(schema.script(name, 0))
        [(clock,)] = self._db.execute("SELECT pg_get_functiondef('clock'::regproc)")
        self._reset = ";".join([*(f"DELETE FROM {name}.{t}" for t in tables(self._db)), clock])
        self._drop = f"DROP SCHEMA {name} CASCADE"
        self._db.commit()
        self._db.autocommit = True

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        with self._db:
            self._db.execute(self._drop)

    @contextmanager
    def lend(self):
        self._db.execute(self._reset)
        yield self._url
