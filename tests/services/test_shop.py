"""The FastAPI and aiohttp examples, over real sockets."""

import asyncio
import signal

import pytest

from tests.support.waiting import eventually, reaches

ROLLED_BACK = ["PUT payments", "PUT parcels", "DELETE parcels", "DELETE payments"]


def each_framework_on(fastapi, aiohttp):
    """Starting a service is slow, so the tests take turns at which framework gets which store."""
    pairs = [("fastapi", fastapi), ("aiohttp", aiohttp)]
    return pytest.mark.parametrize(("framework", "url"), pairs, indirect=["url"])


@each_framework_on("sqlite", "redis")
async def test_orders_and_webhooks_may_be_repeated_or_wrong(framework, start_shop, partners):
    shop = await start_shop(framework)

    refused = await shop.order("far", country="AQ")
    assert refused.status_code == 402
    assert refused.json()["error"] == "no courier goes to Antarctica"
    assert partners.calls == ROLLED_BACK
    partners.calls.clear()

    assert (await shop.order("")).status_code == 400
    assert (await shop.order("k" * 300)).status_code == 422
    free = await shop.order("free", cents=0)
    assert (free.status_code, "cents" in free.text) == (422, True)
    headers = {"Idempotency-Key": "torn", "Content-Type": "application/json"}
    assert (await shop.client.post("/orders", content="{", headers=headers)).status_code == 422

    answers = await asyncio.gather(*(shop.order("first") for _ in range(5)))
    assert {(a.status_code, a.json()["status"]) for a in answers} == {(202, "paused")}
    assert (await shop.order("first", cents=1)).status_code == 422

    [parcel] = (await partners.books())["parcels"]
    assert (await shop.pickup("unknown")).status_code == 404
    assert (await shop.pickup(parcel, driver=7)).status_code == 422
    assert (await shop.pickup(parcel)).status_code == 202
    await shop.reaches("first", "completed")
    assert (await shop.pickup(parcel)).json() == {"accepted": "before"}
    assert (await shop.order("first")).json()["message"] == "paid, and on its way with Ada"
    assert partners.calls == ["PUT payments", "PUT parcels", "PUT captures"]


@each_framework_on("redis", "sqlite")
async def test_a_request_timeout_strands_no_money(framework, start_shop, partners):
    shop = await start_shop(framework, deadline=1)
    partners.hold("PUT parcels")

    assert (await shop.order("slow")).status_code == 504

    await shop.reaches("slow", "cancelled")
    assert partners.calls[-1] == "DELETE payments"
    assert await partners.are_clear()


async def hang_up_while_booking(shop, partners):
    booking = partners.hold("PUT parcels")
    request = asyncio.create_task(shop.order("gone"))
    await booking.reached()
    assert len((await partners.books())["payments"]) == 1
    request.cancel()  # httpx closes the connection.
    await asyncio.wait([request])
    return booking


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_on_fastapi_an_order_outlives_its_client(start_shop, partners):
    shop = await start_shop("fastapi")
    booking = await hang_up_while_booking(shop, partners)
    await shop.pickup("unknown")  # By its answer, the server has seen the disconnect.
    booking.release()

    assert (await shop.order("gone")).json() == {"status": "paused"}
    assert partners.calls == ["PUT payments", "PUT parcels"]


@pytest.mark.parametrize("url", ["redis"], indirect=True)
async def test_on_aiohttp_an_order_is_undone_when_its_client_goes(start_shop, partners):
    shop = await start_shop("aiohttp", deadline=600)
    await hang_up_while_booking(shop, partners)

    await eventually(partners.are_clear)
    await shop.reaches("gone", "cancelled")
    assert partners.calls == ROLLED_BACK


@each_framework_on("redis", "sqlite")
async def test_sigterm_in_a_request_strands_no_money(framework, start_shop, partners, runtime):
    shop = await start_shop(framework, deadline=600, grace=1)
    booking = partners.hold("PUT parcels")
    request = asyncio.create_task(shop.order("cut"))
    await booking.reached()

    shop.process.signal(signal.SIGTERM)
    assert await shop.process.wait() in (0, -signal.SIGTERM)
    await asyncio.gather(request, return_exceptions=True)
    summary = (await runtime.get("order:cut").inspect()).summary
    assert not summary.live
    assert summary.status in ("aborted", "rolling_back", "cancelled")

    await start_shop(framework)
    await reaches(runtime.get("order:cut"), "cancelled")
    assert await partners.are_clear()
    assert partners.calls.count("PUT payments") == 1


@each_framework_on("sqlite", "redis")
async def test_sigterm_lets_the_worker_finish_its_step(framework, start_shop, partners, runtime):
    shop = await start_shop(framework, grace=60)
    capture = partners.hold("PUT captures")
    await shop.order("late")
    [parcel] = (await partners.books())["parcels"]
    await shop.pickup(parcel)
    await capture.reached()

    async def has_stopped_listening():
        return not await shop.is_listening()

    shop.process.signal(signal.SIGTERM)
    await eventually(has_stopped_listening)
    await asyncio.sleep(0.3)  # Time for a shutdown that did not wait to show itself.
    capture.release()

    assert await shop.process.wait() in (0, -signal.SIGTERM)
    assert await runtime.get("order:late").value("capture") == "paid, and on its way with Ada"
    assert partners.calls == ["PUT payments", "PUT parcels", "PUT captures"]
