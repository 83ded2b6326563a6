"""One Redis that forgets, refuses or falls silent."""

import asyncio
import signal

import pytest

from asyncreactor.stores.ops import LOST, OK, Commit, Read, Renew
from asyncreactor.stores.protocol import Unreachable
from tests.stores.driver import LONG, chunks, driving, release
from tests.support.proxy import Proxy
from tests.support.servers import HOST, RedisServer

SECOND = Commit("r", "a.1", 2, chunks("b", first=1), "completed", release=release())


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as started:
        yield started


async def test_a_flushed_script_is_loaded_again_within_the_call(server):
    async with driving(server.url) as store:
        await store.begin()
        server.command("SCRIPT", "FLUSH")
        assert await store.once(SECOND) == OK
        assert await store.log() == ["first", "b"]


def appending(seq):
    return Commit("r", "a.1", seq, chunks(str(seq), first=seq - 1))


async def test_a_commit_that_only_appends_has_a_small_script_that_is_loaded_again_too(server):
    async with driving(server.url) as store:
        await store.begin()
        server.command("SCRIPT", "FLUSH")
        assert await store.once(appending(2)) == OK

        server.command("CONFIG", "RESETSTAT")
        assert await store.once(appending(3)) == OK
        ran = str(server.command("INFO", "commandstats"))
        assert "cmdstat_hset" in ran
        assert "cmdstat_time" not in ran  # The full script begins with it.
        assert await store.log() == ["first", "2", "3"]


async def test_a_commit_that_only_appends_is_applied_once_when_its_reply_is_lost(
    redis_url, namespace
):
    async with Proxy(redis_url) as proxy, driving(proxy.url, namespace) as store:
        await store.begin()
        proxy.drop_reply(b"EVALSHA")
        assert await store.insist(appending(2)) == OK
        assert await store.once(appending(4)) == LOST
        assert await store.once(appending(3)) == OK
        assert await store.log() == ["first", "2", "3"]


async def test_an_empty_restart_loses_leases_but_not_the_number_of_partitions(server):
    async with driving(f"{server.url}?partitions=3") as store:
        await store.begin()
        await asyncio.to_thread(server.restart)
        assert await store.insist(SECOND) == LOST
        async with driving(server.url) as newcomer:
            assert newcomer.store.partitions == 3


async def test_a_namespace_made_anew_with_other_partitions_is_not_written(server):
    async with driving(f"{server.url}?partitions=3") as store:
        await store.begin()
        await asyncio.to_thread(server.restart)
        async with driving(f"{server.url}?partitions=5") as newcomer:
            for _ in range(3):
                [reply] = await store.batch(SECOND)
            assert "made anew with 5 partitions" in str(reply)
            assert await newcomer.scan() == []


@pytest.mark.parametrize(
    ("refuse", "accept"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("REPLICAOF {host} {port}", "REPLICAOF NO ONE"),
    ],
    ids=["out of memory", "too few replicas", "read-only"],
)
async def test_a_server_that_refuses_writes_changes_nothing_and_can_be_read(
    tmp_path, server, refuse, accept
):
    # The password keeps the demoted server from ever copying this empty primary.
    with RedisServer(tmp_path, requirepass="x") as primary:
        async with driving(server.url) as store:
            await store.begin()
            server.command(*refuse.format(host=HOST, port=primary.port).split())
            with pytest.raises(Unreachable):
                await store.once(SECOND)
            async with driving(server.url) as operator:
                assert await operator.log() == ["first"]
                assert await operator.listed(["running"]) == ["r"]
            server.command(*accept.split())
            assert await store.once(SECOND) == OK


async def test_a_late_reply_is_not_taken_for_the_next_one(server):
    async with driving(server.url) as store:
        await store.begin()
        server.process.send_signal(signal.SIGSTOP)
        [reply] = await store.batch(Read("r", []), timeout=0.05)
        assert "no answer in time" in str(reply)
        cancelled = asyncio.create_task(store.batch(Read("r", []), lane="read"))
        await asyncio.sleep(0.01)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        server.process.send_signal(signal.SIGCONT)

        for lane in ("write", "read"):
            assert await store.batch(Renew("r", "a.1", LONG, 1), lane=lane) == [0]


async def test_a_batch_is_one_round_trip_and_its_lost_reply_is_reported(redis_url, namespace):
    async with Proxy(redis_url) as proxy, driving(proxy.url, namespace) as store:
        await store.begin()
        before = proxy.round_trips
        await store.batch(*(Read(f"run-{n}", []) for n in range(100)))
        assert proxy.round_trips == before + 1

        proxy.drop_reply(b"EVALSHA")
        with pytest.raises(Unreachable):
            await store.once(SECOND)
        assert await store.log() == ["first", "b"]
        assert await store.once(SECOND) == OK


async def test_a_listener_ends_when_its_server_does(server):
    async with driving(server.url) as store:
        with pytest.raises(Unreachable):
            await store.store.listen("a", lambda _: server.kill())
