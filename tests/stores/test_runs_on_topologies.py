"""Whole runs on a Cluster, and across failovers and restarts. The failovers use TLS throughout."""

import asyncio
import signal
import time

import pytest

from asyncreactor import (
    Failure,
    Lock,
    Paused,
    RunNotFound,
    Runtime,
    Semaphore,
    StoreUnavailable,
    Success,
    Worker,
    interrupt,
    reactor,
    step,
)
from tests.aborts.helpers import chain
from tests.support.ledger import Hold
from tests.support.sagas import launch
from tests.support.servers import HOST, Cluster, RedisServer, SentinelSet
from tests.support.shared_redis import namespace_keys
from tests.support.waiting import eventually

PASSWORD = "p@ss/word"


async def test_workers_on_a_cluster_share_runs_spawns_and_pages(cluster, namespace, ledger):
    a, e, z = ledger.steps("a e z", z=ValueError())
    aside = ledger.step("aside", hooks=())

    @reactor
    def saga(items):
        done = e.options(after=[a()]).map(items, distribute=True, batch_size=2, concurrency=1)
        return z(done, aside.spawn())

    async with (
        Runtime(cluster.url, namespace=namespace, reactors=[saga]) as one,
        Runtime(cluster.url, namespace=namespace, reactors=[saga]) as two,
        Worker(one, concurrency=5),
        Worker(two, concurrency=5),
    ):
        starts = [saga.using(id=f"run-{n}", runtime=one).start([*range(6)]) for n in range(20)]
        outcomes = [await run.result(timeout=60) for run in await asyncio.gather(*starts)]
        failed = [summary.id async for summary in two.list(status="failed")]

    assert {(type(o), o.step, o.rollback_failures) for o in outcomes} == {(Failure, "z", ())}
    assert sorted(failed) == sorted(f"run-{n}" for n in range(20))
    assert ledger.in_place == ["aside"] * 20
    assert len(ledger.events) == 20 * (2 + 2 * 6 + 2 + 1)
    assert all(namespace_keys(node.url, f"{namespace}:*:run:") for node in cluster.primaries)


@pytest.mark.parametrize(("gate", "most"), [(Lock("shared"), 1), (Semaphore("shared", 3), 3)])
async def test_a_gate_holds_for_runs_on_every_shard(cluster, namespace, gate, most):
    inside, peak, full = 0, 0, asyncio.Event()

    @step(gates=[gate])
    async def work():
        nonlocal inside, peak
        inside += 1
        peak = max(peak, inside)
        await full.wait()
        await asyncio.sleep(0.002)
        inside -= 1

    saga = chain(work)
    async with (
        Runtime(cluster.url, namespace=namespace, reactors=[saga]) as runtime,
        Runtime(cluster.url, namespace=namespace, reactors=[saga]) as other,
        Worker(other),
    ):
        callers = [launch(saga, id=f"called-{n}", runtime=runtime) for n in range(10)]
        started = [await saga.using(id=f"run-{n}", runtime=runtime).start() for n in range(10)]

        async def all_in_line():
            lines = [(found.holders, found.waiters) for found in await runtime.gates()]
            return lines == [(most, 20 - most)] and inside == most

        await eventually(all_in_line)
        full.set()
        outcomes = await asyncio.gather(*callers, *(run.result(timeout=60) for run in started))

    assert {type(outcome) for outcome in outcomes} == {Success}
    assert peak == most


async def test_a_correlation_id_finds_its_run_on_another_shard(cluster, namespace):
    @reactor
    def saga(order: str):
        return interrupt("approval", str, correlation_id=order)

    async with Runtime(cluster.url, namespace=namespace) as runtime:
        for n in range(6):
            assert isinstance(await saga.using(id=f"run-{n}").run(f"order-{n}"), Paused)
            run = await runtime.find(f"order-{n}")
            assert (run.id, (await run.resume("approval", "yes")).value) == (f"run-{n}", "yes")


async def finish_across(url, ledger, begin, end=lambda: None):
    """Twelve runs, half in callers and half in a worker, end a step in the middle of some trouble.

    No step may run twice, and new work must flow afterwards.
    """
    hold = Hold()
    saga = chain(*ledger.steps("a b c", b=hold))
    async with Runtime(url, lease_ttl=60, reactors=[saga]) as runtime, Worker(runtime):
        callers = [launch(saga, id=f"called-{n}") for n in range(6)]
        started = [await saga.using(id=f"run-{n}").start() for n in range(6)]
        waiters = [asyncio.create_task(run.result()) for run in started]
        await hold.reached(12)
        await asyncio.to_thread(begin)
        hold.release()
        await asyncio.to_thread(end)
        outcomes = await asyncio.gather(*callers, *waiters)
        outcomes.append(await (await saga.start()).result())

    assert {type(outcome) for outcome in outcomes} == {Success}
    assert sorted(ledger.events) == ["run a"] * 13 + ["run b"] * 13 + ["run c"] * 13


async def refused(url):
    with pytest.raises(StoreUnavailable) as raised:
        async with Runtime(url):
            pass
    assert not any(secret in str(raised.value) for secret in ("p%40ss", "p@ss", "watchword"))
    return str(raised.value)


async def test_runs_in_flight_finish_across_a_sentinel_failover(tmp_path, certificate, ledger):
    secure = {"tls": certificate, "requirepass": PASSWORD, "sentinel_password": "watchword"}
    with SentinelSet(tmp_path, **secure) as servers:
        assert "password" in await refused(servers.url.replace("watchword", "watchword2"))
        assert "password" in await refused(servers.url.replace("word@", "word2@"))
        assert "'other'" in await refused(servers.url.replace("/primary", "/other"))
        primary = servers.primary

        def crash():
            servers.replicate()
            primary.kill()

        await finish_across(servers.url, ledger, crash)


async def test_runs_in_flight_finish_across_a_cluster_failover(tmp_path, certificate, ledger):
    with Cluster(tmp_path, replicas=True, tls=certificate, requirepass=PASSWORD) as servers:
        assert "password" in await refused(servers.url.replace("word@", "word2@"))

        def fall_silent():
            """Shard 0 has the first seed, the subscription, and some of the runs."""
            servers.replicate()
            servers.primaries[0].process.send_signal(signal.SIGSTOP)

        await finish_across(servers.url, ledger, fall_silent)


async def test_a_worker_goes_on_after_a_crash_with_the_append_only_file(tmp_path, ledger):
    with RedisServer(tmp_path, appendonly="yes", appendfsync="always") as server:
        await finish_across(server.url, ledger, server.kill, server.start)


async def test_a_worker_goes_on_after_a_script_flush(tmp_path, ledger):
    with RedisServer(tmp_path) as server:

        def flush():
            server.command("SCRIPT", "FLUSH")

        await finish_across(server.url, ledger, flush, flush)


async def test_a_worker_goes_on_after_three_read_only_seconds(tmp_path, ledger):
    # The password keeps the demoted server from ever copying this empty primary.
    with RedisServer(tmp_path) as server, RedisServer(tmp_path, requirepass="x") as primary:

        def demote():
            server.command("REPLICAOF", HOST, primary.port)

        def promote():
            time.sleep(3)
            assert "errorstat_READONLY" in server.command("INFO", "errorstats")
            server.command("REPLICAOF", "NO", "ONE")

        await finish_across(server.url, ledger, demote, promote)


async def test_a_worker_that_may_not_subscribe_polls(tmp_path, ledger):
    saga = chain(*ledger.steps("a b"))
    with RedisServer(tmp_path, lines=["user app on >x ~* resetchannels +@all"]) as server:
        url = server.url.replace("//", "//app:x@")
        async with Runtime(url, lease_ttl=2, reactors=[saga]) as runtime, Worker(runtime):
            run = await saga.using(delay=0.1).start()
            assert isinstance(await run.result(timeout=30), Success)


async def test_a_worker_takes_new_work_after_an_empty_restart(tmp_path, ledger):
    hold = Hold()
    saga = chain(*ledger.steps("a b c", b=hold))
    with RedisServer(tmp_path) as server:
        async with Runtime(server.url, reactors=[saga]) as runtime, Worker(runtime, concurrency=1):
            lost = asyncio.create_task((await saga.start()).result())
            await hold.reached()
            await asyncio.to_thread(server.restart)
            hold.release()
            assert isinstance(await (await saga.start()).result(), Success)
            with pytest.raises(RunNotFound):
                await lost

    assert ledger.events == ["run a", "run b", "run a", "run b", "run c"]
