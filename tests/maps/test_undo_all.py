"""`undo_all` reverses a map's completed elements with one call."""

import pytest

from asyncreactor import Results, Skip, current_step, step
from tests.maps.shapes import around, pair, ran
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere
from tests.support.ledger import Hold, at, perform, times
from tests.support.sagas import launch


def bulk(ledger, action=None):
    async def undo_all(results: Results):
        assert not isinstance(results, list)
        values = [value async for value in results]
        assert len(results) == len(values)
        ledger.record(f"undo_all {values}")
        await perform(action)

    return undo_all


@at_every_depth
async def test_one_call_replaces_the_element_undos(runtime, ledger, depth):
    options = {"undo_all": bulk(ledger), "batch_size": 3}
    outcome = await depth.wrap(around(ledger, pair(ledger), then=OSError(), **options)).run()
    assert outcome.rollback_failures == ()
    assert depth.events(ledger) == [
        *["run a", *ran(0, 1, 2, 3), "run b"],
        *["compensate b", "undo_all [10, 11, 12, 13]", "undo a"],
    ]


async def test_results_come_in_index_order_whatever_finished_first(runtime, ledger):
    hold = Hold()
    e = ledger.step("e", run=at(0, hold))
    task = launch(around(ledger, e, then=OSError(), undo_all=bulk(ledger), concurrency=2))
    await ledger.saw("run e[3]")
    hold.release()
    await task
    assert ledger.events[-2] == "undo_all [10, 11, 12, 13]"


async def test_a_failed_element_still_rolls_itself_back(runtime, ledger):
    await around(ledger, pair(ledger, e2=at(2, ValueError())), undo_all=bulk(ledger)).run()
    assert ledger.events[7:] == ["compensate e2[2]", "undo e1[2]", "undo_all [10, 11]", "undo a"]


async def test_it_gets_only_the_values_of_successes(runtime, ledger):
    async def action():
        await at(1, ValueError())()
        await at(2, Skip("skipped"))()

    e = ledger.step("e", run=action)
    await around(ledger, e, then=OSError(), atomic=False, undo_all=bulk(ledger)).run()
    assert ledger.events[-2:] == ["undo_all [10, 13]", "undo a"]


async def test_it_is_not_called_when_no_element_completed(runtime, ledger):
    e = ledger.step("e", run=ValueError())
    await around(ledger, e, undo_all=bulk(ledger)).run()
    assert ledger.events == ["run a", "run e[0]", "compensate e[0]", "undo a"]


async def test_it_is_not_called_for_an_empty_map(runtime, ledger):
    await around(ledger, ledger.step("e"), [], then=OSError(), undo_all=bulk(ledger)).run()
    assert ledger.events == ["run a", "run b", "compensate b", "undo a"]


async def test_a_cut_off_element_still_rolls_itself_back(open_runtime, ledger):
    hold = Hold()
    flow = around(ledger, pair(ledger, e2=at(2, hold)), undo_all=bulk(ledger), batch_size=1)
    await cut_off(open_runtime, flow, at=hold)
    async with elsewhere(open_runtime, flow) as run:
        await run.undo()
    assert ledger.events[7:] == ["compensate e2[2]", "undo e1[2]", "undo_all [10, 11]", "undo a"]


async def test_if_it_raises_that_is_one_rollback_failure(open_runtime, ledger):
    undo_all = bulk(ledger, times(1, OSError()))
    flow = around(ledger, ledger.step("e"), then=ValueError(), undo_all=undo_all)
    async with open_runtime():
        [left] = (await launch(flow)).rollback_failures
    assert (left.path, left.kind, left.reason) == ("m", "undo_all", "raised")
    assert ledger.drain()[-2:] == ["undo_all [10, 11, 12, 13]", "undo a"]
    async with elsewhere(open_runtime, flow) as run:
        for _ in range(2):
            assert (await run.undo()).rollback_failures == ()
    assert ledger.events == ["undo_all [10, 11, 12, 13]"]


async def test_cut_off_it_is_repeated_with_the_same_key(open_runtime, ledger):
    hold, keys = Hold(), []

    async def action():
        keys.append(current_step().idempotency_key)
        await hold()

    flow = around(ledger, ledger.step("e"), then=ValueError(), undo_all=bulk(ledger, action))
    await cut_off(open_runtime, flow, at=hold)
    ledger.drain()
    async with elsewhere(open_runtime, flow) as run:
        await run.recover()
    assert ledger.events == ["undo_all [10, 11, 12, 13]", "undo a"]
    assert keys[0] == keys[1]


@pytest.mark.parametrize("falls_back", [False, True])
async def test_a_step_that_has_no_other_undo_is_reported_if_it_times_out(
    runtime, ledger, falls_back
):
    e = ledger.step("e", run=Hold(), hooks=[], timeout=0.01)
    element = e.fallback(ledger.step("other")) if falls_back else e
    outcome = await chain(lambda after: element.map([7], undo_all=bulk(ledger))).run()
    assert ledger.events == ["run e[0]"]
    assert [(f.path, f.reason) for f in outcome.rollback_failures] == [("e[0]", "outcome_unknown")]


async def test_a_step_that_has_no_other_undo_is_reported_if_it_is_cut_off(open_runtime, ledger):
    hold = Hold()
    flow = around(ledger, ledger.step("e", run=at(1, hold), hooks=[]), undo_all=bulk(ledger))
    await cut_off(open_runtime, flow, at=hold)
    async with elsewhere(open_runtime, flow) as run:
        [left] = (await run.undo()).rollback_failures
    assert (left.path, left.reason) == ("m[1]", "outcome_unknown")
    assert ledger.events[-2:] == ["undo_all [10]", "undo a"]


async def test_a_step_that_has_no_other_undo_is_reported_if_its_result_is_refused(runtime, ledger):
    @step
    async def pay(person: int) -> int:
        return "paid"

    [left] = (await around(ledger, pay, undo_all=bulk(ledger)).run()).rollback_failures
    assert (left.path, left.reason) == ("m[0]", "outcome_unknown")


async def test_added_during_a_rollback_it_gets_only_what_is_left(open_runtime, ledger):
    hold = Hold()
    e = ledger.step("e", undo=at(1, hold))
    options = {"then": ValueError(), "concurrency": 1}
    await cut_off(open_runtime, around(ledger, e, **options), at=hold)
    assert ledger.drain()[-3:] == ["undo e[3]", "undo e[2]", "undo e[1]"]
    flow = around(ledger, e, undo_all=bulk(ledger), **options)
    async with elsewhere(open_runtime, flow) as run:
        assert (await run.recover()).rollback_failures == ()
    assert ledger.events == ["undo_all [10, 11]", "undo a"]
