"""An action applies only to the run as it was seen, and the store decides that."""

import asyncio
import re

import pytest

from asyncreactor import RunChanged, interrupt, reactor
from asyncreactor.stores import finding, ops
from tests.dashboard.helpers import part_of, revision_of, saga_of
from tests.support.ledger import Hold
from tests.support.taps import Tap
from tests.support.waiting import eventually

WRITES = ops.Take | ops.Post | ops.Commit | finding.Erase


@reactor
def approvals() -> None:
    interrupt("finance", bool)
    interrupt("legal", bool, max_attempts=1)


def held(ledger):
    return saga_of(*ledger.steps("a b", b=ValueError()), on_failure="hold")


def stuck(ledger):
    return saga_of(ledger.step("a", undo=OSError()), ledger.step("b", run=ValueError()))


def failed(ledger):
    return saga_of(*ledger.steps("a b", b=ValueError()))


def paused(ledger):
    return approvals


async def retry(runtime):
    await runtime.get("r").retry()
    await runtime.advance("r")


#: Each leaves the run in the status that it had.
CHANGES = {
    held: lambda runtime: runtime.get("r").recover(),
    stuck: lambda runtime: runtime.get("r").repair(),
    failed: retry,
    paused: lambda runtime: runtime.get("r").resume("finance", True),
}
CASES = [
    ("undo", held, {}),
    ("recover", held, {}),
    ("cancel", held, {}),
    ("repair", stuck, {}),
    ("dismiss", stuck, {}),
    ("retry", failed, {}),
    ("delete", failed, {}),
    ("resume", paused, {"path": "legal", "payload": True}),
    ("resume", paused, {"path": "legal", "payload": "a wrong one spends no attempt"}),
    ("send", paused, {"name": "legal", "payload": True}),
]


@pytest.mark.parametrize(("action", "state", "body"), CASES)
async def test_a_change_just_before_the_write_refuses_it(
    client, runtime, open_runtime, ledger, action, state, body
):
    saga, left = state(ledger), []
    status = (await saga.using(id="r").run()).status
    revision = await revision_of(client, "r")

    async with open_runtime(reactors=[saga]) as colleague:

        async def get_in_first(op):
            if isinstance(op, WRITES) and not left:
                await CHANGES[state](colleague)
                left.extend([(await colleague.get("r").inspect()).summary, ledger.drain()])

        Tap(runtime).before = get_in_first
        reply = await client.post(f"/api/runs/r/{action}", json=body | {"revision": revision})

    assert (reply.status_code, reply.json()["error"]) == (409, "RunChanged")
    report = await runtime.get("r").inspect()
    assert (report.summary, report.summary.status) == (left[0], status)
    assert (ledger.events, report.unapplied) == ([], ())

    fresh = await client.post(f"/api/runs/r/{action}?revision={left[0].revision}", json=body)
    assert fresh.status_code == (422 if isinstance(body.get("payload"), str) else 200)


@pytest.mark.parametrize("state", CHANGES)
async def test_every_form_has_the_revision(client, ledger, state):
    await state(ledger).using(id="r").run()
    forms = re.findall(
        r'<form[^>]*method="post".*?</form>', (await client.get("/runs/r")).text, re.S
    )
    field = f'name="revision" value="{await revision_of(client, "r")}"'
    assert {field in form for form in forms} == {True}


@pytest.mark.parametrize("action", ["undo", "cancel"])
async def test_a_live_run_has_changed_once_a_step_has_completed(runtime, ledger, action):
    first, second = Hold(), Hold()
    saga = saga_of(*ledger.steps("charge ship", charge=first, ship=second))
    caller, run = asyncio.create_task(saga.using(id="r").run()), runtime.get("r")
    await first.reached()
    seen = (await run.inspect()).summary.revision
    first.release()
    await second.reached()

    with pytest.raises(RunChanged):
        await getattr(run, action)(revision=seen)

    async def was_heard():
        return any(entry.event == "requested" for entry in (await run.inspect()).timeline)

    await run.cancel(revision=(await run.inspect()).summary.revision)
    await eventually(was_heard)
    second.release()
    assert ((await caller).status, ledger.in_place) == ("cancelled", ["charge", "ship"])


async def test_two_who_run_it_again_get_one_run_that_names_its_original(client, runtime, ledger):
    await failed(ledger).using(id="r").run()
    body = {"revision": await revision_of(client, "r")}

    replies = await asyncio.gather(*(client.post("/api/runs/r/again", json=body) for _ in "ab"))

    made, refused = sorted(replies, key=lambda reply: reply.status_code)
    copy = made.json()["id"]
    assert (refused.status_code, copy in refused.json()["message"]) == (409, True)
    assert [run.id async for run in runtime.list()] == [copy, "r"]
    assert "run again from r " in part_of(await client.get(f"/runs/{copy}"), "heading")

    await retry(runtime)
    assert "has changed" in (await client.post("/api/runs/r/again", json=body)).text
