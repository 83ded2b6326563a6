"""A store is shared with later releases, which add fields and raise the format of a run."""

import msgspec
import pytest
import redis

from asyncreactor.stores.ops import LOST, MAIL, OK, Commit, Join, Leave, Offer, Renew, Take
from tests.stores.driver import LONG, acquire, chunks, opening, post, release
from tests.support.shared_redis import namespace_keys
from tests.support.sql_stores import execute, is_sql

pytestmark = pytest.mark.parametrize("url", ["sqlite", "redis", "postgres"], indirect=True)

NEW = {"later": {"list": [1, "two"], "flag": False}, "original": "text"}
#: Where each store has it: a table and a condition, or a key and a field.
PLACES = {
    "run": ("runs", "id = 'r'", "run:r", "run"),
    "gate": ("gates", "name = 'g'", "gate:g", "state"),
    "entry": ("entries", "holder = 'b'", "gate:g", "@b"),
}


def stored(store, what, new=None):
    """Read a stored map, or replace it."""
    table, where, key, field = PLACES[what]
    data = new and msgspec.msgpack.encode(new)
    if is_sql(store.url):
        if data:
            execute(store.url, f"UPDATE {table} SET state = ? WHERE {where}", data)
        [(data,)] = execute(store.url, f"SELECT state FROM {table} WHERE {where}")
    else:
        [key] = namespace_keys(store.url, f"{store.namespace}*:{key}")
        with redis.Redis.from_url(store.url) as client:
            if data:
                client.hset(key, field, data)
            data = client.hget(key, field)
    return msgspec.msgpack.decode(data)


async def test_unknown_fields_of_a_summary_are_kept(store):
    await store.begin()
    await store.batch(Offer("r", "a.1", "m", 2), Join("r", "h.1", "m", LONG))
    run = stored(store, "run") | NEW
    run["boards"]["m"] |= NEW
    run["helpers"]["h.1"] |= NEW
    stored(store, "run", run)

    await store(Renew("r", "h.1", LONG, 0, "m"))
    await store(Commit("r", "a.1", 2, [], "paused", release=release(note="why")))
    await store(Take("r", "b.1", LONG, []))
    await store(Commit("r", "b.1", 1, [], "completed", release=release()))

    run = stored(store, "run")
    for part in (run, run["boards"]["m"], run["helpers"]["h.1"]):
        assert {name: part.get(name) for name in NEW} == NEW
    info = await store.info()
    assert (info.status, info.note) == ("completed", "")


@pytest.mark.parametrize("what", ["gate", "entry"])
async def test_unknown_fields_of_a_gate_are_kept(store, what):
    await store.batch(acquire("a"), acquire("b"))
    stored(store, what, stored(store, what) | NEW)
    await store.batch(acquire("c"), Leave("g", "a", 1), acquire("b", mode="renew"))

    assert {name: stored(store, what).get(name) for name in NEW} == NEW
    assert await store.line() == (["b"], ["c"])


@pytest.mark.parametrize(
    ("options", "reply"),
    [
        ({}, OK),
        ({"status": "paused"}, OK),
        ({"release": release(heard=1)}, OK),
        ({"release": release()}, MAIL),
    ],
    ids=["plain", "with a status", "with a release", "with unread mail"],
)
async def test_a_commit_raises_the_format_with_its_chunks(store, options, reply):
    await store.begin()
    await store(post())
    assert await store(Commit("r", "a.1", 2, chunks("new", first=1), format=3, **options)) == reply
    assert ((await store.info()).format, await store.log()) == (3, ["first", "new"])


@pytest.mark.parametrize("later", [None, 2])
async def test_the_format_is_never_lowered(store, later):
    await store(Commit("r", "a.1", 1, [], "running", opening(), format=3))
    assert await store(Commit("r", "a.1", 2, chunks("x"), format=later)) == OK
    assert (await store.info()).format == 3


async def test_a_helper_can_raise_the_format(store):
    await store.begin()
    await store.batch(Offer("r", "a.1", "m", 2), Join("r", "h.1", "m", LONG))
    assert await store(Commit("r", "h.1", 1, chunks("x", log="m#0"), board="m", format=2)) == OK
    assert (await store.info()).format == 2


async def test_a_commit_that_writes_nothing_leaves_the_format(store):
    await store.begin()
    assert await store.batch(
        Commit("r", "stranger.1", 2, [], format=2),
        Commit("r", "a.1", 3, [], format=2),
        Commit("r", "h.1", 1, [], board="m", format=2),
        Commit("r", "a.1", 1, [], format=2),
    ) == [LOST, LOST, LOST, OK]
    assert (await store.info()).format == 1
