import asyncio
from dataclasses import dataclass
from decimal import Decimal

import pytest

from asyncreactor import Secret, interrupt, reactor, step
from asyncreactor.dashboard import actions, create_dashboard
from tests.dashboard.helpers import (
    abort_at,
    actions_of,
    anyone,
    client_of,
    saga_of,
    text_of,
)
from tests.support.ledger import Hold, times
from tests.support.waiting import reaches


@reactor
def review() -> int:
    return interrupt("score", int)


@pytest.mark.parametrize(
    ("action", "status", "events"),
    [
        ("undo", "cancelled", ["compensate b", "undo a"]),
        ("recover", "completed", ["run b"]),
        ("cancel", "cancelled", []),
    ],
)
async def test_an_aborted_run_can_be_dealt_with(client, runtime, ledger, action, status, events):
    hold = Hold()
    await abort_at(hold, runtime, saga_of(*ledger.steps("a b", b=times(1, hold))), "r")
    ledger.drain()
    assert set(actions_of(await client.get("/runs/r"))) == {"undo", "recover", "cancel"}

    reply = await client.post(f"/api/runs/r/{action}")

    assert (reply.status_code, reply.json()) == (200, {"id": "r", "status": status})
    assert ledger.events == events


async def test_a_failed_undo_is_shown_until_it_is_repeated(client, ledger):
    a = ledger.step("a", undo=times(1, OSError("the ledger is down")))
    await saga_of(a, ledger.step("b", run=ValueError())).using(id="r").run()
    page = await client.get("/runs/r")
    assert "The undo of a failed. OSError: the ledger is down" in text_of(page)

    page = await client.post(actions_of(page)["repair"], follow_redirects=True)

    assert "may still be in place" not in text_of(page)
    assert list(actions_of(page)) == ["retry", "again", "delete"]
    assert ledger.in_place == []


async def test_a_dismissed_run_needs_no_attention(client, ledger):
    a = ledger.step("a", undo=OSError())
    await saga_of(a, ledger.step("b", run=ValueError())).using(id="r").run()
    assert len((await client.get("/api/runs?attention=true")).json()["runs"]) == 1
    await client.post(actions_of(await client.get("/runs/r"))["dismiss"])
    assert (await client.get("/api/runs?attention=true")).json()["runs"] == []
    assert "in place (dismissed)" in text_of(await client.get("/runs/r"))


async def test_past_a_pivot_there_is_no_undo(client, ledger):
    a, b = ledger.steps("a b", b=ValueError())
    await saga_of(a.options(pivot=True), b).using(id="r").run()
    assert set(actions_of(await client.get("/runs/r"))) == {"recover", "cancel"}
    page = await client.post("/runs/r/undo")
    assert (page.status_code, "The action was refused" in page.text) == (409, True)


async def test_a_refused_payload_is_explained_and_kept(client, runtime):
    await review.using(id="r").run()
    target = actions_of(await client.get("/runs/r"))["resume"]
    for typed, complaint in [("{oops", "line 1 column 2"), ('"high"', "expected int")]:
        page = await client.post(target, data={"path": "score", "payload": typed})
        assert page.status_code == 422
        assert complaint in text_of(page).partition("Waiting for")[0]
        assert f"{typed} Resume with JSON" in text_of(page)

    assert (await client.post(target, data={"path": "score", "payload": "7"})).status_code == 303
    assert (await runtime.get("r").result()).unwrap() == 7


async def test_the_api_names_what_it_refuses(client):
    await review.using(id="r").run()
    good = {"path": "score", "payload": 7}
    for target, body, code, error in [
        ("r/resume", [], 422, "InvalidInput"),
        ("r/resume", good | {"path": "other"}, 422, "InvalidPayload"),
        ("r/explode", good, 404, "HTTPException"),
        ("nobody/undo", good, 404, "RunNotFound"),
        ("r/resume", good, 200, None),
        ("r/resume", good, 409, "AlreadyResumed"),
    ]:
        reply = await client.post(f"/api/runs/{target}", json=body)
        assert (reply.status_code, reply.json().get("error")) == (code, error)
    assert (await client.post("/api/runs/r/resume", json="x" * 2**21)).status_code == 413


async def test_again_starts_a_new_run_with_the_real_inputs(client, runtime):
    seen = []

    @step
    async def log_in(password: Secret[str]) -> None:
        seen.append(password)

    @reactor
    def session(password: Secret[str]) -> None:
        log_in(password)

    await session.using(id="r").run("hunter2")
    reply = (await client.post("/api/runs/r/again")).json()

    assert reply["status"] == "pending"
    assert (await runtime.advance(reply["id"])).status == "completed"
    assert seen == ["hunter2", "hunter2"]


async def test_without_the_definition_it_shows_a_run_but_cannot_undo(runtime, open_runtime, ledger):
    await saga_of(*ledger.steps("a b")).using(id="r").run()
    async with open_runtime() as stranger:
        client = client_of(create_dashboard(stranger, anyone))
        assert (await client.get("/runs/r")).status_code == 200
        reply = await client.post("/api/runs/r/undo", json={})
    assert (reply.status_code, reply.json()["error"]) == (409, "IncompatibleRun")
    assert await runtime.get("r").status() == "completed"


async def test_an_undo_outlives_a_request_that_is_cancelled(client, runtime, ledger):
    hold = Hold()
    await saga_of(ledger.step("a"), ledger.step("b", undo=hold)).using(id="r").run()
    request = asyncio.create_task(client.post("/runs/r/undo"))
    await hold.reached()
    request.cancel()  # As a server or middleware may do when the client disconnects.
    await asyncio.wait([request])
    hold.release()

    await reaches(runtime.get("r"), "cancelled")
    assert (hold.cancellations, ledger.in_place) == (0, [])


async def test_a_long_undo_is_answered_early_and_aborted_at_shutdown(
    open_runtime, ledger, monkeypatch
):
    monkeypatch.setattr(actions, "PATIENCE", 0.01)
    hold = Hold()
    async with open_runtime() as runtime:
        await saga_of(ledger.step("a"), ledger.step("b", undo=hold)).using(id="r").run()
        client = client_of(create_dashboard(runtime, anyone))
        assert (await client.post("/api/runs/r/undo", json={})).status_code == 202
        await hold.reached()
    async with open_runtime() as runtime:
        page = await client_of(create_dashboard(runtime)).get("/runs/r")
    assert "The undo of b did not finish" in text_of(page)


async def test_a_hook_that_exits_aborts_its_run_but_not_the_server(client, runtime, ledger):
    await saga_of(ledger.step("a"), ledger.step("b", undo=SystemExit(3))).using(id="r").run()
    reply = await client.post("/api/runs/r/undo")
    assert (reply.status_code, "SystemExit" in reply.text) == (409, True)
    await reaches(runtime.get("r"), "aborted")


async def test_a_payload_loses_no_digit_and_no_repeated_key(client, runtime):
    @reactor
    def saga() -> Decimal:
        return interrupt("amount", Decimal)

    async def resume(payload):
        body = f'{{"path": "amount", "payload": {payload}}}'
        headers = {"content-type": "application/json"}
        return await client.post("/api/runs/r/resume", content=body, headers=headers)

    await saga.using(id="r").run()
    repeated = await resume('1, "payload": 2')
    assert (repeated.status_code, "appears twice" in repeated.text) == (422, True)
    await resume("12345678901234567.891")
    await reaches(runtime.get("r"), "completed")
    assert (await runtime.get("r").result()).unwrap() == Decimal("12345678901234567.891")


async def test_a_key_that_the_payload_has_no_field_for_is_named(runtime, client):
    @dataclass
    class Decision:
        approved: bool = False

    saga = reactor(name="saga")(lambda: interrupt("review", Decision))
    for id in ("page", "api"):
        await saga.using(id=id).run()
    target = actions_of(await client.get("/runs/page"))["resume"]
    form = {"path": "review", "payload": '{"aproved": true}'}
    page = await client.post(target, data=form, follow_redirects=True)
    assert "no field for payload.aproved" in text_of(page)
    answer = {"path": "review", "payload": {"aproved": True}}
    reply = await client.post("/api/runs/api/resume", json=answer)
    assert reply.json()["ignored"] == ["payload.aproved"]
