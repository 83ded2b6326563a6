"""`wait_replicas`, and what a failover does without it."""

import signal

import pytest

from asyncreactor.stores.ops import LOST, OK, Commit, Read, Renew, Take
from asyncreactor.stores.protocol import Unreachable
from tests.stores.driver import LONG, acquire, chunks, driving, opening, post
from tests.support.servers import HOST, RedisServer, SentinelSet
from tests.support.waiting import eventually

WRITES = {
    "start": Commit("s", "a.1", 1, chunks("first"), "running", opening()),
    "journal": Commit("r", "a.1", 2, chunks("b", first=1)),
    "inbox": post(),
    "gate": acquire("x"),
}


@pytest.fixture
async def pair(tmp_path):
    with (
        RedisServer(tmp_path, repl_diskless_sync_delay=0) as primary,
        RedisServer(tmp_path, replicaof=f"{HOST} {primary.port}") as replica,
    ):
        await eventually(replica.is_synced_replica)
        yield primary, replica


async def test_no_write_is_confirmed_before_a_replica_has_it(pair):
    primary, replica = pair
    async with driving(f"{primary.url}?wait_replicas=1") as store:
        await store.begin()
        replica.process.send_signal(signal.SIGSTOP)
        for name, op in WRITES.items():
            for lane in ("write", "heartbeat"):  # The repeat writes nothing, on another connection.
                [reply] = await store.batch(op, lane=lane, timeout=0.05)
                assert isinstance(reply, Unreachable), name
        [snapshot] = await store.batch(Read("r", []), lane="read")
        assert snapshot.info.owner == "a.1"

        replica.process.send_signal(signal.SIGCONT)
        for op in WRITES.values():
            await store.once(op)
        primary.kill()
    replica.command("REPLICAOF", "NO", "ONE")

    async with driving(replica.url) as promoted:
        assert await promoted.listed() == ["r", "s"]
        assert await promoted.log() == ["first", "b"]
        assert await promoted.log(log="inbox") == ["hello"]
        assert await promoted.line() == (["x"], [])
        assert await promoted(Commit("r", "a.1", 3, chunks("c", first=2))) == OK


async def test_too_few_replicas_are_named(redis_url, namespace):
    async with driving(f"{redis_url}?wait_replicas=7", namespace) as store:

        async def named():
            [reply] = await store.batch(WRITES["start"], timeout=0.8)
            assert isinstance(reply, Unreachable)
            return "of 7 replicas confirmed" in str(reply)

        await eventually(named)


async def test_a_failover_that_loses_acknowledged_writes_ends_their_leases(tmp_path):
    with SentinelSet(tmp_path) as servers:
        async with driving(servers.url) as store:
            await store.begin()
            await store.begin("intact")
            await store.begin("taken", ttl=1)
            servers.replicate()

            servers.replica.command("CONFIG", "SET", "masterauth", "wrong")
            servers.primary.command("CLIENT", "KILL", "TYPE", "replica")
            await store.passes(1)
            assert (await store.once(Take("taken", "b.1", LONG, []))).info.owner == "b.1"
            assert await store.batch(WRITES["start"], WRITES["journal"]) == [OK, OK]

            # A machine that dies says nothing. The call must end long before its timeout.
            servers.primary.process.send_signal(signal.SIGSTOP)
            intact = Commit("intact", "a.1", 2, [], "running")
            [reply] = await store.batch(intact, timeout=3600)
            assert isinstance(reply, Unreachable)

            assert await store.insist(intact) == OK
            assert await store(Commit("r", "a.1", 3, chunks("c", first=2))) == LOST
            assert await store(Renew("r", "a.1", LONG, 2)) == LOST
            assert await store(Commit("s", "a.1", 2, [])) == LOST
            assert await store(Commit("taken", "b.1", 1, [])) == LOST
            assert await store.log() == ["first"]


async def test_a_primary_that_sentinel_has_replaced_is_left_while_it_still_answers(tmp_path):
    with SentinelSet(tmp_path) as servers:
        async with driving(servers.url) as store:
            await store.begin()
            servers.replicate()
            old, new = servers.primary, servers.replica
            old.command(
                "ACL", "SETUSER", "default", "-replicaof", "-slaveof"
            )  # It stays a primary.

            def replace(_):
                servers.sentinels[0].command("SENTINEL", "FAILOVER", servers.service)

            with pytest.raises(Unreachable, match="primary has changed"):
                await store.store.listen("a", replace)
            assert await store.insist(WRITES["journal"]) == OK
            for server, log in [(old, ["first"]), (new, ["first", "b"])]:
                async with driving(server.url) as direct:
                    assert await direct.log() == log
