"""A distributed map shares its pages among workers, and has the outcomes of an ordinary map."""

import asyncio
from collections.abc import AsyncIterator

import pytest

from asyncreactor import (
    Failure,
    Lock,
    Pending,
    Results,
    Retry,
    Success,
    current_step,
    interrupt,
    reactor,
    step,
)
from tests.support.ledger import Hold, at, perform
from tests.support.sagas import RUN_ID, chain
from tests.support.waiting import eventually, reaches
from tests.workers.helpers import (
    CHILD,
    HOUR,
    TOP,
    at_depths,
    launch,
    let_workers_look,
    outcome_of,
    start,
)
from tests.workers.sharing import ITEMS, SHARED, Meeting, by_place, indexes, mapping


async def test_the_owner_finishes_with_no_worker(client, ledger):
    assert (await launch(client, mapping(ledger.step("e")))).value == ITEMS
    failing = mapping(ledger.step("e"), ledger.step("z", run=ValueError()), name="failing")
    ledger.drain()
    assert (await launch(client, failing, id="failing")).step == "z"
    assert indexes(ledger.events, "undo") == ITEMS[::-1]


@at_depths(TOP, CHILD)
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


async def test_elements_on_helpers_read_spawned_runs_and_share_a_lock(client, fleet, ledger):
    inside = []

    @step(gates=[Lock("door")])
    async def alone(outcome) -> int:
        inside.append(outcome.value)
        await asyncio.sleep(0.002)
        assert inside == [outcome.value]
        return inside.pop()

    e, u = ledger.step("e", run=Meeting("owner", "x")), ledger.step("u", hooks=())

    @reactor
    def element(item):
        return alone(u.spawn(e(item)))

    saga = chain(chain(lambda after: element.map(ITEMS, **SHARED), name="child"))
    await fleet.worker(saga, name="owner", concurrency=1, lease_ttl=HOUR)
    await fleet.worker(saga, name="x", concurrency=1, lease_ttl=HOUR)
    assert (await outcome_of(await start(client, saga))).unwrap() == ITEMS
    assert len(ledger.events) == 24


async def test_a_handoff_in_an_element_moves_the_map_to_the_workers(client, fleet, ledger):
    e1, e2 = ledger.steps("e1 e2", e1=Meeting("caller", "x"))

    @reactor
    def element(item):
        return e2(e1.options(handoff="after")(item))

    saga = mapping(element)
    await fleet.worker(saga, name="x")
    assert isinstance(await launch(client, saga), Pending)
    assert (await outcome_of(client.get(RUN_ID))).value == ITEMS
    assert (len(ledger.by["caller"]), len(ledger.by["x"])) == (1, 23)
