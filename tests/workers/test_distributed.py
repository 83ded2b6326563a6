"""A distributed map shares its pages among workers, and has the outcomes of an ordinary map."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator

import pytest

from asyncreactor import (
    Aborted,
    Failure,
    Halt,
    Results,
    Retry,
    Success,
    current_step,
    interrupt,
    reactor,
    step,
)
from tests.support.ledger import Hold, at, perform, times
from tests.support.waiting import eventually, reaches
from tests.workers.helpers import (
    CHILD,
    ELEMENT,
    HOUR,
    RUN_ID,
    TOP,
    at_depths,
    chain,
    launch,
    let_workers_look,
    outcome_of,
    start,
    still_waiting,
)

ITEMS = list(range(12))
SHARED = {"distribute": True, "batch_size": 3, "concurrency": 1}


def mapping(element, *then, name="saga", **options):
    def spread(after):
        return element.options(after=after).map(ITEMS, **SHARED | options)

    return chain(spread, *then, name=name)


def by_place(**actions):
    """An action that depends on which runtime performs it."""
    return lambda: perform(actions.get(current_step().state))


class Meeting:
    """An action that blocks until each of `places` has come, so that all get a share."""

    def __init__(self, *places):
        self._missing, self._complete = set(places), asyncio.Event()

    async def __call__(self):
        self._missing.discard(current_step().state)
        if not self._missing:
            self._complete.set()
        await asyncio.wait_for(self._complete.wait(), 20)


def indexes(events, verb):
    return [int(e.rpartition("[")[2][:-1]) for e in events if e.startswith(f"{verb} e[")]


async def test_the_owner_finishes_with_no_worker(client, ledger):
    assert (await launch(client, mapping(ledger.step("e")))).value == ITEMS
    failing = mapping(ledger.step("e"), ledger.step("z", run=ValueError()), name="failing")
    ledger.drain()
    assert (await launch(client, failing, id="failing")).step == "z"
    assert indexes(ledger.events, "undo") == ITEMS[::-1]


@at_depths(TOP, CHILD, ELEMENT)
async def test_workers_share_the_elements_and_their_undos(client, fleet, ledger, depth):
    places = "caller", "x", "y"
    e = ledger.step("e", run=Meeting(*places), undo=Meeting(*places))
    a, z = ledger.steps("a z", z=ValueError())

    @reactor
    def flow():
        z(e.options(after=[a()]).map(ITEMS, **SHARED))

    saga = depth.wrap(flow)
    await fleet.worker(saga, name="x")
    await fleet.worker(saga, name="y")
    failure = await launch(client, saga)

    assert (failure.path, failure.rollback_failures) == (depth.prefix + "z", ())
    for verb in ["run", "undo"]:
        assert sorted(indexes(ledger.events, verb)) == ITEMS
        assert all(indexes(ledger.by[place], verb) for place in places)
    assert depth.flat(ledger.events)[-1] == "undo a"
    assert ledger.in_place == []


async def test_concurrency_bounds_each_process(client, fleet, ledger):
    hold = Hold()
    saga = mapping(ledger.step("e", run=hold), concurrency=2, batch_size=1)
    await fleet.worker(saga, name="x")
    owner = launch(client, saga)
    await hold.reached(4)
    await let_workers_look(client)
    assert {place: len(events) for place, events in ledger.by.items()} == {"caller": 2, "x": 2}
    hold.release()
    assert (await owner).value == ITEMS


async def test_a_late_worker_helps_if_it_has_the_queue_and_the_code(client, fleet, ledger):
    hold = Hold()
    saga = mapping(ledger.step("e", run=by_place(caller=hold)))
    owner = launch(client, saga)
    await hold.reached()
    await fleet.worker(saga, name="other queue", queues=["other"])
    await fleet.worker(name="other code")
    await let_workers_look(client)
    assert len(ledger.events) == 1

    await fleet.worker(saga, name="x")
    await eventually(lambda: len(ledger.by["x"]) >= 6)
    hold.release()
    assert (await owner).value == ITEMS
    assert sorted(indexes(ledger.events, "run")) == ITEMS


async def test_a_streamed_source_arguments_and_lazy_results_cross_processes(client, fleet):
    meeting = Meeting("caller", "x")

    @step
    async def numbers() -> AsyncIterator[int]:
        for number in range(250):
            yield number

    @step
    async def rate() -> int:
        return 3

    @step
    async def scale(number: int, by: int, plus: int) -> int:
        await meeting()
        return number * by + plus

    @step
    async def collect(results: Results[int]) -> list[int]:
        return [result async for result in results]

    @reactor
    def saga(plus: int):
        args = {"by": rate(), "plus": plus}
        options = {"concurrency": 5, "batch_size": 20, "lazy": True, "distribute": True}
        return collect(scale.map(numbers(), args=args, **options))

    await fleet.worker(saga, name="x")
    assert (await launch(client, saga, 1)).value == [3 * n + 1 for n in range(250)]


async def two_in_flight(client, fleet, ledger, *, there=None, **options):
    """Run a -> map until the caller and the worker `x` are each held in their first element."""
    here, away = Hold(), Hold(then=there)
    e = ledger.step("e", run=by_place(caller=here, x=away))
    saga = chain(ledger.step("a"), lambda after: e.options(after=after).map(ITEMS, **SHARED))
    owner = launch(client, saga)
    await here.reached()
    helper = await fleet.worker(saga, name="x", **options)
    await away.reached()
    return owner, helper, here, away


@pytest.mark.parametrize("ending", [ValueError("no"), Halt("enough"), SystemExit()], ids=repr)
async def test_an_ending_on_a_helper_ends_the_run(client, fleet, ledger, ending):
    here, away = Hold(), Hold(then=ending)
    saga = mapping(ledger.step("e", run=by_place(owner=here, x=away)))
    await fleet.worker(saga, name="owner")
    run = await start(client, saga)
    await here.reached()
    await fleet.worker(saga, name="x")
    await away.reached()
    path = ledger.by["x"][0].removeprefix("run ")
    away.release()
    for _ in range(3):
        await let_workers_look(client)
    here.release()

    outcome = await outcome_of(run)
    assert len(indexes(ledger.events, "run")) == 2
    if isinstance(ending, ValueError):
        assert (outcome.step, outcome.path, outcome.error.message) == ("e", path, "no")
    elif isinstance(ending, Halt):
        assert (outcome.path, outcome.reason, ledger.in_place) == (path, "enough", ["e[0]"])
        await run.undo()
    else:
        assert isinstance(outcome, Aborted)
        assert path in outcome.interrupted
        await run.undo()
    assert ledger.in_place == []


@pytest.mark.parametrize("cause", ["failure", "undo", "cancel", "halt"])
async def test_a_helper_records_its_result_but_starts_no_more(client, fleet, ledger, cause):
    here = Hold(then={"failure": ValueError(), "halt": Halt()}.get(cause))
    away = Hold()
    e = ledger.step("e", run=by_place(caller=here, x=away))
    saga = chain(ledger.step("a"), lambda after: e.options(after=after).map(ITEMS, **SHARED))
    owner, run = launch(client, saga), client.get(RUN_ID)
    await here.reached()
    await fleet.worker(saga, name="x")
    await away.reached()
    theirs = ledger.by["x"][0].removeprefix("run ")
    request = asyncio.create_task(getattr(run, cause, run.status)())
    await let_workers_look(client)
    await let_workers_look(client)
    here.release()

    assert await still_waiting(owner)
    await let_workers_look(client)
    assert not [event for event in ledger.events if event.startswith("undo")]
    away.release()
    await asyncio.gather(owner, request)

    assert len(indexes(ledger.events, "run")) == 2
    if cause in ("cancel", "halt"):
        assert theirs in ledger.in_place
        await run.undo()
    assert f"undo {theirs}" in ledger.events
    assert ledger.in_place == []


async def test_undo_after_an_abort_waits_for_the_helpers(client, fleet, ledger):
    owner, _, _, away = await two_in_flight(client, fleet, ledger)
    owner.cancel()
    await asyncio.wait([owner], timeout=5)
    assert owner.cancelled()
    undoing = asyncio.create_task(client.get(RUN_ID).undo())
    assert await still_waiting(undoing) or away.cancellations
    away.release()

    assert (await undoing).rollback_failures == ()
    assert len(indexes(ledger.events, "run")) == 2
    assert ledger.in_place == []


async def test_a_stopping_helper_gives_back_the_rest_of_its_page(client, fleet, ledger):
    owner, helper, here, away = await two_in_flight(
        client, fleet, ledger, grace=HOUR, lease_ttl=HOUR
    )
    helper.worker.stop()
    away.release()
    await helper.stop()
    here.release()

    assert (await asyncio.wait_for(owner, 30)).value == ITEMS
    assert len(ledger.by["x"]) == 1
    assert sorted(indexes(ledger.events, "run")) == ITEMS


async def test_a_dead_helpers_page_is_finished_by_the_others(client, fleet, ledger):
    owner, helper, here, _ = await two_in_flight(client, fleet, ledger)
    await helper.crash()
    here.release()

    assert (await owner).value == ITEMS
    repeats = Counter(indexes(ledger.events, "run")) - Counter(ITEMS)
    assert list(repeats.elements()) == indexes(ledger.by["x"], "run")


async def test_a_rollback_compensates_a_dead_helpers_element_after_its_lease(client, fleet, ledger):
    owner, helper, here, _ = await two_in_flight(client, fleet, ledger, lease_ttl=1)
    undoing = asyncio.create_task(client.get(RUN_ID).undo())
    await let_workers_look(client)
    await let_workers_look(client)
    await helper.crash(lapse=False)
    here.release()
    await asyncio.gather(owner, undoing)

    assert indexes(ledger.events, "compensate") == indexes(ledger.by["x"], "run")
    assert ledger.in_place == []


async def test_a_new_owner_does_not_repeat_what_a_live_helper_has(client, fleet, ledger):
    here, away = Hold(), Hold()
    saga = mapping(ledger.step("e", run=by_place(doomed=here, x=times(1, away))))
    doomed = await fleet.worker(saga, name="doomed")
    run = await start(client, saga)
    await here.reached()
    await fleet.worker(saga, name="x")
    await away.reached()
    await doomed.crash()
    await fleet.worker(saga, name="heir")
    await let_workers_look(client)
    away.release()

    assert (await outcome_of(run)).value == ITEMS
    assert Counter(indexes(ledger.events, "run")) - Counter(ITEMS) == {0: 1}


@pytest.mark.parametrize(("max_failures", "status"), [(4, "completed"), (3, "failed")])
async def test_failures_are_counted_over_all_processes(client, fleet, ledger, max_failures, status):
    meeting = Meeting("caller", "x")

    async def fail_first_of_page():
        await meeting()
        await perform(ValueError() if current_step().index % 3 == 0 else None)

    e = ledger.step("e", run=fail_first_of_page)
    saga = mapping(e, atomic=False, max_failures=max_failures)
    await fleet.worker(saga, name="x")
    outcome = await launch(client, saga)

    assert outcome.status == status
    if isinstance(outcome, Success):
        assert [each.index for each in outcome.value] == ITEMS
        assert [each.item for each in outcome.value if isinstance(each, Failure)] == [0, 3, 6, 9]
    assert len(ledger.in_place) == (8 if status == "completed" else 0)


async def test_undo_all_is_called_once_with_everyones_results(client, fleet, ledger):
    calls = []

    async def undo_all(results: Results) -> None:
        calls.append([result async for result in results])

    e = ledger.step("e", run=Meeting("caller", "x"))
    saga = mapping(e, ledger.step("z", run=ValueError()), undo_all=undo_all)
    await fleet.worker(saga, name="x")
    await launch(client, saga)
    assert (calls, indexes(ledger.events, "undo")) == ([ITEMS], [])


async def test_a_helpers_rollback_failures_reach_the_outcome(client, fleet, ledger):
    meeting, broken = Meeting("caller", "x"), {"x"}

    async def undo():
        await meeting()
        await perform(OSError() if current_step().state in broken else None)

    saga = mapping(ledger.step("e", undo=undo), ledger.step("z", run=ValueError()))
    await fleet.worker(saga, name="x")
    failure = await launch(client, saga)
    assert sorted(left.path for left in failure.rollback_failures) == sorted(ledger.in_place) != []

    broken.clear()
    assert (await client.get(RUN_ID).undo()).rollback_failures == ()
    assert ledger.in_place == []


async def test_elements_retry_spawn_and_pause_on_helpers(client, fleet, ledger):
    meeting = Meeting("owner", "x")

    async def fail_once():
        await meeting()
        await perform(OSError() if current_step().attempt == 1 else None)

    e = ledger.step("e", run=fail_once, retry=Retry(delay=0.01))
    u = ledger.step("u", hooks=())

    @reactor
    def element(item):
        return interrupt("ok", int, after=[u.spawn(e(item))])

    saga = mapping(element)
    await fleet.worker(saga, name="owner")
    await fleet.worker(saga, name="x")
    run = await start(client, saga)
    paused = await outcome_of(run)
    assert sorted(paused.waiting) == sorted(f"element[{n}].ok" for n in ITEMS)
    await asyncio.gather(*(run.resume(f"element[{n}].ok", -n) for n in ITEMS))

    await reaches(run, "completed")
    assert (await outcome_of(run)).value == [-n for n in ITEMS]
    await ledger.saw("run u", times=12)
    assert sorted(indexes(ledger.events, "run")) == sorted(ITEMS * 2)


@pytest.mark.parametrize("fails", [False, True], ids=["completes", "fails"])
async def test_distributed_maps_side_by_side_and_within_each_other(client, fleet, ledger, fails):
    cell = ledger.step("cell", run=Meeting("caller", "x"))
    flat = ledger.step("flat", run=at(11, ValueError()) if fails else None)

    @reactor
    def row(item):
        return cell.map([0, 1, 2], distribute=True, batch_size=1, concurrency=1)

    @reactor
    def saga():
        return row.map(range(6), **SHARED), flat.map(ITEMS, **SHARED)

    await fleet.worker(saga, name="x", concurrency=2)
    outcome = await launch(client, saga)
    assert len(ledger.events) == len(set(ledger.events))
    if fails:
        assert (outcome.path, ledger.in_place) == ("flat[11]", [])
    else:
        assert outcome.value == ([[0, 1, 2]] * 6, ITEMS)
