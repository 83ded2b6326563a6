"""A reactor's lock, with an ordered lock inside it: a run that queues must not get between them."""

import pytest

from asyncreactor import Lock, OrderedLock, Period, Semaphore, Worker, interrupt, reactor, step
from asyncreactor.stores import ops
from tests.gates.harness import SHORT_LEASE, doomed, line, queued
from tests.running.harness import reach
from tests.support.ledger import Hold, perform, times
from tests.support.sagas import cancel, launch
from tests.support.taps import Tap
from tests.support.waiting import eventually, reaches

PATIENCE = 15

either_lock = pytest.mark.parametrize(
    "lock", [Lock("account"), Semaphore("account", 1)], ids=["lock", "semaphore"]
)


def posting(lock, posted, action):
    @step(gates=[OrderedLock("ledger")])
    async def post(who: str) -> None:
        await perform(action)
        posted.append(who)

    @reactor(gates=[lock])
    def saga(who: str) -> None:
        post(who)

    return saga


def asking(lock):
    @reactor(gates=[OrderedLock("ledger")])
    def post() -> int:
        return interrupt("ask", int)

    @reactor(gates=[lock])
    def saga() -> int:
        return post()

    return saga


async def set_aside(runtime, run):
    """Wait until a worker has put the run in a line and let go of it."""

    async def waits():
        lines = [gate.queued for gate in await runtime.gates()]
        return any(run.id in each for each in lines) and not (await run.inspect()).summary.live

    await eventually(waits, timeout=PATIENCE)


async def all_finish(runtime, *ids):
    for id in ids:
        (await runtime.get(id).result(PATIENCE)).unwrap()
    assert [await line(runtime, key) for key in ("account", "ledger")] == [(0, 0)] * 2


@either_lock
async def test_both_finish_after_a_crash(open_runtime, runtime, lock):
    hold, posted = Hold(), []
    saga = posting(lock, posted, times(1, hold))
    async with doomed(open_runtime) as (dying, die):
        task = launch(saga, "a", id="a", runtime=dying)
        await reach(hold, task)
        await saga.using(id="b", runtime=runtime).start("b")
        await runtime.advance("b")
        await queued(runtime, "account")
        await die(task)
    await runtime.advance("b")
    async with Worker(runtime, grace=0):
        await all_finish(runtime, "a", "b")
    assert posted == ["a", "b"]


async def test_both_finish_after_an_abort(runtime):
    hold, posted = Hold(), []
    saga = posting(Lock("account"), posted, times(1, hold))
    async with Worker(runtime, grace=0):
        task = launch(saga, "a", id="a")
        await reach(hold, task)
        await saga.using(id="b").start("b")
        await queued(runtime, "account")
        await cancel(task)
        await runtime.get("a").recover()
        await all_finish(runtime, "a", "b")
    assert posted == ["a", "b"]


@either_lock
async def test_both_finish_after_a_pause(runtime, lock):
    saga = asking(lock)
    async with Worker(runtime, grace=0):
        await reaches(first := await saga.using(id="a").start(), "paused")
        await set_aside(runtime, second := await saga.using(id="b").start())
        await first.resume("post.ask", 1)
        await reaches(second, "paused", timeout=PATIENCE)
        await second.resume("post.ask", 2)
        await all_finish(runtime, "a", "b")


@pytest.mark.parametrize("ending", ["cancel", "undo"])
async def test_a_paused_run_that_is_ended_frees_both(runtime, ending):
    saga = asking(Lock("account"))
    async with Worker(runtime, grace=0):
        await reaches(first := await saga.using(id="a").start(), "paused")
        await set_aside(runtime, second := await saga.using(id="b").start())
        await getattr(first, ending)()
        await reaches(second, "paused", timeout=PATIENCE)
        await second.resume("post.ask", 2)
        await all_finish(runtime, "b")


async def test_a_pause_after_the_ordered_step_frees_the_lock(runtime, ledger):
    post = ledger.step("post", gates=[OrderedLock("ledger")])

    @reactor(gates=[Lock("account")])
    def saga() -> int:
        return interrupt("ask", int, after=[post()])

    assert (await saga.run()).status == "paused"
    assert await line(runtime, "account") == (0, 0)


@pytest.mark.parametrize("count", [2, 3])
async def test_runs_that_wait_for_each_other_need_attention(open_runtime, ledger, count):
    meeting = Hold()
    meet = ledger.step("meet", run=meeting)

    def taking(outer, inner):
        work = ledger.step("work", gates=[Lock(f"k{inner}")])
        return reactor(name=f"saga{outer}", gates=[Lock(f"k{outer}")])(lambda: work(meet()))

    async with open_runtime(lease_ttl=SHORT_LEASE) as runtime, Worker(runtime, grace=0):

        async def flagged():
            return [summary async for summary in runtime.list() if summary.attention]

        runs = [await taking(n, (n + 1) % count).start() for n in range(count)]
        await meeting.reached(count)
        meeting.release()
        stuck, *_ = await eventually(flagged, timeout=PATIENCE)
        assert "for a run that waits for it" in stuck.note
        await runtime.get(stuck.id).cancel()
        for run in runs:
            await reaches(run, "cancelled" if run.id == stuck.id else "completed")
        assert await flagged() == []


async def test_an_aborted_run_keeps_the_period_around_its_place_in_line(runtime):
    hold, posted = Hold(), []
    saga = posting(Period("account", every=3600), posted, times(1, hold))
    task = launch(saga, "a", id="a")
    await reach(hold, task)
    await cancel(task)
    assert await line(runtime, "account") == (1, 0)
    rival = launch(saga, "b", id="b")
    await queued(runtime, "account")
    (await runtime.get("a").recover()).unwrap()
    assert ((await rival).reason, posted) == ("period", ["a"])


async def test_a_period_stays_held_when_a_payload_comes_as_its_run_pauses(open_runtime, runtime):
    @step(gates=[OrderedLock("ledger")])
    async def post(amount: int) -> int:
        return amount

    @reactor(gates=[Period("account", every=3600)])
    def saga() -> int:
        return post(interrupt("amount", int))

    async def send_just_before_the_release(op):
        if isinstance(op, ops.Commit) and op.release:
            tap.before = None
            await runtime.get("a").send("amount", 7)

    tap = Tap(tapped := open_runtime())
    tap.before = send_just_before_the_release
    async with tapped:
        assert (await saga.using(id="a", runtime=tapped).run()).unwrap() == 7
