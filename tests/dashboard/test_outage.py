"""Requests are answered while the store is not, long before the runtime would give up."""

import asyncio

import pytest

from asyncreactor import Runtime
from asyncreactor.dashboard import actions, outage
from tests.dashboard.helpers import saga_of
from tests.support.ledger import Hold
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, reaches

pytestmark = pytest.mark.parametrize("url", ["redis", "postgres"], indirect=True)


@pytest.fixture
async def proxy(url):
    async with Proxy(url) as proxy:
        yield proxy


@pytest.fixture
async def runtime(proxy, namespace):
    async with Runtime(proxy.url, namespace=namespace, lease_ttl=300) as runtime:
        yield runtime
        proxy.restore()


@pytest.mark.parametrize("trouble", ["cut", "stall"])
async def test_a_silent_store_is_named_and_no_action_begins(
    client, runtime, proxy, ledger, trouble, monkeypatch
):
    await saga_of(*ledger.steps("a b")).using(id="r").run()
    getattr(proxy, trouble)()
    with monkeypatch.context() as patch:
        patch.setattr(outage, "SILENCE", 0.25)
        undo, *pages = await asyncio.gather(
            client.post("/api/runs/r/undo"),
            *map(client.get, ["/", "/runs", "/runs/r", "/schedules", "/gates", "/api/ping"]),
        )
    assert {(page.status_code, "does not answer" in page.text) for page in pages} == {(503, True)}
    assert (undo.status_code, "nothing was done" in undo.text) == (503, True)

    proxy.restore()

    async def is_back():
        return (await client.get("/")).status_code == 200

    await eventually(is_back)
    assert (await runtime.get("r").status(), ledger.in_place) == ("completed", ["a", "b"])


async def test_an_action_that_had_begun_is_not_called_refused(
    client, runtime, proxy, ledger, monkeypatch
):
    monkeypatch.setattr(actions, "PATIENCE", 1)
    hold = Hold()
    await saga_of(ledger.step("a"), ledger.step("b", undo=hold)).using(id="r").run()
    headers = {"accept": "application/json"}
    request = asyncio.create_task(client.post("/runs/r/undo", data={"once": "1"}, headers=headers))
    await hold.reached()
    monkeypatch.setattr(outage, "SILENCE", 0.25)
    proxy.cut()

    message = (await request).json()["message"]

    assert message["title"] == "No answer from the store"
    assert "may take effect" in message["text"]
    proxy.restore()
    hold.release()
    await reaches(runtime.get("r"), "cancelled")
