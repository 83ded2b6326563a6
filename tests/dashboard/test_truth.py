"""What the pages say of runs and workers is so."""

import asyncio
import re

from asyncreactor import Runtime, Worker, reactor
from asyncreactor.dashboard import create_dashboard
from tests.dashboard import shop
from tests.dashboard.helpers import actions_of, anyone, client_of, part_of, saga_of
from tests.support.ledger import Hold
from tests.support.servers import RedisServer
from tests.support.taps import Tap
from tests.support.waiting import eventually


def tones_of(page):
    return dict(re.findall(r'id="box-([^"]*)" class="([^"]*)"', page.text))


async def test_each_kind_of_run_is_shown_as_it_is(client, runtime):
    await shop.fill(runtime)
    for address, id, expected in [
        ("order-1043", "outcome", 'no van is free code full details { "depot": "Porto" }'),
        ("order-1043", "outcome", "Completed, with no undo to run: validate"),
        ("order-1043", "node-charge", "Failed undo OSError: bank is down"),
        ("order-1043", "timeline", "reserve undone 3 of 3 elements undone"),
        ("gifts", "node-gift", "gift[1].wrap OSError: out of scissors"),
        ("gifts", "confirm-undo", "All of its work is taken back"),
        ("delivery", "node-card", "replaced by bank"),
        ("delivery", "node-bank", "fallback for card"),
        ("delivery", "node-courier", "Racers slow (lost), quick (won)"),
        ("delivery", "node-notify", "its run: failed"),
        ("refund", "question-review", "takes Decision 3 attempts left times out in 3 d"),
        ("refund", "heading", "due in 3 d"),
        ("payroll", "outcome", "Held after a failure at pay[2]"),
        ("payroll", "confirm-undo", "Leaves unfinished, having no compensate pay[2]"),
        ("catalogue", "progress-export", 'has got to { "rows": 4200 }'),
        ("catalogue", "progress-turn_page", "60 turns completed"),
        ("catalogue?path=turn_page", "node-turn_page[59]", "gave 60"),
        ("cart", "messages", '1 unread Payload For Sent "tea" item'),
    ]:
        assert expected in part_of(await client.get(f"/runs/{address}"), id)

    page = await client.get("/runs/order-1043")
    assert part_of(page, "left-behind").endswith("Not taken back: charge")
    assert tones_of(page) == {
        "validate": "completed",
        "charge": "rollback_failed",
        "reserve": "undone",
        "book_courier": "failed",
        "send_receipt": "pending",
    }
    gates = part_of(await client.get("/gates"), "gates")
    assert gates.endswith("lock catalogue catalogue catalogue-2")


async def test_a_spawn_has_the_colour_of_its_run(client, runtime, ledger):
    hold = Hold(then=ValueError())
    notify = ledger.step("notify", run=hold, hooks=())

    @reactor
    def saga() -> None:
        notify.spawn()

    await saga.using(id="r").run()
    [child] = [run.id async for run in runtime.list(status="pending")]
    tones = [tones_of(await client.get("/runs/r"))["notify"]]
    advancing = asyncio.create_task(runtime.advance(child))
    await hold.reached()
    tones.append(tones_of(await client.get("/runs/r"))["notify"])
    hold.release()
    await advancing
    tones.append(tones_of(await client.get("/runs/r"))["notify"])
    assert tones == ["waiting", "running", "failed"]


async def test_an_action_that_fails_again_says_so(client, ledger):
    await shop.gifts_of(ledger, OSError("still down")).using(id="gifts").run(["ann", "bob"])
    await shop.payroll.using(id="held").run(["007"])
    for target, why, id, tried in [
        ("gifts/repair", "still down", "left-behind", "Tried 2 times"),
        ("held/recover", "no account", "outcome", "Recovery was tried 1 time"),
    ]:
        page = await client.post(f"/runs/{target}", follow_redirects=True)
        assert part_of(page, "message").startswith("It was tried, but the run needs attention")
        assert why in part_of(page, "message")
        assert tried in part_of(page, id)
        assert "It was tried" not in (await client.get(page.url)).text


async def test_a_run_whose_process_died_is_stranded(client, runtime, open_runtime, ledger):
    hold = Hold()
    saga = saga_of(*ledger.steps("a b", b=hold))
    async with open_runtime() as doomed, open_runtime(reactors=[saga]) as operator:
        tap = Tap(doomed)
        caller = asyncio.create_task(saga.using(id="r", runtime=doomed).run())
        await hold.reached()
        assert "In progress 1" in part_of(await client.get("/"), "tiles")
        await tap.kill()
        await tap.lapse()

        async def is_stranded():
            return "Stranded 1 In progress 0" in part_of(await client.get("/"), "tiles")

        await eventually(is_stranded)
        page = await client.get("/")
        assert "1 run due" in part_of(page, "findings")
        assert "default no worker serves it" in part_of(page, "queues")
        page = await client_of(create_dashboard(operator, anyone)).get("/runs/r")
        assert (part_of(page, "status"), "recover" in actions_of(page)) == ("stranded", True)
        hold.release()
        await asyncio.gather(caller, return_exceptions=True)


async def test_a_worker_that_misses_its_heartbeats_is_called_silent(
    open_runtime, store_clock, ledger
):
    async with open_runtime(lease_ttl=600) as runtime, Worker(runtime):
        client = client_of(create_dashboard(runtime))
        assert "silent" not in part_of(await client.get("/"), "workers")
        await store_clock.skip(420, runtime)
        assert part_of(await client.get("/"), "workers").endswith("default 7 min ago silent")


async def test_the_overview_opens_when_the_store_takes_no_more_connections(tmp_path):
    with RedisServer(tmp_path) as server:
        async with Runtime(server.url) as runtime:
            client = client_of(create_dashboard(runtime))
            await client.get("/api/ping")
            server.command("CONFIG", "SET", "maxclients", 1)
            assert "a new connection failed" in part_of(await client.get("/"), "findings")


async def test_the_charts_count_the_last_hour_and_day(open_runtime, store_clock, ledger):
    good = saga_of(*ledger.steps("a b"), name="good")
    poor = saga_of(ledger.step("c", undo=OSError()), ledger.step("d", run=ValueError()))

    async def totals():
        page = await client.get("/")
        legends = (part_of(page, f"chart-{name}") for name in ("hour", "day"))
        return [
            re.search(r"(\d+) started (\d+) completed (\d+) failed", t).groups() for t in legends
        ]

    async with open_runtime(lease_ttl=10**6) as runtime:
        client = client_of(create_dashboard(runtime))
        await good.run()
        await runtime.get((await good.run()).run_id).delete()
        await store_clock.skip(2 * 3600, runtime)
        await runtime.get((await poor.run()).run_id).undo()
        await (await good.start()).cancel()
        assert await totals() == [("1", "0", "1"), ("3", "2", "1")]
        await store_clock.skip(22 * 3600 + 1800, runtime)
        assert (await totals())[0] == ("0", "0", "0")
        await store_clock.skip(2 * 3600, runtime)
        assert await totals() == [("0", "0", "0")] * 2
