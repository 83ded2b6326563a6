"""Periods: one success in each, whoever tries."""

import asyncio
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from asyncreactor import (
    DefinitionError,
    Halt,
    Halted,
    Period,
    Retry,
    RunNotFound,
    Worker,
    interrupt,
    reactor,
    step,
)
from asyncreactor.definition.gates import period_end
from tests.gates.harness import crash, crash_before_release, gated, here_and_there, queued, report
from tests.running.harness import chain, reach
from tests.support.ledger import Hold, times
from tests.support.sagas import RUN_ID, cancel, launch, let_it_run
from tests.support.waiting import eventually

ONCE = Period("k", every=timedelta(hours=1))


@pytest.mark.parametrize(
    "gate", [ONCE, Period("k", every="year", tz="Asia/Tokyo")], ids=["1h", "year"]
)
async def test_a_second_run_in_the_period_is_halted(runtime, site, ledger, gate):
    saga = chain(ledger.step("a"), gates=[gate])
    assert (await site.run(saga, id="first")).unwrap() == "a"
    outcome = await site.run(saga, id="second")
    assert (type(outcome), outcome.reason) == (Halted, "period")
    assert await runtime.get("second").status() == "halted"
    assert (await site.run(saga, id="first")).unwrap() == "a"
    assert ledger.events == ["run a"]


@here_and_there
@pytest.mark.parametrize("on", ["step", "child"])
async def test_a_step_or_child_is_skipped_with_none_and_never_undone(
    runtime, site, ledger, on, depth
):
    @step(gates=[ONCE] * (on == "step"))
    async def digest() -> int:
        ledger.record("run digest")
        return 1

    digest.undo(lambda result: ledger.record("undo digest"))

    @reactor(gates=[ONCE])
    def child() -> int:
        return digest()

    flow = depth.wrap(chain(digest if on == "step" else child))
    assert (await site.run(flow, id="first")).unwrap() == 1
    assert (await site.run(flow, id="second")).unwrap() is None
    await runtime.get("second").undo()
    assert ledger.events == ["run digest"]


@pytest.mark.parametrize("on", ["reactor", "step"])
@pytest.mark.parametrize("ending", [OSError(), Halt()], ids=["failure", "halt"])
async def test_only_a_success_marks_the_period(runtime, ledger, on, ending):
    a = ledger.step("a", run=times(1, ending), gates=[ONCE] * (on == "step"))
    saga = chain(a, gates=[ONCE] * (on == "reactor"))
    for _ in range(3):
        await saga.run()
    assert ledger.events.count("run a") == 2


async def test_a_retry_is_not_turned_away(runtime, ledger):
    a = ledger.step("a", run=times(1, OSError()), gates=[ONCE], retry=Retry(delay=0))
    assert (await chain(a).run()).unwrap() == "a"


async def test_a_duration_counts_from_the_success(runtime):
    ended = []

    async def work():
        await asyncio.sleep(0.15 * (not ended))
        ended.append(time.time())

    flow = gated(Period("k", every=0.25), action=work)
    async with asyncio.timeout(10):
        while len(ended) < 2:
            await flow.run()
    assert ended[1] - ended[0] >= 0.24


async def test_a_calendar_mark_lasts_until_the_local_new_year(runtime):
    zone = ZoneInfo("Asia/Tokyo")
    await gated(Period("k", every="year", tz=zone)).run()
    new_year = datetime(datetime.now(zone).year + 1, 1, 1, tzinfo=zone)
    assert (await report(runtime, "k")).marked_until == new_year


async def test_the_mark_outlives_the_run(open_runtime):
    async with open_runtime(retention=0.02) as runtime, Worker(runtime):
        await launch(gated(ONCE))

        async def the_run_expired():
            try:
                await runtime.get(RUN_ID).status()
            except RunNotFound:
                return True

        await eventually(the_run_expired)
    async with open_runtime():
        assert (await launch(gated(ONCE))).reason == "period"


@pytest.mark.parametrize("on", ["reactor", "step"])
async def test_of_many_contenders_one_runs(open_runtime, ledger, on):
    a = ledger.step("a", run=lambda: asyncio.sleep(0.01), gates=[ONCE] * (on == "step"))
    saga = chain(a, gates=[ONCE] * (on == "reactor"))
    async with open_runtime() as one, open_runtime() as two:
        outcomes = await asyncio.gather(*(saga.using(runtime=r).run() for r in [one, two] * 6))
    assert {outcome.status for outcome in outcomes} <= {"completed", "halted"}
    assert ledger.events == ["run a"]


async def test_of_a_maps_elements_one_runs_for_each_key(site, ledger):
    @reactor
    def saga():
        return ledger.step("e", gates=[Period("user:{value}", every=3600)]).map(list("xyxyx"))

    assert sorted(filter(None, (await site.run(saga)).unwrap())) == ["x", "y"]
    assert len(ledger.events) == 2


async def test_a_contender_runs_if_the_first_fails(runtime, site, ledger):
    hold = Hold(then=OSError())
    saga = chain(ledger.step("a", run=times(1, hold)), gates=[ONCE])
    first = site.launch(saga, id="first")
    await reach(hold, first)
    second = site.launch(saga, id="second")
    await queued(runtime, "k")
    hold.release()
    assert [(await first).status, (await second).status] == ["failed", "completed"]


async def test_a_paused_run_and_a_contender_never_both_run(runtime, ledger):
    a, c = ledger.steps("a c")

    @reactor(gates=[ONCE])
    def saga():
        return c(interrupt("ask", str, after=[a()]))

    await launch(saga)
    async with Worker(runtime):
        contender = await saga.start()
        await queued(runtime, "k")
        await let_it_run()
        assert (await runtime.get(RUN_ID).resume("ask", "yes")).unwrap() == "yes"
        assert (await contender.result(timeout=8)).reason == "period"
    assert ledger.events == ["run a", "run c"]


async def test_an_aborted_run_does_not_finish_in_a_period_that_another_has_had(runtime, ledger):
    hold = Hold()
    saga = chain(*ledger.steps("a b", a=times(1, hold)), gates=[Period("k", every=3600, wait=5)])
    task = launch(saga)
    await reach(hold, task)
    await cancel(task)
    assert (await saga.run()).unwrap() == "b"
    assert (await runtime.get(RUN_ID).recover()).status != "completed"
    assert ledger.events.count("run b") == 1


async def test_a_recovered_run_still_marks_the_period(open_runtime, ledger):
    hold = Hold()
    saga = chain(ledger.step("a", run=hold), gates=[ONCE])
    await crash(open_runtime, saga, at=hold)
    async with open_runtime(reactors=[saga]) as runtime:
        assert (await runtime.get(RUN_ID).recover()).unwrap() == "a"
        assert (await saga.run()).reason == "period"


@pytest.mark.parametrize("on", ["reactor", "step"])
async def test_a_crash_between_the_success_and_its_mark_lets_nobody_in(open_runtime, ledger, on):
    saga = chain(ledger.step("a", gates=[ONCE] * (on == "step")), gates=[ONCE] * (on == "reactor"))
    await crash_before_release(open_runtime, saga)
    async with open_runtime(reactors=[saga]) as runtime:
        contender = launch(saga, id="contender")
        await asyncio.wait([contender], timeout=0.1)
        assert (await runtime.get(RUN_ID).recover()).unwrap() == "a"
        await asyncio.wait_for(contender, 8)
    assert ledger.events == ["run a"]


async def test_a_runs_own_mark_does_not_block_its_undo(runtime, ledger):
    await launch(chain(ledger.step("a"), gates=[ONCE]))
    assert (await runtime.get(RUN_ID).undo()).status == "cancelled"
    assert ledger.in_place == []
    assert (await gated(ONCE).run()).reason == "period"


async def test_an_operator_clears_the_mark(runtime):
    flow = gated(ONCE)
    await flow.run()
    gate = await report(runtime, "k")
    assert 3500 < gate.marked_until.timestamp() - time.time() < 3601
    await runtime.reset_gate(gate.id)
    assert [(await flow.run()).status for _ in range(2)] == ["completed", "halted"]


@pytest.mark.parametrize(
    ("every", "tz", "moment", "end"),
    [
        ("minute", "UTC", "2025-03-04T10:20:59Z", "2025-03-04T10:21Z"),
        ("hour", "Asia/Kolkata", "2025-03-04T10:20Z", "2025-03-04T10:30Z"),
        ("hour", "Europe/Paris", "2025-10-26T01:30Z", "2025-10-26T02:00Z"),
        ("hour", "Australia/Lord_Howe", "2025-04-05T15:15Z", "2025-04-05T15:30Z"),
        ("hour", "Australia/Lord_Howe", "2025-10-04T15:45Z", "2025-10-04T16:00Z"),
        ("day", "UTC", "2025-03-04T00:00Z", "2025-03-05T00:00Z"),
        ("day", "Asia/Tokyo", "2025-03-04T16:00Z", "2025-03-05T15:00Z"),
        ("day", "Europe/Paris", "2025-03-29T23:30Z", "2025-03-30T22:00Z"),
        ("day", "Europe/Paris", "2025-10-25T22:30Z", "2025-10-26T23:00Z"),
        ("day", "America/Santiago", "2025-09-06T12:00Z", "2025-09-07T04:00Z"),
        ("week", "UTC", "2025-03-09T23:59Z", "2025-03-10T00:00Z"),
        ("week", "UTC", "2024-12-30T00:00Z", "2025-01-06T00:00Z"),
        ("month", "UTC", "2025-01-31T12:00Z", "2025-02-01T00:00Z"),
        ("month", "UTC", "2025-12-01T00:00Z", "2026-01-01T00:00Z"),
        ("year", "America/New_York", "2024-02-29T12:00Z", "2025-01-01T05:00Z"),
    ],
)
def test_a_calendar_period_ends_at_its_local_boundary(every, tz, moment, end):
    admitted = datetime.fromisoformat(moment).timestamp()
    mark = period_end(Period("k", every=every, tz=tz), admitted, admitted + 90)
    assert mark == datetime.fromisoformat(end).timestamp()


@pytest.mark.parametrize(
    "options", [{"every": "fortnight"}, {"every": 0}, {"every": "day", "tz": "Mars/Olympus"}]
)
def test_a_bad_period_is_caught_at_definition(options):
    with pytest.raises(DefinitionError, match=repr(list(options.values())[-1])):
        Period("k", **options)
