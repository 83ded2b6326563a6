"""Draining, skipping time and holding gates. None of these waits in real time."""

import asyncio
from datetime import timedelta

import pytest

from asyncreactor import (
    Busy,
    InterruptExpired,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Retry,
    RetryAfter,
    Semaphore,
    interrupt,
    reactor,
    sleep,
    step,
)

DAY = timedelta(days=1)


@pytest.fixture
def sandbox(reactor_sandbox):
    return reactor_sandbox


@step
async def a(value=None):
    return value


b = a.options(name="b")


@reactor(queue="slow")
def reminders():
    first = a.options(after=[sleep(DAY)])()
    b.options(after=[sleep(DAY, name="again", after=[first])])()


async def test_drain_runs_started_handed_off_and_spawned_runs_of_every_queue(sandbox):
    @reactor(queue="video")
    def child() -> int:
        return a(7)

    @reactor(queue="mail")
    def parent():
        return b(child.options(handoff="before").spawn()).value

    handed, started = sandbox.get((await parent.run()).run_id), await parent.start()
    assert sandbox.ran == []
    await sandbox.drain()
    assert [(await run.result(timeout=0)).unwrap() for run in (handed, started)] == [7, 7]


async def test_drain_does_not_move_time(sandbox):
    run = await reminders.start()
    await sandbox.drain()
    assert (await run.status(), sandbox.ran) == ("running", [])


async def test_skip_fires_what_falls_due_and_no_more(sandbox):
    before, run = sandbox.now(), await reminders.start()
    await sandbox.skip(DAY - timedelta(minutes=5))
    assert sandbox.ran == []
    await sandbox.skip(300)
    assert sandbox.ran == ["a"]
    await sandbox.skip(DAY)
    assert await run.status() == "completed"
    assert abs(sandbox.now() - before - 2 * DAY) < timedelta(minutes=1)


async def test_one_skip_passes_through_timers_in_turn_and_expires_nothing(sandbox):
    run = await reminders.start()
    await sandbox.skip(2 * DAY)
    assert await run.status() == "completed"
    await sandbox.skip(365 * DAY)
    assert await run.status() == "completed"


@pytest.mark.parametrize("seconds", [0.03, 60])
async def test_skipping_exactly_a_callers_delay_is_enough(sandbox, seconds):
    @reactor
    def saga():
        sleep(seconds)

    for _ in range(5):
        task = asyncio.create_task(saga.run())
        await sandbox.skip(seconds)
        assert task.result().status == "completed"


async def test_a_waiting_caller_keeps_its_run_and_its_gate_across_a_skip(sandbox):
    @reactor(gates=[Lock("k", wait=10 * DAY)])
    def saga(n: int):
        return a.options(after=[sleep(DAY)])(n)

    first, second = (asyncio.create_task(saga.run(n)) for n in (1, 2))
    await sandbox.skip(DAY)
    assert (first.result().unwrap(), second.done()) == (1, False)
    await sandbox.skip(DAY)
    assert second.result().unwrap() == 2


async def test_skip_expires_an_interrupt_and_ends_a_period(sandbox):
    @reactor(gates=[Period("daily", every="day")])
    def digest():
        a()

    @reactor
    def approval():
        interrupt("ok", bool, timeout=DAY)

    run = sandbox.get((await approval.run()).run_id)
    await digest.run()
    await sandbox.skip(DAY)
    assert (await run.result()).path == "ok"
    with pytest.raises(InterruptExpired):
        await run.resume("ok", True)
    assert [(await digest.run()).status for _ in range(2)] == ["completed", "halted"]


async def test_fast_forward_skips_as_far_as_its_awaitable_needs(sandbox):
    slow = Retry(attempts=3, delay=DAY, max_delay=DAY, jitter=0)

    @reactor
    def saga():
        return a.options(retry=slow, wait=2 * DAY)(b.spawn(5)).value

    sandbox.fail("a", OSError(), times=2)
    sandbox.fail("b", RetryAfter(DAY), times=1)
    before, later = sandbox.now(), await reminders.using(delay=10 * DAY).start()
    assert (await sandbox.fast_forward(saga.run())).unwrap() == 5
    assert round((sandbox.now() - before) / DAY) == 3
    assert await later.status() == "pending"
    assert (await sandbox.fast_forward(later.result())).status == "completed"


async def test_time_stands_still_while_a_step_works(sandbox):
    @step
    async def slow():
        await asyncio.sleep(0.05)

    @reactor
    def saga():
        slow()
        interrupt("ok", bool, timeout=DAY)

    assert (await sandbox.fast_forward(saga.run())).status == "paused"


async def test_fast_forward_can_be_cancelled(sandbox):
    @reactor
    def saga():
        a()

    sandbox.replace("a", asyncio.Event().wait)
    await saga.start()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.1):
            await sandbox.fast_forward(asyncio.Event().wait())


async def test_a_rate_limit_is_skipped_through(sandbox):
    @step(gates=[RateLimit("api", per_hour=2)])
    async def call(n: int) -> None:
        pass

    @reactor
    def saga():
        call.map(range(5))

    await saga.start()
    counts = []
    for _ in range(3):
        await sandbox.skip(timedelta(minutes=50))
        counts.append(len(sandbox.ran))
    assert counts == [2, 4, 5]


@pytest.mark.parametrize("make", [Lock, OrderedLock, lambda key: Semaphore(key, 3)])
async def test_a_held_gate_keeps_runs_waiting_until_the_block_ends(sandbox, make):
    @step(gates=[make("account:{n}")])
    async def pay(n: int) -> None:
        pass

    @reactor
    def saga(n: int):
        pay(n)

    async with sandbox.hold(make("account:1")):
        held, free = await saga.start(1), await saga.start(2)
        await sandbox.skip(DAY)
        assert (await held.status(), await free.status()) == ("running", "completed")
    await sandbox.drain()
    assert await held.status() == "completed"
    assert len([run async for run in sandbox.list()]) == len(sandbox.calls) == 2


async def test_a_caller_gives_up_at_a_held_gate(sandbox):
    @reactor(gates=[Lock("k")])
    def saga():
        a()

    async with sandbox.hold(Lock("k")):
        with pytest.raises(Busy):
            await sandbox.fast_forward(saga.run())
        with pytest.raises(Busy, match="k"):
            async with sandbox.hold(Lock("k")):
                pass
    assert (await saga.run()).status == "completed"


@pytest.mark.parametrize(
    ("gate", "complaint"),
    [(Lock("account:{n}"), "finished key"), (RateLimit("api", per_day=1), "Lock"), ("k", "Lock")],
)
async def test_what_cannot_be_held_is_refused(sandbox, gate, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        async with sandbox.hold(gate):
            pass
