import asyncio
from urllib.parse import quote

import pytest
from fastapi import FastAPI

from asyncreactor import Halt, Lock, Retry, Secret, Worker, reactor, sleep, step, switch
from asyncreactor.dashboard import create_dashboard
from tests.dashboard.helpers import (
    MARKUP,
    actions_of,
    anyone,
    client_of,
    link_of,
    links_of,
    saga_of,
    text_of,
)
from tests.support.ledger import Hold, at
from tests.support.waiting import reaches

ODD_IDS = ["a/b", "a", "a/undo", "/a//", ".", "..", "a/../b", "-", "%2F", "?#& +", "día 日", MARKUP]


async def listed(client, query):
    return [run["id"] for run in (await client.get(f"/api/runs?{query}")).json()["runs"]]


async def test_runs_are_counted_and_filtered(client, runtime, ledger):
    a, b, bad = ledger.steps("a b bad", bad=ValueError())
    assert "no runs" in text_of(await client.get("/"))
    await saga_of(a, b, name="good").using(id="good-1").run()
    await saga_of(a, bad, name="poor").using(id="poor-1").run()
    await saga_of(ledger.step("c", undo=OSError()), bad, name="stuck").using(id="stuck-1").run()

    overview = (await client.get("/api/overview")).json()
    assert overview["runs"]["good"] == {"completed": 1}
    assert overview["attention"] == {"stuck": 1}
    page = await client.get("/")
    assert "Completed1 Failed2" in text_of(page)
    assert "/runs/stuck-1" in links_of(page)
    assert sorted(await listed(client, "status=failed&within=1h")) == ["poor-1", "stuck-1"]
    assert await listed(client, "status=failed&status=paused&reactor=poor") == ["poor-1"]
    assert await listed(client, "attention=true&reactor=&status=") == ["stuck-1"]


async def test_following_the_pages_shows_each_run_once(client, ledger):
    saga = saga_of(*ledger.steps("a b"))
    await asyncio.gather(*(saga.using(id=f"r{n}").start() for n in range(6)))
    await saga.using(id="other").run()
    seen, address = {"next": [], "prev": []}, "/runs/?status=pending&limit=2"
    for way, pages in seen.items():
        while True:
            links = links_of(page := await client.get(address))
            pages.append([link[6:] for link in links if link.startswith("/runs/")])
            [as_json] = [link for link in links if link.startswith("/api/runs")]
            assert await listed(client, as_json.partition("?")[2]) == pages[-1]
            if not link_of(page, way):
                break
            address = link_of(page, way)
    assert [len(page) for page in seen["next"]] == [2, 2, 2]
    assert sorted(id for page in seen["next"] for id in page) == [f"r{n}" for n in range(6)]
    assert seen["prev"] == seen["next"][::-1]


async def test_bad_parameters_are_named(client, ledger):
    await saga_of(*ledger.steps("a b")).using(id="r").run()
    for target, code, complaint in [
        ("/runs?status=lost", 422, "is not a status"),
        ("/runs?limit=0", 422, "`limit`"),
        ("/runs?limit=" + "9" * 5000, 422, "`limit`"),
        ("/runs?within=ever", 422, "`within`"),
        ("/runs?cursor=x", 422, "cursor"),
        ("/runs/r?offset=-1", 422, "`offset`"),
        ("/runs/r?path=a[", 422, "no node"),
        ("/runs/r?path=a[3]", 422, "no node"),
        ("/runs/r?path=a&state=lost", 422, "`state`"),
        ("/runs/r?state=failed", 422, "`path`"),
        ("/runs/r?path=a&state=failed", 422, "no map"),
        ("/runs?label=x", 422, "`label`"),
        ("/runs?q=" + "x" * 2000, 422, "1,024"),
        ("/schedules?limit=x", 422, "`limit`"),
        ("/runs/nobody", 404, "nobody"),
    ]:
        page, reply = await client.get(target), await client.get("/api" + target)
        assert (page.status_code, reply.status_code) == (code, code), target
        assert complaint.strip("`") in text_of(page)
        assert complaint in reply.json()["message"]


async def test_every_id_has_its_own_page_and_actions(client, runtime, ledger):
    saga = saga_of(*ledger.steps("a b"))
    await asyncio.gather(*(saga.using(id=run_id).run() for run_id in ODD_IDS))
    links = [link for link in links_of(await client.get("/runs")) if link.startswith("/runs/")]
    ids = [(await client.get("/api" + link)).json()["summary"]["id"] for link in links]
    assert sorted(ids) == sorted(ODD_IDS)
    for run_id, link in zip(ids, links, strict=True):
        assert await runtime.get(run_id).status() == "completed"
        await client.post("/api" + actions_of(await client.get(link))["undo"])
        await reaches(runtime.get(run_id), "cancelled")


async def test_markup_and_escapes_stay_text(client, ledger):
    text = MARKUP + "\x1b[2J\u202e"
    saga = saga_of(*ledger.steps("a b", b=ValueError(text + "\udc80")))
    await saga.using(id=MARKUP).run(text)
    run = "/runs/" + quote(MARKUP, safe="")
    for target in ["/runs", run, f"{run}?path=b", f"{run}x", f"/runs?reactor={quote(MARKUP)}"]:
        page = await client.get(target)
        assert MARKUP in text_of(page)
        assert not any(raw in page.text for raw in ("<img src=x", "<script>", "\x1b", "\u202e"))
    assert "\\x1b[2J\\u202e" in text_of(await client.get(run))
    assert (await client.get("/api" + run)).json()["inputs"] == {"note": text}


async def test_secrets_are_masked(client):
    @step
    async def log_in(password: Secret[str]) -> Secret[str]:
        return "token-" + password[::-1]

    @step
    async def fetch(token: Secret[str], fail: bool) -> Secret[str]:
        if fail:
            raise ValueError(f"{token} has expired")
        return token

    @reactor
    def session(password: Secret[str], fail: bool) -> Secret[str]:
        return fetch(log_in(password), fail)

    for run_id, fail in [("good", False), ("bad", True)]:
        await session.using(id=run_id).run("hunter2", fail)
        for prefix in ("", "/api"):
            shown = (await client.get(f"{prefix}/runs/{run_id}")).text
            assert "password" in shown
            assert "hunter2" not in shown
            assert "2retnuh" not in shown
    assert "has expired" in shown


async def test_a_step_shows_its_arguments_attempts_and_traceback(client):
    @step
    async def quote_for(parcel: str) -> dict:
        return {"cents": 1250}

    @step(retry=Retry(attempts=3, delay=0))
    async def ship(price: dict) -> None:
        raise ConnectionError("the courier hung up")

    await saga_of(quote_for, ship).using(id="r").run("teapot" + "!" * 100_000)
    page = await client.get("/runs/r")
    assert len(page.text) < 50_000
    for expected in ('"parcel": "teapot', '"cents": 1250', "3 attempts", "raise ConnectionError("):
        assert expected in text_of(page)


async def test_a_live_map_shows_its_progress_and_gates_both_ways(client, ledger):
    forward, backward = Hold(), Hold()
    pay = ledger.step("pay", run=at(7, forward), undo=at(2, backward))

    @reactor(gates=[Lock("account:{account}")])
    def payout(account: str, people: list[int]) -> None:
        ledger.step("close", run=ValueError())(pay.map(people, concurrency=1, batch_size=4))

    caller = asyncio.create_task(payout.using(id="r").run("ada", list(range(10))))
    for hold, progress in [(forward, "7 of 10 completed"), (backward, "10 completed, 7 undone")]:
        await hold.reached()
        page = await client.get("/runs/r")
        assert progress in text_of(page)
        assert "lock account:ada held by the run" in text_of(page)
        assert 'data-every="1000"' in page.text
        hold.release()
    await caller
    assert 'data-every="1000"' not in (await client.get("/runs/r")).text


@pytest.mark.parametrize("url", ["redis"], indirect=True)
async def test_under_a_prefix_every_link_leads_somewhere(runtime, ledger):
    a, b, stop = ledger.steps("a b stop", stop=Halt("enough"))
    child = saga_of(a, b, name="child")
    notify = ledger.step("notify", hooks=())

    @reactor
    def everything(notes: list[str]) -> None:
        each = child.map(notes, atomic=False)
        chosen = switch(a(), {"a": child, "other": None}, args={"note": "chosen"})
        stop.options(after=[each, chosen, sleep(0)])(notify.spawn())

    await everything.using(id="r").start(["x", "y"])
    async with Worker(runtime):
        await runtime.get("r").result(timeout=30)
    app = FastAPI()
    app.mount("/ops/día 1", create_dashboard(runtime, anyone))
    client, root = client_of(app), quote("/ops/día 1")

    seen, queue = set(), [root + "/"]
    while queue:
        if (link := queue.pop()) not in seen and not link.startswith("#"):
            seen.add(link)
            assert link.startswith(root)
            page = await client.get(link)
            assert page.status_code == 200, link
            queue += links_of(page) if "html" in page.headers["content-type"] else []
    assert {f"{root}/runs/r?path={quote(p)}" for p in ("child[1].b", "switch.child.a")} <= seen
    assert (await client.get(root + "/api/runs/nobody")).json()["error"] == "RunNotFound"


async def test_labels_and_a_reason_are_shown_as_text(client, ledger):
    labels = {"who": "<b>ada"}
    run = await saga_of(*ledger.steps("a b")).using(id="r", labels=labels, priority=2).start("note")
    await run.cancel(reason="<script>rang")
    page = await client.get("/runs/r")
    assert "<b>ada" not in page.text
    assert "<script>rang" not in page.text
    for shown in ("who=<b>ada", "priority 2", "reason: <script>rang"):
        assert shown in text_of(page)
