from datetime import timedelta

from asyncreactor import Schedule, Worker
from asyncreactor.dashboard import create_dashboard
from tests.dashboard import shop
from tests.dashboard.helpers import actions_of, anyone, client_of, link_of, part_of
from tests.support.waiting import eventually

STRETCH = {"start": "2020-01-01T00:00Z", "end": "2020-01-01T04:00+01:00"}


async def schedule_of(client):
    [schedule] = (await client.get("/api/schedules")).json()["schedules"]
    return schedule


async def test_each_action_is_refused_for_a_schedule_that_has_changed(client, runtime):
    await runtime.schedules.put(Schedule("a/b", shop.sweep, every=timedelta(days=1)))
    stale = {"revision": (await schedule_of(client))["revision"], **STRETCH}
    await runtime.schedules.put(Schedule("a/b", shop.sweep, every=timedelta(hours=1)))

    for verb, runs in [("pause", 0), ("trigger", 1), ("backfill", 3), ("resume", 0), ("delete", 0)]:
        target = "/api" + actions_of(await client.get("/schedules"))[verb]
        assert (await client.post(target, json=stale)).json()["error"] == "RunChanged"
        fresh = stale | {"revision": (await schedule_of(client))["revision"]}
        assert len((await client.post(target, json=fresh)).json()["runs"]) == runs

    assert (await runtime.schedules.list(), len([run async for run in runtime.list()])) == ([], 4)
    for verb, code in [("pause", 404), ("backfill", 422), ("explode", 404)]:
        assert (await client.post(f"/api/schedules/gone/{verb}", json={})).status_code == code


async def test_a_row_has_the_last_tick_and_says_when_nobody_fires_the_next(
    open_runtime, store_clock
):
    async with open_runtime(schedules=shop.SCHEDULES, lease_ttl=10**5) as runtime:
        client = client_of(create_dashboard(runtime, anyone))
        assert "delete" not in actions_of(await client.get("/schedules"))
        await runtime.schedules.pause("hourly")
        await runtime.schedules.resume("hourly")
        await store_clock.skip(3600 + 120, runtime)
        assert "no worker fires it" in part_of(await client.get("/schedules"), "schedule-hourly")
        assert "no worker fires hourly" in part_of(await client.get("/"), "findings")

        async def has_fired():
            row = part_of(await client.get("/schedules"), "schedule-hourly")
            return "completed" in row and "no worker fires it" not in row

        async with Worker(runtime):
            await eventually(has_fired)


async def test_stored_and_declared_schedules_are_paged_together(open_runtime):
    async with open_runtime(schedules=shop.SCHEDULES) as runtime:
        for name in ("a", "m", "z"):
            await runtime.schedules.put(Schedule(name, shop.sweep, every=60))
        client, address, pages = client_of(create_dashboard(runtime)), "/schedules?limit=2", []
        while address:
            reply = (await client.get("/api" + address)).json()
            pages.append([each["name"] for each in reply["schedules"]])
            address = link_of(await client.get(address), "next")
    assert pages == [["a", "hourly"], ["m", "nightly"], ["z"]]
