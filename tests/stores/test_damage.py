"""Damage to one run or gate stays with it. A closed store says that it is closed."""

import pytest
import redis

from asyncreactor.stores.ops import OK, Commit, Offer, Read, Take
from asyncreactor.stores.protocol import Damaged, Unreachable
from tests.stores.driver import LONG, acquire, release
from tests.support.shared_redis import namespace_keys
from tests.support.sql_stores import execute, is_sql

pytestmark = pytest.mark.parametrize("url", ["sqlite", "redis", "postgres"], indirect=True)


def damage(store, kind, change):
    """Change the stored state of the run or gate called "bad"."""
    if is_sql(store.url):
        where = {"run": "id = 'bad'", "gate": "name = 'bad'"}[kind]
        [(state,)] = execute(store.url, f"SELECT state FROM {kind}s WHERE {where}")
        execute(store.url, f"UPDATE {kind}s SET state = ? WHERE {where}", change(state))
    else:
        [key] = namespace_keys(store.url, f"{store.namespace}*:{kind}:bad")
        field = {"run": "run", "gate": "state"}[kind]
        with redis.Redis.from_url(store.url) as client:
            client.hset(key, field, change(client.hget(key, field)))


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state[:-7],
        lambda state: b"garbage",
        lambda state: b"\x80",
        lambda state: state.replace(b"saga", b"\xff\xfe\xfd\xfc"),
    ],
    ids=["truncated", "garbage", "empty", "not text"],
)
async def test_a_damaged_run_fails_alone(store, change):
    for run in ("bad", "good"):
        await store.begin(run)
        await store(Offer(run, "a.1", "m", 2))
        await store(Commit(run, "a.1", 2, [], release=release(due=0)))
    damage(store, "run", change)

    assert ("good", "m") in await store.boards()
    assert await store.claim() == ["bad", "good"]
    read, taken, good, committed = await store.batch(
        Read("bad", []),
        Take("bad", "b.1", LONG, []),
        Take("good", "b.1", LONG, []),
        Commit("good", "b.1", 1, [], "completed", release=release()),
    )
    assert (type(read), type(taken)) == (Damaged, Damaged)
    assert (good.info.owner, committed) == ("b.1", OK)
    assert await store.listed(["completed"]) == ["good"]


async def test_a_damaged_gate_does_not_stop_the_tidying(store):
    await store.batch(acquire("a", "bad", ttl=1), acquire("a", "good", ttl=1))
    damage(store, "gate", lambda state: state[:-3])
    await store.passes(1)
    assert await store.tidy() == []
    assert await store.gate("good") is None
    with pytest.raises(Damaged):
        await store(acquire("b", "bad"))


async def test_a_closed_store_is_unreachable_until_it_is_opened_again(store):
    await store.begin()
    await store.store.close()
    with pytest.raises(Unreachable, match="closed"):
        await store.info()
    await store.store.open()
    assert await store.log() == ["first"]
