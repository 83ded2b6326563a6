"""A PostgreSQL that restarts, fails over, fills up or is in the way. No step fails for it."""

import asyncio
import os
import signal

import pytest

from asyncreactor import Runtime, StoreUnavailable, reactor, step
from asyncreactor.stores.ops import OK, Commit, Read, Take
from asyncreactor.stores.postgres.transaction import PostgresTransaction
from asyncreactor.stores.protocol import Unreachable
from tests.stores.driver import LONG, chunks, driving, release
from tests.support.postgres_schemas import connect
from tests.support.postgres_server import PostgresServer, query
from tests.support.proxy import Proxy
from tests.support.servers import HOST
from tests.support.waiting import eventually

SECOND = Commit("r", "a.1", 2, chunks("b", first=1), "completed", release=release())
OURS = "FROM pg_stat_activity WHERE application_name = 'asyncreactor'"


@pytest.fixture
def server():
    with PostgresServer(max_connections=12, deadlock_timeout="50ms") as started:
        yield started


async def transfer_during(url, trouble):
    """Run two steps, with `trouble` within the first. Gives the result and the calls."""
    calls = []

    @step
    async def debit() -> int:
        calls.append("debit")
        await trouble()
        return 5

    @debit.undo
    async def refund(cents: int) -> None:
        calls.append("refund")

    @step
    async def credit(cents: int) -> int:
        calls.append("credit")
        return cents

    @reactor
    def transfer():
        return credit(debit())

    async with Runtime(url, reactors=[transfer], lease_ttl=60):
        return (await transfer.run()).value, calls


def cut_off_our_connections(server):
    assert query(server.url, f"SELECT pg_terminate_backend(pid) {OURS}")


def crash(server):
    server.kill()
    server.start()


@pytest.mark.parametrize("trouble", [PostgresServer.restart, crash, cut_off_our_connections])
async def test_a_run_goes_on(server, trouble):
    done = await transfer_during(server.url, lambda: asyncio.to_thread(trouble, server))
    assert done == (5, ["debit", "credit"])


async def test_a_run_goes_on_at_the_standby_that_takes_over(server):
    with await asyncio.to_thread(PostgresServer, standby_of=server, max_connections=12) as standby:
        query(server.url, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        query(server.url, "SELECT pg_reload_conf()")
        waits = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
        await eventually(lambda: query(server.url, waits))

        async def fail_over():
            await asyncio.to_thread(server.kill)
            await asyncio.to_thread(standby.promote)

        # The standby comes first, and must be passed over while it only reads.
        url = f"postgresql://postgres@{HOST}:{standby.port},{HOST}:{server.port}/postgres"
        assert await transfer_during(url, fail_over) == (5, ["debit", "credit"])
        assert query(standby.url, "SELECT status FROM asyncreactor.runs") == [("completed",)]


async def test_a_run_waits_out_a_full_connection_limit(server):
    async def fill_up():
        query(server.url, "ALTER ROLE shop CONNECTION LIMIT 0")
        cut_off_our_connections(server)

    async def make_room():
        await eventually(lambda: "too many connections" in server.log)
        query(server.url, "ALTER ROLE shop CONNECTION LIMIT -1")

    query(server.url, "CREATE ROLE shop LOGIN; GRANT CREATE ON DATABASE postgres TO shop")
    url = server.url.replace("postgres@", "shop@")
    done, _ = await asyncio.gather(transfer_during(url, fill_up), make_room())
    assert done == (5, ["debit", "credit"])

    query(server.url, "ALTER ROLE shop CONNECTION LIMIT 0")
    with pytest.raises(StoreUnavailable, match="too many connections for role"):
        await Runtime(url).__aenter__()


async def test_a_batch_that_is_chosen_to_end_a_deadlock_is_applied_again(server):
    lock = "SELECT FROM runs WHERE id = %s FOR UPDATE"
    async with driving(server.url) as store:
        for run in "qr":
            await store.begin(run)
        with connect(server.url) as other:
            other.execute("SET deadlock_timeout = '1min'")
            other.execute(lock, ["r"])
            # The store looks for a deadlock once, after it has waited for `deadlock_timeout`.
            await store.store._sessions["write"].query("SET deadlock_timeout = '1s'")
            batch = asyncio.create_task(store.batch(Take("q", "b.1", LONG, []), SECOND))
            await eventually(
                lambda: query(server.url, f"SELECT 1 {OURS} AND wait_event_type = 'Lock'")
            )
            await asyncio.to_thread(other.execute, lock, ["q"])
        assert (await batch)[1] == OK
        assert await store.log() == ["first", "b"]
    assert "deadlock detected" in server.log


@pytest.mark.parametrize("remembered", [True, False])
async def test_a_commit_whose_reply_is_lost_is_applied_once(postgres_url, remembered):
    async with Proxy(f"{postgres_url}&sslmode=disable") as proxy, driving(proxy.url) as store:
        await store.begin()
        await store.once(Commit("r", "a.1", 2, chunks("b", first=1)))
        if not remembered:
            store.store._remembered.clear()
        third = Commit("r", "a.1", 3, chunks("third", first=2), "completed", release=release())
        proxy.drop_reply(b"third")
        with pytest.raises(Unreachable):
            await store.once(third)
        assert await store.once(third) == OK
        assert await store.log() == ["first", "b", "third"]
        assert await store.census() == {("saga", "completed"): 1}


async def test_a_process_that_freezes_within_a_transaction_loses_its_locks(
    postgres_url, monkeypatch
):
    exchange, frozen, thawed = PostgresTransaction.exchange, asyncio.Event(), asyncio.Event()

    async def freeze_after(tx):
        await exchange(tx)
        if not frozen.is_set():
            frozen.set()
            await thawed.wait()

    monkeypatch.setattr("asyncreactor.stores.postgres.transaction._LONGEST_IDLE", 0.2)
    async with driving(postgres_url) as store, driving(postgres_url) as sleeper:
        await store.begin(release=release())
        monkeypatch.setattr(PostgresTransaction, "exchange", freeze_after)
        late = asyncio.create_task(sleeper.batch(Take("r", "frozen.1", LONG, [])))
        await frozen.wait()
        assert (await store.insist(Take("r", "b.1", LONG, []))).info.owner == "b.1"
        thawed.set()
        assert [type(reply) for reply in await late] == [Unreachable]
        assert (await sleeper.info()).owner == "b.1"


async def test_a_late_reply_is_not_taken_for_the_next_one(server):
    async with driving(server.url) as store:
        await store.begin()
        [(pid,)] = await store.store._sessions["write"].query("SELECT pg_backend_pid()")
        os.kill(pid, signal.SIGSTOP)
        try:
            [reply] = await store.batch(Read("r", []), timeout=0.05)
        finally:
            os.kill(pid, signal.SIGCONT)
        assert "did not answer in time" in str(reply)
        assert await store.once(SECOND) == OK


async def test_a_database_that_only_reads_is_trouble_and_changes_nothing(server):
    async with driving(server.url) as store:
        await store.begin()
        await store.store._sessions["write"].query("SET default_transaction_read_only = on")
        with pytest.raises(Unreachable, match="read-only"):
            await store.once(SECOND)
        assert await store.log() == ["first"]
        assert await store.once(SECOND) == OK
