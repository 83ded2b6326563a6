"""`runtime.advance` drives a run from a queue that the application already has."""

import asyncio
from functools import partial

import pytest

from asyncreactor import (
    Aborted,
    Failure,
    IncompatibleRun,
    Paused,
    Pending,
    RunNotFound,
    Success,
    interrupt,
    sleep,
)
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, chain
from tests.support.waiting import eventually
from tests.workers.helpers import HOUR, abort_at, start, summary_of


async def test_it_runs_a_started_run_to_its_end_and_is_safe_to_repeat(client, ledger):
    await start(client, chain(*ledger.steps("a b"), queue="elsewhere"))
    assert await client.advance(RUN_ID) == Success(value="b", run_id=RUN_ID)
    assert await client.advance(RUN_ID) == Success(value="b", run_id=RUN_ID)
    assert ledger.events == ["run a", "run b"]


async def test_it_rolls_a_failure_back(client, ledger):
    await start(client, chain(*ledger.steps("a b", b=ValueError())))
    assert isinstance(await client.advance(RUN_ID), Failure)
    assert ledger.events == ["run a", "run b", "compensate b", "undo a"]


async def test_it_goes_past_a_handoff(client, ledger):
    a, b = ledger.steps("a b")
    await start(client, chain(a.options(handoff="after"), b))
    assert isinstance(await client.advance(RUN_ID), Success)


async def test_it_parks_at_a_timer_and_goes_on_when_that_is_due(client, ledger):
    a, b, c = ledger.steps("a b c")
    await start(client, chain(a, partial(sleep, 0.1), b, partial(sleep, HOUR, name="long"), c))

    async def passed_the_first():
        assert isinstance(await client.advance(RUN_ID), Pending)
        return "run b" in ledger.events

    await eventually(passed_the_first)
    summary = await summary_of(client)
    assert not summary.live
    assert (summary.due - summary.created).total_seconds() == pytest.approx(HOUR, abs=60)
    assert ledger.events == ["run a", "run b"]


async def test_it_stops_at_an_interrupt(client, ledger):
    await start(client, chain(ledger.step("a"), partial(interrupt, "approval", bool)))
    assert await client.advance(RUN_ID) == Paused(waiting=("approval",), run_id=RUN_ID)


async def test_a_message_delivered_many_times_runs_each_step_once(client, open_runtime, ledger):
    hold = Hold()
    saga = chain(*ledger.steps("a b", a=hold))
    await start(client, saga)
    first = asyncio.create_task(client.advance(RUN_ID))
    await hold.reached()
    async with open_runtime(reactors=[saga]) as other, asyncio.timeout(30):
        repeats = await asyncio.gather(client.advance(RUN_ID), other.advance(RUN_ID))
    hold.release()

    assert [type(outcome) for outcome in repeats] == [Pending, Pending]
    assert isinstance(await first, Success)
    assert ledger.events == ["run a", "run b"]


async def test_it_recovers_a_crashed_run(client, fleet, ledger):
    hold = Hold()
    saga = chain(*ledger.steps("a b", b=hold))
    await start(client, saga)
    await fleet.crash_at(hold, saga)
    hold.release()
    assert isinstance(await client.advance(RUN_ID), Success)
    assert ledger.by["caller"] == ["run b"]


async def test_it_leaves_an_aborted_run_alone(client, ledger):
    hold = Hold()
    await abort_at(hold, client, chain(ledger.step("a", run=hold)))
    assert isinstance(await client.advance(RUN_ID), Aborted)
    assert ledger.events == ["run a"]


async def test_it_names_what_it_cannot_run(client, open_runtime, ledger):
    await start(client, chain(ledger.step("a")))
    async with open_runtime() as stranger:
        with pytest.raises(RunNotFound, match="no-such-run"):
            await stranger.advance("no-such-run")
        with pytest.raises(IncompatibleRun, match="saga"):
            await stranger.advance(RUN_ID)
    assert isinstance(await client.advance(RUN_ID), Success)
