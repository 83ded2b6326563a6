import re
import signal
import socket
import sys

import httpx
import pytest

from asyncreactor import Runtime
from tests.cli import shop


@pytest.mark.parametrize(
    ("options", "number", "status"),
    [((), signal.SIGINT, "paused"), (("--allow-actions",), signal.SIGTERM, "cancelled")],
    ids=["read-only", "with actions"],
)
async def test_it_serves_this_machine_and_acts_only_if_allowed(
    local, processes, options, number, status
):
    async with Runtime(local.url, namespace=local.namespace) as runtime:
        await shop.approved.using(id="a").run()
        command = ("dashboard", "--port", 0, *local.store, *options)
        child = await processes.python("-m", "asyncreactor", *command)
        address = re.search(r"http://127\.0\.0\.1:\d+", await child.line("http://"))[0]
        async with httpx.AsyncClient(base_url=address, trust_env=False, timeout=30) as client:
            assert "paused" in (await client.get("/runs/a")).text
            renamed = await client.get("/runs/a", headers={"Host": "elsewhere.example"})
            assert renamed.status_code == 400
            await client.post("/api/runs/a/cancel", json={})
        assert await runtime.get("a").status() == status

    child.signal(number)
    assert await child.wait() == 128 + number
    assert "Traceback" not in child.output


def test_a_port_in_use_is_named(local):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = local.app("dashboard", "--port", port)
    assert done.code == 1
    assert f"cannot listen on port {port}" in done.err


def test_a_missing_extra_is_named(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "needs uvicorn. Install asyncreactor[dashboard]" in local.app("dashboard").err
