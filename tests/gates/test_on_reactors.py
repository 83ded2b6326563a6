"""A reactor holds its lock or semaphore for as long as it has work in progress."""

import asyncio
import threading

import pytest

from asyncreactor import (
    Busy,
    Halt,
    IncompatibleRun,
    Lock,
    Retry,
    RunNotFound,
    Semaphore,
    Worker,
    interrupt,
    reactor,
    sleep,
    step,
)
from tests.gates.harness import (
    Crowd,
    admits,
    crash,
    gated,
    held,
    here_and_there,
    line,
    parked,
    queued,
)
from tests.running.harness import DEPTHS, at_every_depth, chain, reach
from tests.support.ledger import Hold, times
from tests.support.sagas import RUN_ID, cancel, launch, let_it_run
from tests.support.waiting import eventually, reaches

both_kinds = pytest.mark.parametrize(
    "gate", [Lock("k", wait=0), Semaphore("k", 1, wait=0)], ids=["lock", "semaphore"]
)
LOCK = Lock("k", wait=0)


@at_every_depth
@both_kinds
async def test_it_is_held_from_the_first_step_to_the_last_undo(runtime, site, ledger, gate, depth):
    open_at = []

    async def look():
        open_at.append(await admits(runtime, gate))

    a, b = ledger.step("a", run=look, undo=look), ledger.step("b", run=OSError(), compensate=look)
    assert (await site.run(depth.wrap(chain(a, b, gates=[gate])))).status == "failed"
    assert open_at == [False] * 3
    await eventually(lambda: admits(runtime, gate), timeout=15)


@pytest.mark.parametrize("ending", [None, OSError(), Halt()], ids=["success", "failure", "halt"])
async def test_it_is_free_by_the_time_run_returns(runtime, ending):
    for _ in range(3):
        await gated(LOCK, action=ending).run()
    assert await runtime.gates() == ()


async def test_a_semaphore_admits_its_limit_across_reactors(runtime):
    gate = Semaphore("k", 3, wait=0)
    async with held(runtime, gate), held(runtime, gate):
        async with held(runtime, gate):
            assert not await admits(runtime, gate)
            assert await line(runtime, "k") == (3, 0)
        assert await admits(runtime, gate)


@pytest.mark.parametrize("limit", [1, 3])
async def test_many_runs_share_one_limit_between_steps_and_reactors(site, ledger, limit):
    crowd, gate = Crowd(), Lock("k") if limit == 1 else Semaphore("k", limit)
    flows = [gated(gate, action=crowd), chain(ledger.step("a", run=crowd, gates=[gate]))] * 8
    outcomes = await asyncio.gather(*(site.run(f, id=f"r{n}") for n, f in enumerate(flows)))
    assert {outcome.status for outcome in outcomes} == {"completed"}
    assert (crowd.visits, crowd.peak <= limit) == (16, True)


@both_kinds
async def test_a_caller_that_cannot_get_in_stores_nothing(runtime, ledger, gate):
    saga = chain(ledger.step("a"), gates=[gate])
    async with held(runtime, gate):
        with pytest.raises(Busy, match="k") as refusal:
            await launch(saga)
        assert refusal.value.retry_after >= 0
        with pytest.raises(RunNotFound):
            await runtime.get(RUN_ID).status()
        assert [run.id async for run in runtime.list(reactor=saga.name)] == []
        assert await line(runtime, "k") == (1, 0)
    assert ledger.events == []
    assert (await launch(saga)).unwrap() == "a"


async def test_a_started_run_that_cannot_get_in_fails_as_busy(runtime, ledger):
    async with held(runtime, LOCK), Worker(runtime):
        outcome = await (await chain(ledger.step("a"), gates=[LOCK]).start()).result()
    assert "Busy" in repr(outcome.error)
    assert ledger.events == []


@pytest.mark.parametrize("depth", DEPTHS[1:], ids=lambda depth: depth.name)
async def test_a_child_that_cannot_get_in_fails_its_parent(runtime, ledger, depth):
    child = depth.wrap(chain(ledger.step("b"), gates=[LOCK]))
    async with held(runtime, LOCK):
        outcome = await chain(ledger.step("a"), child, name="parent").run()
    assert (type(outcome.error), outcome.path) == (Busy, f"outer.{depth.prefix}"[:-1])
    assert ledger.events == ["run a", "undo a"]


async def test_a_completed_child_lets_go_and_takes_the_lock_again_for_its_undo(runtime, ledger):
    hold = Hold(then=OSError())
    child = chain(ledger.step("a"), name="child", gates=[LOCK])
    task = launch(chain(child, ledger.step("b", run=hold)))
    await reach(hold, task)
    async with held(runtime, Lock("k")):
        hold.release()
        await queued(runtime, "k")
        assert "undo a" not in ledger.events
    assert (await task).rollback_failures == ()
    assert ledger.in_place == []


async def test_joining_a_run_comes_before_its_gates(runtime):
    hold = Hold()
    saga = gated(LOCK, action=hold)
    first = launch(saga)
    await reach(hold, first)
    joiner = launch(saga)
    await let_it_run()
    hold.release()
    assert await joiner == await first
    async with held(runtime, LOCK):
        assert (await launch(saga)).status == "completed"
    assert hold.arrivals == 1


@here_and_there
@both_kinds
async def test_it_is_free_while_the_run_is_paused(runtime, site, ledger, gate, depth):
    hold = Hold()

    @reactor(gates=[gate])
    def saga():
        return ledger.step("c", run=hold)(interrupt("ask", str))

    assert (await site.run(depth.wrap(saga))).status == "paused"
    await eventually(lambda: admits(runtime, gate), timeout=15)
    task = asyncio.create_task(runtime.get(RUN_ID).resume(f"{depth.prefix}ask", "yes"))
    await reach(hold, task)
    assert not await admits(runtime, gate)
    hold.release()
    assert (await task).unwrap() == "yes"


async def test_elements_that_pause_under_one_lock_all_reach_their_interrupts(runtime, ledger):
    crowd = Crowd()

    @reactor(gates=[Lock("k")])
    def m(item: int):
        return ledger.step("c", run=crowd)(interrupt("ask", int))

    @reactor
    def saga():
        return m.map(range(3))

    assert len((await asyncio.wait_for(launch(saga), 10)).waiting) == 3
    run = runtime.get(RUN_ID)
    await asyncio.gather(*(run.resume(f"m[{n}].ask", n + 1) for n in range(3)))
    assert ((await run.result(timeout=10)).unwrap(), crowd.peak) == ([1, 2, 3], 1)


@at_every_depth
async def test_it_is_kept_across_a_hand_off(runtime, ledger, depth):
    a, b = ledger.steps("a b")
    await launch(depth.wrap(chain(a.options(handoff="after"), b, gates=[LOCK])))
    assert not await admits(runtime, LOCK)
    async with Worker(runtime):
        assert (await runtime.get(RUN_ID).result()).unwrap() == "b"
    assert await admits(runtime, LOCK)


@at_every_depth
@pytest.mark.parametrize("wait", ["sleep", "retry"])
async def test_it_is_kept_while_the_run_is_parked(runtime, ledger, wait, depth):
    nap = reactor(name="nap")(lambda: sleep(3600))
    flaky = ledger.step("b", run=OSError(), retry=Retry(delay=3600, max_delay=3600))
    saga = chain(ledger.step("a"), nap if wait == "sleep" else flaky, gates=[LOCK])
    async with Worker(runtime):
        run = await depth.wrap(saga).start()
        await parked(run)
        assert not await admits(runtime, LOCK)
        await run.cancel()
        await reaches(run, "cancelled")
    assert await admits(runtime, LOCK)


@pytest.mark.parametrize("move", ["undo", "recover"])
async def test_an_operators_move_waits_for_the_lock_however_long(runtime, ledger, move):
    hold, inside = Hold(), Hold()
    a, b = ledger.step("a", undo=inside), ledger.step("b", run=times(1, hold))
    task = launch(chain(a, b, ledger.step("c", run=inside), gates=[LOCK]))
    await reach(hold, task)
    await cancel(task)
    ledger.drain()
    async with held(runtime, Lock("k")):
        task = asyncio.create_task(getattr(runtime.get(RUN_ID), move)())
        await queued(runtime, "k")
        assert ledger.events == []
    await reach(inside, task)
    assert not await admits(runtime, LOCK)
    inside.release()
    assert (await task).status == {"undo": "cancelled", "recover": "completed"}[move]
    assert await admits(runtime, LOCK)


async def test_undoing_a_completed_run_takes_its_lock(runtime, ledger):
    await launch(chain(ledger.step("a"), gates=[LOCK]))
    async with held(runtime, LOCK):
        undo = asyncio.create_task(runtime.get(RUN_ID).undo())
        await queued(runtime, "k")
        assert ledger.in_place == ["a"]
    assert (await undo).status == "cancelled"
    assert ledger.in_place == []


@pytest.mark.parametrize("on", ["reactor", "step"])
async def test_an_abort_keeps_the_lock_until_a_thread_has_left(runtime, on):
    entered, leave = threading.Event(), threading.Event()

    @step(gates=[LOCK] * (on == "step"))
    def blocking() -> None:
        entered.set()
        leave.wait(30)

    task = launch(chain(blocking, gates=[LOCK] * (on == "reactor")))
    await eventually(entered.is_set)
    task.cancel()
    try:
        await reaches(runtime.get(RUN_ID), "aborted")
        assert not await admits(runtime, LOCK)
    finally:
        leave.set()
    await asyncio.wait([task])
    await eventually(lambda: admits(runtime, LOCK), timeout=10)


@pytest.mark.parametrize("verb", ["recover", "undo"])
@pytest.mark.parametrize("in_child", [False, True])
async def test_a_reactor_that_has_begun_waits_if_a_new_gate_has_no_key_for_it(
    open_runtime, ledger, in_child, verb
):
    hold, tenants = Hold(), {}
    steps = ledger.steps("a b", b=hold)

    def release(*gates):
        flow = chain(*steps, name="kid", gates=gates)
        return chain(flow) if in_child else flow

    await crash(open_runtime, release(), at=hold)
    async with open_runtime(reactors=[release(Lock(lambda: tenants["ada"]))]) as runtime:
        run = runtime.get(RUN_ID)
        with pytest.raises(IncompatibleRun, match=r"`kid` has begun.*KeyError"):
            await getattr(run, verb)()
        assert (await run.inspect()).summary.attention
    async with open_runtime(reactors=[release()]) as runtime:
        await runtime.get(RUN_ID).recover()
    assert ledger.in_place == (["a", "b"] if verb == "recover" else [])


async def test_a_child_that_gets_its_gate_later_in_the_rollback_is_no_longer_listed(
    open_runtime, ledger
):
    compensating, later, gate = Hold(), Hold(OSError()), Lock("k", wait=0, rollback_wait=0)

    @reactor(gates=[gate])
    def kid(item):
        return ledger.step("b", run=OSError(), compensate=compensating)(ledger.step("a")(item))

    saga = chain(lambda after: kid.map([0], atomic=False), ledger.step("z", run=later))
    await crash(open_runtime, saga, at=compensating)
    async with open_runtime() as runtime:
        async with held(runtime, gate):
            await reach(later, task := launch(saga))
            [left] = (await runtime.get(RUN_ID).inspect()).rollback_failures
            assert (left.path, left.reason) == ("kid[0]", "gate_busy")
        later.release()
        assert ((await task).rollback_failures, ledger.in_place) == ((), [])
