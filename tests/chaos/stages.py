"""The stores of the chaos run, each with the faults that can be done to it."""

import asyncio
import contextlib

from tests.chaos.transfers import LEASE
from tests.support.postgres_server import PgBouncer, PostgresServer, query
from tests.support.proxy import Proxy
from tests.support.servers import HOST, Cluster, RedisServer, SentinelSet
from tests.support.waiting import wait_until

# Only processes are killed, never the machine, so what Redis has written survives without fsync.
_KEEPS_WRITES = {"appendonly": "yes", "appendfsync": "no"}


def _blocking(**faults):
    return {name: lambda fault=fault: asyncio.to_thread(fault) for name, fault in faults.items()}


def _flush(servers):
    for server in servers:
        server.command("SCRIPT", "FLUSH")


def _restart(server, dice):
    dice.choice([server.kill, server.stop])()
    server.start()


def _cut_off_clients(server, dice):
    """All of them, or about half."""
    clients = "pg_stat_activity WHERE application_name = 'asyncreactor' AND random() < %s"
    query(server.url, f"SELECT pg_terminate_backend(pid) FROM {clients}", dice.choice([0.5, 1]))


def _bad_network(proxy, dice, request):
    """`request` is in those whose replies may be dropped."""

    async def delay():
        proxy.delay = dice.uniform(0.01, 0.2)
        await asyncio.sleep(1)
        proxy.delay = 0

    async def outage(begin):
        begin()
        await asyncio.sleep(dice.choice([0.1, 0.5, 1, 1.2 * LEASE]))
        proxy.restore()

    async def drop_replies():
        proxy.requests.clear()
        for _ in range(10):
            proxy.drop_reply(request)
            await asyncio.sleep(0.05)

    return {
        "proxy_delay": delay,
        "proxy_cut": lambda: outage(proxy.cut),
        "proxy_stall": lambda: outage(proxy.stall),
        "dropped_replies": drop_replies,
    }


@contextlib.asynccontextmanager
async def sqlite(directory, dice):
    yield f"sqlite:///{directory / 'runs.db'}?synchronous=normal", {}


@contextlib.asynccontextmanager
async def redis(directory, dice):
    """One server with an append-only file, behind a proxy."""
    with RedisServer(directory, **_KEEPS_WRITES) as server:
        async with Proxy(server.url) as proxy:
            faults = _blocking(
                redis_restart=lambda: _restart(server, dice), script_flush=lambda: _flush([server])
            )
            yield proxy.url, faults | _bad_network(proxy, dice, b"EVALSHA")


@contextlib.asynccontextmanager
async def postgres(directory, dice, request=b'"chunks"'):
    with PostgresServer() as server:
        async with Proxy(server.url) as proxy:
            faults = _blocking(
                postgres_restart=lambda: _restart(server, dice),
                killed_connections=lambda: _cut_off_clients(server, dice),
            )
            yield proxy.url, faults | _bad_network(proxy, dice, request)


@contextlib.asynccontextmanager
async def pgbouncer(directory, dice):
    def restart():
        bouncer.kill()
        bouncer.start()

    # By default it would leave a server that it could not reach alone for 15 seconds.
    with PostgresServer() as server, PgBouncer(server.url, server_login_retry=1) as bouncer:
        faults = _blocking(
            pgbouncer_restart=restart,
            postgres_restart=lambda: _restart(server, dice),
            killed_connections=lambda: _cut_off_clients(server, dice),
        )
        yield bouncer.url, faults


@contextlib.asynccontextmanager
async def sentinel(directory, dice):
    def fail_over():
        old = group.fail_over()
        old.start()
        old.command("REPLICAOF", HOST, group.primary.port)
        wait_until(old.is_synced_replica)

    with SentinelSet(directory, **_KEEPS_WRITES) as group:
        faults = _blocking(sentinel_failover=fail_over, script_flush=lambda: _flush(group.servers))
        yield f"{group.url}?wait_replicas=1", faults


@contextlib.asynccontextmanager
async def cluster(directory, dice):
    def fail_over():
        old = group.fail_over(dice.randrange(3))
        old.start()
        wait_until(old.is_synced_replica)

    with Cluster(directory, replicas=True, **_KEEPS_WRITES) as group:
        faults = _blocking(cluster_failover=fail_over, script_flush=lambda: _flush(group.nodes))
        yield f"{group.url}?wait_replicas=1", faults


#: Each stage, and its share of the time. An upgrade begins with processes of release 0.1.0.
STAGES = {
    "redis": (redis, 0.2),
    "postgres": (postgres, 0.2),
    "redis-upgrade": (redis, 0.12),
    "sqlite-upgrade": (sqlite, 0.08),
    "sentinel": (sentinel, 0.12),
    "cluster": (cluster, 0.12),
    "pgbouncer": (pgbouncer, 0.1),
    "sqlite": (sqlite, 0.06),
}
