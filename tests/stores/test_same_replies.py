"""The three stores, on one virtual clock, give the same replies and hints to random operations."""

import hashlib
import os
import random
import time
from contextlib import AsyncExitStack

import msgspec
import pytest
import redis

from asyncreactor.basics.clock import Clock
from asyncreactor.stores import ops
from asyncreactor.stores.postgres import store as postgres_store
from asyncreactor.stores.protocol import WORK
from asyncreactor.stores.redis import script
from asyncreactor.stores.sql import entries
from tests.stores.driver import driving
from tests.stores.random_ops import RandomOps
from tests.support import postgres_schemas

SEEDS = range(int(os.environ.get("ASYNCREACTOR_TEST_STORE_SEEDS", "4")))
UNORDERED = {ops.Claimed: ("runs", "boards"), ops.Counts: ("runs", "queues")}
UNORDERED |= {ops.Admission: ("wake",), ops.Tidied: ("wake",)}


@pytest.fixture
def _script_reads_the_time_from_a_key_and_stores_its_hints(monkeypatch, namespace):
    source = script.SOURCE
    for real, fake in [
        ("call('TIME')", f"{{0, call('GET', '{namespace}:clock') * 1000 + 500}}"),
        (
            "'PUBLISH', ARGV[2] .. channel, text",
            f"'SADD', '{namespace}:told', channel .. '|' .. text",
        ),
    ]:
        assert source.count(real.encode()) == 1
        source = source.replace(real.encode(), fake.encode())
    monkeypatch.setattr(script, "SOURCE", source)
    monkeypatch.setattr(script, "DIGEST", hashlib.sha1(source).hexdigest().encode())


def canonical(op, reply):
    if isinstance(op, ops.Leave):
        return sorted(reply)
    if isinstance(reply, ops.Snapshot):
        reply.info.labels.sort()
    if fields := UNORDERED.get(type(reply)):
        return msgspec.structs.replace(reply, **{f: sorted(getattr(reply, f)) for f in fields})
    return reply


def set_clock(client, namespace, now):
    """Redis expires keys by its own clock, so that is done here."""
    client.eval(
        """
        redis.call('SET', ARGV[1] .. ':clock', ARGV[2])
        for _, name in ipairs({'run:r', 'run:s:{1}', 'run:t\\n', 'name:name'}) do
          local key = ARGV[1] .. ':{0}:' .. name
          local at = redis.call('PEXPIRETIME', key)
          if at > 0 and at <= tonumber(ARGV[2]) then redis.call('DEL', key) end
        end
        """,
        *(0, namespace, now),
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.usefixtures("_script_reads_the_time_from_a_key_and_stores_its_hints")
async def test_redis_says_the_same_as_sqlite(redis_url, namespace, seed):
    dice = random.Random(seed)
    source = RandomOps(dice)
    source.now = int(time.time() + 3600) * 1000
    async with (
        driving("memory://", namespace) as sqlite,
        driving(f"{redis_url}?partitions=1", namespace) as lua,
        sqlite.listening("a") as a,
        sqlite.listening("b") as b,
        sqlite.listening("w") as w,
        sqlite.listening(WORK) as work,
    ):
        sqlite.store.clock = lambda: (source.now + 0.5) / 1000
        heard = {"a": a, "b": b, "w": w, WORK: work}
        with redis.Redis.from_url(redis_url, decode_responses=True) as client:
            for _ in range(600):
                source.now += dice.choice([0, 0, 1, 5, 20])
                set_clock(client, namespace, source.now)
                batch = [source.draw() for _ in range(dice.choice([1, 1, 2, 6]))]
                replies = zip(
                    batch, await sqlite.batch(*batch), await lua.batch(*batch), strict=True
                )
                for op, expected, found in replies:
                    assert canonical(op, found) == canonical(op, expected), (op, batch)
                    source.observe(op, found)

                hints = {f"{channel}|{text}" for channel, texts in heard.items() for text in texts}
                assert set(client.spop(f"{namespace}:told", 100)) == hints, batch
                for texts in heard.values():
                    texts.clear()


@pytest.mark.parametrize("seed", SEEDS)
async def test_postgres_says_the_same_as_sqlite(postgres_url, namespace, monkeypatch, seed):
    dice = random.Random(-seed - 1)
    source = RandomOps(dice)
    source.now = int(time.time() + 3600) * 1000
    monkeypatch.setattr(postgres_store, "_MOST_SLACK", 0)
    if seed % 2:  # A gate's line is then longer than what is read of it at once.
        monkeypatch.setattr(entries, "_FRONT", 1)
    postgres_schemas.set_clock(postgres_url, "current_setting('test.now')")
    url = f"{postgres_url}&options=-ctest.now%3D{source.now}"
    async with (
        driving("memory://", namespace) as sqlite,
        driving(url, namespace) as postgres,
        AsyncExitStack() as stack,
    ):
        sqlite.store.clock = lambda: (source.now + 0.5) / 1000
        # Half of the time it knows the time, and can work from memory.
        monkeypatch.setattr(Clock, "now", lambda _: source.now - dice.choice([0, 1]))
        both = (sqlite, postgres)
        heard = [
            [await stack.enter_async_context(store.listening(channel)) for store in both]
            for channel in ("a", "b", "w", WORK)
        ]
        for _ in range(400):
            source.now += dice.choice([0, 0, 1, 5, 20])
            await postgres.store._sessions["write"].query(f"SET test.now = {source.now}")
            batch = [source.draw() for _ in range(dice.choice([1, 1, 2, 6]))]
            replies = await sqlite.batch(*batch), await postgres.batch(*batch)
            for op, expected, found in zip(batch, *replies, strict=True):
                assert canonical(op, found) == canonical(op, expected), (op, batch)
                source.observe(op, found)
            for expected, found in heard:
                assert set(found) == set(expected), batch
                expected.clear()
                found.clear()
