"""The fault tests mean nothing unless these tools really cause their faults."""

import signal

import pytest
import redis
import redis.asyncio

from tests.support.proxy import Proxy
from tests.support.servers import RedisServer


async def test_proxy_loses_the_reply_to_a_write_that_was_applied(redis_url, namespace):
    async with Proxy(redis_url) as proxy, redis.asyncio.from_url(proxy.url) as client:
        proxy.drop_reply(b"INCR", skip=1)
        assert await client.incr(namespace) == 1
        with pytest.raises(redis.ConnectionError):
            await client.incr(namespace)
        assert await client.incr(namespace) == 3
        assert len(proxy.dropped) == 1


async def test_proxy_counts_a_pipeline_as_one_round_trip(redis_url, namespace):
    async with Proxy(redis_url) as proxy, redis.asyncio.from_url(proxy.url) as client:
        await client.ping()
        before = proxy.round_trips
        await client.pipeline().incr(namespace).incr(namespace).execute()
        await client.get(namespace)
        assert proxy.round_trips - before == 2


async def test_proxy_stays_cut_until_restored(redis_url):
    async with Proxy(redis_url) as proxy, redis.asyncio.from_url(proxy.url) as client:
        await client.ping()
        proxy.cut()
        for _ in range(2):
            with pytest.raises(redis.ConnectionError):
                await client.ping()
        proxy.restore()
        assert await client.ping()


@pytest.mark.parametrize(("appendonly", "kept"), [("yes", "1"), ("no", None)])
def test_server_restarts_with_or_without_its_data(tmp_path, appendonly, kept):
    with RedisServer(tmp_path, appendonly=appendonly) as server:
        server.command("SET", "key", "1")
        server.restart()
        assert server.command("GET", "key") == kept
    assert not server.running


async def test_effects_outlive_a_killed_process(processes, effects):
    child = await processes.script(
        """
        import sys, time
        from tests.support.processes import EffectLog

        EffectLog(sys.argv[1]).record("run a")
        print("recorded")
        time.sleep(60)
        """,
        effects.path,
    )
    await child.line("recorded")
    await child.kill()
    assert child.returncode == -signal.SIGKILL
    assert effects.entries == [(child.pid, "run a")]
