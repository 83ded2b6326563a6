"""Waits that must come to an end, and holds that must not be taken on trust."""

import asyncio

import pytest

from asyncreactor import (
    DefinitionError,
    Halt,
    Lock,
    Period,
    RateLimit,
    Retry,
    Semaphore,
    Worker,
    interrupt,
    reactor,
    sleep,
)
from asyncreactor.stores import ops
from tests.gates.harness import doomed, gated, held, line, parked, queued, report
from tests.running.harness import chain
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, launch
from tests.support.waiting import eventually

PATIENCE = 20


async def test_a_contender_for_a_paused_runs_period_leaves_it_the_lock(site, runtime):
    @reactor(gates=[Lock("k"), Period("p", every=3600)])
    def saga() -> int:
        return interrupt("ask", int)

    assert (await site.run(saga, id="first")).status == "paused"
    second = site.launch(saga, id="second")
    await queued(runtime, "p")
    first = runtime.get("first")
    await first.resume("ask", 1)
    assert (await first.result(timeout=PATIENCE)).unwrap() == 1
    assert (await second).reason == "period"


async def test_a_contender_that_inherits_the_period_parks_at_the_lock(runtime, ledger):
    a = ledger.step("a")

    @reactor(gates=[Lock("k"), Period("p", every=3600)])
    def saga(ask: bool) -> None:
        interrupt("ask", int, after=[a()])

    async with Worker(runtime, grace=0):
        first = runtime.get((await saga.run(True)).run_id)
        second = await saga.start(False)
        await queued(runtime, "p")

        async def lock_is_free():
            return await line(runtime, "k") == (0, 0)

        await eventually(lock_is_free, timeout=PATIENCE)
        async with held(runtime, Lock("k")):
            await first.cancel()
            await queued(runtime, "k")
            assert (await report(runtime, "p")).held_by == (second.id,)
        assert (await second.result(timeout=PATIENCE)).status == "paused"
    assert ledger.events == ["run a", "run a"]


async def test_a_hook_that_waits_for_a_parked_holder_leaves_it_a_slot(runtime, ledger):
    hold = Hold()

    async def fail_later():
        await hold()
        raise ValueError("boom")

    failing = chain(ledger.step("a", gates=[Lock("k")]), ledger.step("b", run=fail_later))
    async with Worker(runtime, concurrency=1, grace=0):
        async with held(runtime, Semaphore("s", 1)):
            holder = gated(Lock("k"), Semaphore("s", 1))
            run = await failing.start()
            await hold.reached()
            async with Worker(runtime, grace=0):
                other = await holder.start()
                await queued(runtime, "s")
            hold.release()
            await queued(runtime, "k")
        (await other.result(timeout=PATIENCE)).unwrap()
        assert (await run.result(timeout=PATIENCE)).rollback_failures == ()
    assert ledger.events[-1] == "undo a"


async def test_a_hold_that_was_lost_while_parked_is_not_lent_to_a_hook(runtime, ledger):
    a = ledger.step("a", run=ValueError(), retry=Retry(delay=3600), gates=[Lock("k")])

    @reactor(gates=[Lock("k")])
    def child() -> None:
        sleep(3600)

    @reactor
    def saga() -> None:
        a()
        child()

    async with Worker(runtime, grace=0):
        run = await saga.start()
        await parked(run)
    await runtime.skip_gate((await report(runtime, "k")).id)
    async with held(runtime, Lock("k")):
        undoing = asyncio.create_task(run.undo())
        await queued(runtime, "k")
        while_held = list(ledger.events)
    assert (await undoing).rollback_failures == ()
    assert (while_held, ledger.events) == (["run a"], ["run a", "compensate a"])


async def test_resetting_a_rate_limit_wakes_its_waiters(runtime):
    flow = gated(RateLimit("r", per_day=1))
    await flow.run()
    async with Worker(runtime, grace=0):
        run = await flow.start()
        await queued(runtime, "r")
        await runtime.reset_gate((await report(runtime, "r")).id)
        (await run.result(timeout=PATIENCE)).unwrap()


async def test_a_release_does_not_wake_every_parked_holder_again(store):
    def join(name):
        return ops.Acquire("g", name, name, 1, "join", "g", 10, ops.NEVER)

    for n in range(20):
        await store.once(join(f"r{n}"))
    for n in range(10):
        woken = await store.once(ops.Leave("g", f"r{n}", 1))
        assert f"r{n + 10}" in woken
        assert len(woken) <= 2


def test_an_async_key_function_is_refused():
    async def key(account):
        return account

    with pytest.raises(DefinitionError, match="async"):
        Lock(key)


@pytest.mark.parametrize("gate", [Lock("k"), Semaphore("k", 1), Period("k", every=60)])
async def test_a_child_that_halts_gives_its_gate_to_one_that_was_cut_off(
    open_runtime, ledger, gate
):
    hold = Hold()
    before, stop, slow = ledger.steps(
        "before stop slow", before=hold.reached, stop=Halt("enough"), slow=hold
    )
    halting = chain(stop, name="halting", gates=[gate])
    cut_off = chain(slow, name="cut_off", gates=[gate])

    @reactor
    def saga():
        halting.options(after=[before()])()
        cut_off()

    async with doomed(open_runtime) as (runtime, die):
        task = launch(saga, runtime=runtime)
        await queued(runtime, "k")
        await hold.reached()
        await die(task)
    hold.release()
    async with open_runtime(reactors=[saga]) as runtime, asyncio.timeout(PATIENCE):
        assert (await runtime.get(RUN_ID).recover()).status == "halted"
        assert ledger.events[-2:] == ["run stop", "run slow"]
        assert await line(runtime, "k") == (0, 0)
