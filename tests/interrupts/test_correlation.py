"""Finding a waiting run by an id that the outside world knows."""

import asyncio
import uuid

import pytest

from asyncreactor import (
    AlreadyResumed,
    RunConflict,
    RunNotFound,
    Worker,
    interrupt,
    reactor,
    transform,
)
from tests.gates.harness import gated, here_and_there
from tests.interrupts.shapes import asking
from tests.running.harness import reach
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, cancel, launch
from tests.support.waiting import eventually


def keyed(ledger):
    @reactor
    def saga(ticket):
        return interrupt("ask", str, after=[ledger.step("a")()], correlation_id=ticket)

    return saga


async def owner(runtime, ticket):
    try:
        return (await runtime.find(ticket)).id
    except RunNotFound:
        return None


@here_and_there
async def test_another_process_finds_the_run(open_runtime, site, ledger, depth):
    flow = depth.wrap(asking(ledger, correlation_id="ticket"))
    await site.run(flow)
    async with open_runtime(reactors=[flow]) as other:
        run = await other.find("ticket")
        assert (await run.resume(f"{depth.prefix}ask", "yes")).run_id == RUN_ID


async def test_an_unknown_id_is_named(runtime):
    with pytest.raises(RunNotFound, match="ticket-9"):
        await runtime.find("ticket-9")


async def test_an_id_is_indexed_as_soon_as_its_value_exists(runtime, ledger):
    before, after = Hold(), Hold()
    issue, slow = ledger.steps("issue slow", issue=before, slow=after)

    @reactor
    def saga():
        ticket = issue()
        return interrupt("ask", str, after=[slow(ticket)], correlation_id=ticket, early=True)

    task = launch(saga)
    await reach(before, task)
    assert await owner(runtime, "issue") is None
    before.release()
    await reach(after, task)
    assert await eventually(lambda: owner(runtime, "issue")) == RUN_ID
    await (await runtime.find("issue")).resume("ask", "quick")
    after.release()
    assert (await task).unwrap() == "quick"


@pytest.mark.parametrize("concurrency", [None, 1])
async def test_a_step_that_announces_a_known_id_can_be_answered_at_once(
    runtime, ledger, concurrency
):
    async def call_back():
        await (await runtime.find("ticket")).resume("ask", "quick")

    @reactor(concurrency=concurrency)
    def saga(ticket: str):
        sent = ledger.step("announce", run=call_back)(ticket)
        return interrupt("ask", str, after=[sent], correlation_id=ticket, early=True)

    assert (await launch(saga, "ticket")).unwrap() == "quick"


@pytest.mark.parametrize("state", ["paused", "aborted"])
async def test_an_id_in_use_fails_the_later_run_and_spares_the_first(runtime, site, ledger, state):
    hold = Hold()
    first = launch(asking(ledger, beside=hold, correlation_id="ticket"), id="first")
    await reach(hold, first)
    await eventually(lambda: owner(runtime, "ticket"))
    if state == "aborted":
        await cancel(first)
    hold.release()
    await asyncio.wait([first])
    in_place = ledger.in_place

    @reactor
    def later():
        return interrupt("ask", str, correlation_id=ledger.step("b")("ticket"))

    outcome = await site.run(later)
    assert (outcome.step, outcome.path) == ("ask", "ask")
    assert "RunConflict" in repr(outcome.error)
    assert "ticket" in str(outcome.error)
    assert ledger.in_place == in_place
    assert await owner(runtime, "ticket") == "first"
    assert await runtime.get("first").status() == state


@pytest.mark.parametrize("used_before", [False, True])
async def test_of_runs_that_claim_one_id_together_one_gets_it(open_runtime, ledger, used_before):
    saga = keyed(ledger)
    async with open_runtime() as one, open_runtime() as two:
        if used_before:
            await launch(saga, "ticket", runtime=one)
            await one.get(RUN_ID).cancel()
        outcomes = await asyncio.gather(
            *(launch(saga, "ticket", runtime=(one, two)[n % 2], id=f"r{n}") for n in range(10))
        )
        [winner] = [outcome for outcome in outcomes if outcome.status == "paused"]
        assert await owner(one, "ticket") == winner.run_id
    assert all(isinstance(o.error, RunConflict) for o in outcomes if o is not winner)


async def test_an_ended_run_is_still_found_until_another_takes_the_id(runtime, ledger):
    saga = keyed(ledger)
    await launch(saga, "ticket", id="first")
    await runtime.get("first").resume("ask", "yes")
    with pytest.raises(AlreadyResumed):
        await (await runtime.find("ticket")).resume("ask", "yes")
    assert (await launch(saga, "ticket", id="second")).status == "paused"
    await runtime.get("first").undo()
    assert await owner(runtime, "ticket") == "second"


async def test_an_id_lasts_as_long_as_its_run(open_runtime, ledger):
    saga = keyed(ledger)
    async with open_runtime(retention=0.1) as runtime:
        await launch(saga, "waits", id="waits")
        await launch(saga, "ends", id="ends")
        await runtime.get("ends").resume("ask", "yes")

        async def the_ended_run_is_forgotten():
            return await owner(runtime, "ends") is None

        await eventually(the_ended_run_is_forgotten)
        assert await owner(runtime, "waits") == "waits"
        await launch(saga, "another", id="ends")
        assert await owner(runtime, "ends") is None


async def test_an_id_stays_with_a_run_that_is_kept_for_its_rollback_failures(open_runtime, ledger):
    @reactor
    def saga():
        stuck = ledger.step("a", undo=OSError("stuck"))()
        return interrupt("ask", str, after=[stuck], correlation_id="ticket")

    async with open_runtime(retention=0.05) as runtime, Worker(runtime):
        await launch(saga)
        assert (await runtime.get(RUN_ID).undo()).rollback_failures
        await asyncio.sleep(0.15)
        assert await owner(runtime, "ticket") == RUN_ID


async def test_elements_and_successive_interrupts_each_have_ids(runtime):
    @reactor
    def each(ticket: str):
        first = interrupt("first", str, correlation_id=ticket)
        return interrupt("second", str, after=[first], correlation_id=ticket)

    @reactor
    def saga():
        return each.map(["t0", "t1", "t2"], concurrency=1)

    assert (await launch(saga)).status == "paused"
    assert [await owner(runtime, f"t{n}") for n in range(4)] == [RUN_ID] * 3 + [None]


async def test_ids_are_plain_text_and_never_collide(runtime, ledger):
    tickets = [
        "a",
        "A",
        "a ",
        "{a}",
        "a:b",
        "a}:{b",
        "*",
        "a\nb",
        "a\0b",
        "é",
        "e\u0301",
        "x" * 250,
    ]
    saga = keyed(ledger)
    await launch(gated(), id="a")
    for n, ticket in enumerate(tickets):
        assert (await launch(saga, ticket, id=f"r{n}")).status == "paused"
    assert [await owner(runtime, t) for t in tickets] == [f"r{n}" for n in range(len(tickets))]


@pytest.mark.parametrize("ticket", [17, uuid.UUID(int=17)], ids=["int", "uuid"])
async def test_a_number_or_uuid_is_found_by_its_text_too(runtime, ledger, ticket):
    await launch(keyed(ledger), ticket)
    assert await owner(runtime, ticket) == await owner(runtime, str(ticket)) == RUN_ID


@pytest.mark.parametrize("compute", [lambda _: 1 / 0, lambda _: None], ids=["raises", "none"])
async def test_an_id_that_cannot_be_computed_fails_the_interrupt(runtime, ledger, compute):
    @reactor
    def saga():
        return interrupt("ask", str, correlation_id=transform(compute, ledger.step("a")()))

    outcome = await launch(saga)
    assert (outcome.status, outcome.path) == ("failed", "ask")
    assert ledger.events == ["run a", "undo a"]
