"""Copies a store to text and back, without the library, so a fixture means the same for ever."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import redis

from tests.support.postgres_schemas import connect, schema_of, tables
from tests.support.shared_redis import namespace_keys

FIXTURES = Path(__file__).with_name("format_1")
#: PostgreSQL's first schema, and in it the rows of each fixture.
POSTGRES = FIXTURES.with_name("postgres_1")
#: The namespace in the fixtures.
NAMESPACE = "fixture"
#: The key of those that are encrypted.
KEY = bytes(range(32))


def sqlite_file(url):
    return closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None))


def dump_sqlite(url):
    with sqlite_file(url) as db:
        names = ("application_id", "user_version")
        pragmas = [f"PRAGMA {n} = {db.execute(f'PRAGMA {n}').fetchone()[0]};" for n in names]
        return "\n".join([*pragmas, *db.iterdump(), ""])


def dump_redis(url, namespace=NAMESPACE):
    """One key to a line. Bytes are written as Latin-1."""
    lines = []
    with redis.Redis.from_url(url, decode_responses=True, encoding="latin-1") as client:
        readers = {
            "string": client.get,
            "hash": client.hgetall,
            "set": lambda key: sorted(client.smembers(key)),
            "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
        }
        for raw in sorted(namespace_keys(url, namespace)):
            key, kind = raw.decode("latin-1"), client.type(raw)
            entry = [key.removeprefix(namespace), kind, client.pexpiretime(key), readers[kind](key)]
            lines.append(json.dumps(entry, sort_keys=True) + "\n")
    return "".join(lines)


def dump_postgres(url):
    """One table to a line, as COPY writes it."""
    with connect(url) as db:
        rows = {}
        for table in tables(db):
            with db.cursor().copy(f"COPY {table} TO STDOUT") as copy:
                rows[table] = b"".join(copy).decode()
    return "".join(json.dumps(entry) + "\n" for entry in rows.items() if entry[1])


def restore_postgres(url, format):
    name, text = schema_of(url), (POSTGRES / f"format_{format}.jsonl").read_text(encoding="utf-8")
    with connect(url) as db:
        db.execute(f"DROP SCHEMA {name} CASCADE")
        db.execute((POSTGRES / "schema.sql").read_text(encoding="utf-8").replace("$SCHEMA", name))
        db.execute("ALTER TABLE runs DISABLE TRIGGER USER")
        for table, rows in map(json.loads, text.splitlines()):
            with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                copy.write(rows)
        db.execute("ALTER TABLE runs ENABLE TRIGGER USER")


def calls_file(url, format=1):
    """It has each call that was made for the fixture, with its idempotency key."""
    if url.startswith("postgres"):
        return POSTGRES / f"format_{format}-calls.jsonl"
    return folder(format) / f"{'sqlite' if url.startswith('sqlite') else 'redis'}-calls.jsonl"


def application_file(url, format):
    """The application's own SQLite database that goes with this store's fixture."""
    calls = calls_file(url, format)
    return calls.with_name(calls.name.replace("calls.jsonl", "application.sql"))


def folder(format):
    return FIXTURES.with_name(f"format_{format}")


def as_bytes(value):
    """With hiredis, redis-py 5 sends text as UTF-8 whatever `encoding` says."""
    if isinstance(value, dict):
        return {as_bytes(key): as_bytes(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_bytes(item) for item in value]
    return value.encode("latin-1") if isinstance(value, str) else value


def restore(url, namespace, format=1):
    """Load the fixture for this store, and return the namespace that it is in."""
    if url.startswith("sqlite"):
        with sqlite_file(url) as db:
            db.executescript((folder(format) / "sqlite.sql").read_text(encoding="utf-8"))
        return NAMESPACE
    if url.startswith("postgres"):
        restore_postgres(url, format)
        return NAMESPACE
    with redis.Redis.from_url(url) as client, client.pipeline() as pipe:
        writers = {
            "string": pipe.set,
            "hash": lambda key, value: pipe.hset(key, mapping=value),
            "set": lambda key, value: pipe.sadd(key, *value),
            "zset": pipe.zadd,
        }
        for line in (folder(format) / "redis.jsonl").read_text(encoding="utf-8").splitlines():
            suffix, kind, expires, value = json.loads(line)
            writers[kind](as_bytes(namespace + suffix), as_bytes(value))
            if expires > 0:
                pipe.pexpireat(as_bytes(namespace + suffix), expires)
        pipe.execute()
    return namespace
