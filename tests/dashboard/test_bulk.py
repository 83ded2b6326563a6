import html
import re

from asyncreactor.dashboard import parameters
from tests.dashboard.helpers import actions_of, link_of, part_of, saga_of, text_of
from tests.support.ledger import times


def chosen_on(page):
    return [html.unescape(run) for run in re.findall(r'name="run" value="([^"]*)"', page.text)]


async def test_it_acts_on_the_runs_that_were_reviewed_and_have_not_changed(client, runtime, ledger):
    saga = saga_of(*ledger.steps("a b", b=times(3, ValueError())), on_failure="hold")
    for run_id, shop in [("one", "porto"), ("two\r\n", "porto"), ("other", "faro")]:
        await saga.using(id=run_id, labels={"shop": shop}).run()
    review = await client.get("/bulk?action=undo&q=porto")
    assert text_of(review).count("Compensates b Undoes a") == 2
    await runtime.get("one").recover()
    await saga.using(id="later", labels={"shop": "porto"}).start()

    form = {"run": chosen_on(review), "reason": "a recall"}
    page = await client.post(actions_of(review)["undo"], data=form, follow_redirects=True)

    assert part_of(page, "message").startswith("Undo: 1 done, 1 had changed one: ")
    assert {run.id: run.status async for run in runtime.list()} == {
        "one": "completed",
        "two\r\n": "cancelled",
        "other": "aborted",
        "later": "pending",
    }
    assert (await runtime.get("two\r\n").inspect()).reason == "a recall"


async def test_completed_runs_are_undone_only_if_the_filter_names_them(client, ledger, monkeypatch):
    monkeypatch.setattr(parameters, "MOST_IN_BULK", 2)
    saga = saga_of(*ledger.steps("a b"))
    for _ in range(3):
        await saga.run()
    assert chosen_on(await client.get("/bulk?action=undo")) == []
    newest = await client.get("/bulk?action=undo&status=completed")
    oldest = await client.get(link_of(newest, "next"))
    assert len({*chosen_on(newest), *chosen_on(oldest)}) == 3


async def test_the_api_needs_each_revision_and_answers_for_each_run(client, ledger):
    saga = saga_of(*ledger.steps("a b"))
    await saga.using(id="ended").run()
    await saga.using(id="waiting").start()
    await saga.using(id="stale").start()
    runs = {run["id"]: run for run in (await client.get("/api/runs")).json()["runs"]}
    for wrong in (None, [], ["waiting"], [{"id": "waiting"}], [runs["waiting"]] * 101):
        assert (await client.post("/api/bulk/cancel", json={"runs": wrong})).status_code == 422
    assert (await client.post("/api/bulk/again", json={})).status_code == 404
    runs["stale"]["revision"] = "0"

    reply = await client.post("/api/bulk/cancel", json={"runs": list(runs.values())})

    results = {each["id"]: each["result"] for each in reply.json()["results"]}
    assert results == {"ended": "refused", "waiting": "done", "stale": "changed"}
