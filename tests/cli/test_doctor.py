import asyncio
import json
import re

import pytest

from asyncreactor import Worker
from asyncreactor.cli._store import Where
from asyncreactor.cli.doctor import doctor
from asyncreactor.inspection import findings
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.waiting import eventually


def levels(done):
    return {finding["check"]: finding["level"] for finding in done.data}


def test_runs_that_need_attention_are_a_problem(shell):
    shell.checkout("fine")
    healthy = shell.bare("doctor", "--json")
    assert (levels(healthy)["store"], levels(healthy)["runs"]) == ("ok", "ok")

    shell.checkout("cut", trouble={"ship": KeyboardInterrupt()})
    done = shell.bare("doctor")
    assert done.code == 3
    assert "problem runs some need attention (checkout 1)" in done.rows[-1]


def test_a_queue_that_nobody_serves_is_a_problem_once_runs_have_waited(local, monkeypatch):
    local.run("handed", "h")
    done = local.bare("doctor", "--json")
    assert done.code == 0
    assert (levels(done)["workers"], levels(done)["queue"]) == ("warning", "warning")

    monkeypatch.setattr(findings, "OVERDUE", -1)
    done = local.bare("doctor")
    assert done.code == 3
    assert "problem queue default: 1 run due" in "\n".join(done.rows)


async def test_live_workers_are_counted(runtime, url, namespace, capsys):
    async def workers():
        await doctor(as_json=True, where=Where(url=url, namespace=namespace))
        [found] = [f for f in json.loads(capsys.readouterr().out) if f["check"] == "workers"]
        return found["detail"]

    async def says(text):
        return text in await asyncio.create_task(workers())

    async with Worker(runtime, queues=("mail", "default")):
        await eventually(lambda: says("1 live worker, serving default, mail"))
    await eventually(lambda: says("none is live"))


@pytest.mark.parametrize(
    ("settings", "persistence", "eviction", "code"),
    [
        ({"appendonly": "yes"}, "ok", "ok", 0),
        ({"appendonly": "yes", "appendfsync": "no"}, "warning", "ok", 0),
        ({"maxmemory": "1gb", "maxmemory_policy": "volatile-lru"}, "warning", "problem", 3),
        ({"appendonly": "yes", "rename_command": 'CONFIG ""'}, "ok", "ok", 0),
    ],
    ids=["safe", "unsynced", "cache", "managed"],
)
def test_settings_that_lose_runs_are_named(local, tmp_path, settings, persistence, eviction, code):
    with RedisServer(tmp_path, **settings) as server:
        done = local("doctor", "--url", server.url, "--json")
    assert (levels(done)["persistence"], levels(done)["eviction"]) == (persistence, eviction)
    assert done.code == code


async def test_a_server_is_called_by_its_own_name(redis_url, namespace, capsys):
    class AsValkey(Proxy):
        """Valkey's INFO has both lines. The second takes the place of one as long."""

        async def _to_client(self, connection, data):
            def both(line):
                return b"valkey_version:8.1.3\r\nx:".ljust(len(line[0]), b"x")

            data = re.sub(rb"redis_git_sha1:\w+\r\nredis_git_dirty:\w+", both, data)
            await super()._to_client(connection, data)

    async with AsValkey(redis_url) as proxy:
        await doctor(as_json=True, where=Where(url=proxy.url, namespace=namespace))
    assert json.loads(capsys.readouterr().out)[0]["detail"].startswith("valkey ")


def test_a_store_that_is_down_is_a_finding(local, tmp_path):
    with RedisServer(tmp_path) as server:
        url = server.url
    done = local("doctor", "--url", url, "--json")

    assert (done.code, levels(done)) == (3, {"store": "problem"})
    assert str(server.port) in done.data[0]["detail"]
