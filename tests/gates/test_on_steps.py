"""A step holds its gates for each attempt, and takes them again for its hooks."""

import asyncio

import pytest

from asyncreactor import (
    Busy,
    Halt,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Retry,
    RetryAfter,
    Semaphore,
    Skip,
    reactor,
    step,
)
from tests.gates.harness import Crowd, admits, crash, gated, held, here_and_there, line, queued
from tests.running.harness import chain, reach
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, cancel, launch, let_it_run
from tests.support.waiting import eventually, reaches

LOCK = Lock("k", wait=0)


@here_and_there
async def test_a_step_that_is_shut_out_never_began(runtime, site, ledger, depth):
    a, b = ledger.step("a"), ledger.step("b", gates=[LOCK], retry=Retry(delay=3600))
    async with held(runtime, LOCK):
        outcome = await site.run(depth.wrap(chain(a, b)))
    assert (outcome.step, outcome.path) == (depth.top_node("b"), f"{depth.prefix}b")
    assert "Busy" in repr(outcome.error)
    assert depth.events(ledger) == ["run a", "undo a"]


@here_and_there
@pytest.mark.parametrize("gate", [LOCK, Semaphore("k", 1, wait=0)], ids=["lock", "semaphore"])
async def test_it_is_held_in_the_body_and_hooks_and_not_between(runtime, site, ledger, gate, depth):
    seen = []

    async def look():
        seen.append(await admits(runtime, gate))

    async def passes_through():
        await eventually(lambda: admits(runtime, gate), timeout=15)

    a = ledger.step("a", run=look, undo=look, gates=[gate])
    b = ledger.step("b", run=passes_through, undo=passes_through)
    c = ledger.step("c", run=OSError(), compensate=look, gates=[gate])
    outcome = await site.run(depth.wrap(chain(a, b, c)))
    assert (outcome.path, outcome.rollback_failures) == (f"{depth.prefix}c", ())
    assert seen == [False] * 3
    await passes_through()


@pytest.mark.parametrize(
    "action",
    [None, OSError(), Skip(), Halt(), lambda: asyncio.Event().wait()],
    ids=["success", "failure", "skip", "halt", "timeout"],
)
async def test_it_is_released_however_the_attempt_ends(runtime, ledger, action):
    await chain(ledger.step("a", run=action, gates=[LOCK], timeout=0.05)).run()
    assert await runtime.gates() == ()


@pytest.mark.parametrize("error", [OSError(), RetryAfter(3600)], ids=["retry", "retry-after"])
async def test_it_is_free_between_attempts(runtime, ledger, error):
    slow = Retry(delay=3600, max_delay=3600)
    task = launch(chain(ledger.step("a", run=error, gates=[LOCK], retry=slow)))
    await ledger.saw("run a")
    await eventually(lambda: admits(runtime, LOCK), timeout=15)
    await cancel(task)


async def test_a_retry_goes_to_the_back_of_the_line(runtime, ledger):
    hold, rival = Hold(then=OSError()), Hold()
    a = ledger.step("a", run=hold, gates=[Lock("k")], retry=Retry(attempts=2, delay=0))
    task = launch(chain(a))
    await reach(hold, task)
    other = launch(chain(ledger.step("x", run=rival), name="x", gates=[Lock("k")]), id="other")
    await queued(runtime, "k")
    hold.release()
    await reach(rival, other)
    await queued(runtime, "k")
    rival.release()
    await asyncio.gather(task, other)
    assert ledger.events == ["run a", "run x", "run a", "compensate a"]


async def test_a_step_shut_out_of_its_second_attempt_is_compensated(runtime, ledger):
    hold, rival = Hold(then=OSError()), Hold()
    a = ledger.step("a", run=hold, gates=[LOCK], retry=Retry(delay=0))
    task = launch(chain(a))
    await reach(hold, task)
    other = launch(gated(Lock("k"), action=rival), id="other")
    await queued(runtime, "k")
    hold.release()
    await reach(rival, other)
    await reaches(runtime.get(RUN_ID), "rolling_back")
    rival.release()
    assert isinstance((await task).error, Busy)
    assert ledger.events == ["run a", "compensate a"]
    await other


async def test_time_in_the_line_is_not_part_of_the_steps_timeout(runtime, ledger):
    async with held(runtime, LOCK):
        task = launch(chain(ledger.step("a", gates=[Lock("k")], timeout=0.1)))
        await queued(runtime, "k")
        await asyncio.sleep(0.15)
    assert (await task).unwrap() == "a"


@here_and_there
async def test_an_undo_waits_for_the_gate_beyond_the_steps_own_wait(runtime, site, ledger, depth):
    hold = Hold(then=OSError())
    flow = chain(ledger.step("a", gates=[LOCK]), ledger.step("b", run=hold))
    task = site.launch(depth.wrap(flow))
    await reach(hold, task)
    async with held(runtime, Lock("k")):
        hold.release()
        await queued(runtime, "k")
        assert depth.events(ledger) == ["run a", "run b", "compensate b"]
    assert (await task).rollback_failures == ()
    assert depth.events(ledger) == ["undo a"]


@here_and_there
@pytest.mark.parametrize(
    "gate",
    [Lock("k", rollback_wait=0.05), Semaphore("k", 1, rollback_wait=0.05)],
    ids=["lock", "semaphore"],
)
async def test_past_rollback_wait_the_undo_is_a_rollback_failure(
    runtime, site, ledger, gate, depth
):
    hold = Hold(then=OSError("boom"))
    steps = ledger.step("a"), ledger.step("b", gates=[gate]), ledger.step("c", run=hold)
    task = site.launch(depth.wrap(chain(*steps)))
    await reach(hold, task)
    async with held(runtime, gate):
        hold.release()
        outcome = await task
        assert await line(runtime, "k") == (1, 0)
    [left] = outcome.rollback_failures
    assert (left.path, left.kind, left.reason) == (f"{depth.prefix}b", "undo", "gate_busy")
    assert "boom" in str(outcome.error)
    assert depth.events(ledger)[3:] == ["compensate c", "undo a"]
    assert (await runtime.get(RUN_ID).undo()).rollback_failures == ()
    assert depth.events(ledger) == ["undo b"]


async def test_a_compensate_is_subject_to_rollback_wait_too(runtime, ledger):
    hold, gate = Hold(), Lock("k", rollback_wait=0)
    task = launch(chain(ledger.step("a", run=hold, gates=[gate])))
    await reach(hold, task)
    await cancel(task)
    async with held(runtime, gate):
        [left] = (await runtime.get(RUN_ID).undo()).rollback_failures
    assert (left.kind, left.reason, type(left.error)) == ("compensate", "gate_busy", Busy)


@pytest.mark.parametrize(
    "gate", [RateLimit("k", per_hour=1), Period("k", every=3600)], ids=["rate", "period"]
)
async def test_a_spent_gate_does_not_delay_an_undo(runtime, ledger, gate):
    saga = chain(ledger.step("a", gates=[gate]), ledger.step("b", run=OSError()))
    assert (await asyncio.wait_for(saga.run(), 10)).rollback_failures == ()
    assert ledger.in_place == []


async def test_an_ordered_lock_does_not_delay_an_undo(runtime, ledger):
    hold = Hold(then=OSError())
    task = launch(chain(ledger.step("a", gates=[OrderedLock("k")]), ledger.step("b", run=hold)))
    await reach(hold, task)
    async with held(runtime, OrderedLock("k")):
        hold.release()
        assert (await asyncio.wait_for(task, 10)).rollback_failures == ()
    assert ledger.in_place == []


@pytest.mark.parametrize("ending", [OSError(), Halt()], ids=["failure", "halt"])
async def test_a_waiting_step_leaves_the_line_when_a_sibling_ends_the_run(
    runtime, site, ledger, ending
):
    hold = Hold(then=ending)

    @reactor
    def saga():
        return ledger.step("a", gates=[Lock("k")])(), ledger.step("b", run=hold)()

    async with held(runtime, LOCK):
        task = site.launch(saga)
        await queued(runtime, "k")
        hold.release()
        assert (await asyncio.wait_for(task, 10)).path == "b"
        assert await line(runtime, "k") == (1, 0)
    assert not {"run a", "compensate a"} & set(ledger.events)


@pytest.mark.parametrize("move", ["undo", "cancel"])
async def test_an_operator_takes_a_waiting_step_out_of_the_line(runtime, site, ledger, move):
    async with held(runtime, LOCK):
        task = site.launch(chain(ledger.step("a"), ledger.step("b", gates=[Lock("k")])))
        await queued(runtime, "k")
        await asyncio.wait_for(getattr(runtime.get(RUN_ID), move)(), 10)
        assert (await task).status == "cancelled"
        assert await line(runtime, "k") == (1, 0)
    assert ledger.events == ["run a", *["undo a"] * (move == "undo")]


@pytest.mark.parametrize("distribute", [False, True])
async def test_a_maps_elements_and_their_undos_keep_to_the_limit(site, ledger, distribute):
    crowd = Crowd()
    each = ledger.step("e", run=crowd, undo=crowd, gates=[Semaphore("k", 2)])

    @reactor
    def saga():
        done = each.map(range(10), concurrency=10, batch_size=3, distribute=distribute)
        return ledger.step("z", run=OSError())(done)

    assert (await site.run(saga)).path == "z"
    assert (crowd.visits, crowd.peak <= 2, ledger.in_place) == (20, True, [])


async def test_a_streaming_step_holds_its_gate_to_the_last_item(runtime, ledger):
    @step(gates=[LOCK])
    async def rows():
        for _ in range(3):
            await let_it_run()
            yield await admits(runtime, LOCK)

    @reactor
    def saga():
        return ledger.step("e").map(rows())

    assert (await saga.run()).unwrap() == [False] * 3
    assert await admits(runtime, LOCK)


@pytest.mark.parametrize("gate", [LOCK, Semaphore("k", 1, wait=0), Period("k", every=60, wait=0)])
async def test_a_cut_off_step_that_cannot_get_its_gate_again_is_reported(
    open_runtime, ledger, gate
):
    hold = Hold()
    saga = chain(ledger.step("a", run=hold, hooks=["undo"], gates=[gate]))
    await crash(open_runtime, saga, at=hold)
    async with open_runtime(reactors=[saga]) as runtime, held(runtime, gate):
        outcome = await runtime.get(RUN_ID).recover()
    assert isinstance(outcome.error, Busy)
    left = [(each.path, each.reason) for each in outcome.rollback_failures]
    assert (ledger.in_place, left) == (["a"], [("a", "outcome_unknown")])
