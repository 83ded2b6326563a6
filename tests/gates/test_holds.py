"""Holds live as long as their holder, and waiters are served in order."""

import asyncio
import random

import pytest

from asyncreactor import LeaseLost, Lock, Semaphore, Worker, reactor, sleep
from tests.gates.harness import (
    SHORT_LEASE,
    Crowd,
    admits,
    crash,
    doomed,
    gated,
    held,
    line,
    parked,
    queued,
    report,
)
from tests.running.harness import chain, reach
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, cancel, launch
from tests.support.waiting import eventually

on_either = pytest.mark.parametrize("on", ["reactor", "step"])


def guarded(ledger, on, name="a", *, gate=None, run=None):
    """One step behind a gate that is `on` it or on its reactor."""
    gates = [gate or Lock("k")]
    body = ledger.step(name, run=run, gates=gates * (on == "step"))
    return chain(body, name=name, gates=gates * (on == "reactor"))


async def test_holds_and_places_outlast_the_lease(open_runtime, ledger):
    hold, keys = Hold(), ["reactor", "step", "parked", "handed-off"]

    @reactor(gates=[Lock("parked")])
    def napping():
        sleep(3600)

    handing = chain(
        ledger.step("h").options(handoff="before"), gates=[Lock("handed-off")], queue="q"
    )
    async with open_runtime(lease_ttl=SHORT_LEASE) as runtime, Worker(runtime, grace=0):
        flows = [guarded(ledger, on, on, gate=Lock(on), run=hold) for on in keys[:2]]
        tasks = [launch(flow, id=flow.name) for flow in flows]
        await hold.reached(2)
        await parked(await napping.start())
        await handing.run()
        asleep = await guarded(ledger, "step", "first", gate=Lock("step")).start()
        await queued(runtime, "step")
        tasks.append(launch(guarded(ledger, "reactor", "second", gate=Lock("step"))))
        await queued(runtime, "step", 2)

        await asyncio.sleep(SHORT_LEASE * 1.5)
        assert [await admits(runtime, Lock(key, wait=0)) for key in keys] == [False] * 4
        ledger.drain()
        hold.release()
        for outcome in await asyncio.gather(*tasks, asleep.result()):
            outcome.unwrap()
    assert ledger.events == ["run first", "run second"]


@on_either
async def test_a_dead_holders_lock_is_freed_and_its_recovery_queues(open_runtime, ledger, on):
    hold = Hold()
    saga = guarded(ledger, on, run=hold)
    await crash(open_runtime, saga, at=hold)
    async with open_runtime(reactors=[saga]) as runtime:
        async with held(runtime, Lock("k", wait=10)), Worker(runtime):
            await queued(runtime, "k")
            assert ledger.events == ["run a"]
        async with Worker(runtime):
            assert (await runtime.get(RUN_ID).result(timeout=10)).unwrap() == "a"
        assert await runtime.gates() == ()


async def test_a_recovered_rollback_takes_the_reactors_lock_again(open_runtime, ledger):
    hold = Hold()
    saga = chain(
        ledger.step("a", undo=hold), ledger.step("b", run=OSError()), gates=[Lock("k", wait=0)]
    )
    await crash(open_runtime, saga, at=hold)
    async with open_runtime(reactors=[saga]) as runtime:
        async with held(runtime, Lock("k", wait=10)):
            recovery = asyncio.create_task(runtime.get(RUN_ID).recover())
            await queued(runtime, "k")
            assert ledger.events.count("undo a") == 1
        assert (await recovery).path == "b"
    assert ledger.in_place == []


async def test_a_hold_that_was_handed_over_dies_with_its_new_owner(open_runtime, ledger):
    hold = Hold()
    saga = chain(ledger.step("a", run=hold).options(handoff="before"), gates=[Lock("k")])
    async with doomed(open_runtime) as (first, die):
        await launch(saga)
        task = asyncio.create_task(first.advance(RUN_ID))
        await reach(hold, task)
        await die(task)
    async with open_runtime() as runtime:
        assert await admits(runtime, Lock("k", wait=10))


async def test_a_dead_waiter_does_not_block_those_behind_it(open_runtime, ledger):
    async with open_runtime() as runtime, doomed(open_runtime) as (first, die):
        async with held(runtime, Lock("k")):
            dead = launch(guarded(ledger, "step", "dead"), runtime=first)
            await queued(runtime, "k")
            behind = launch(guarded(ledger, "step", "behind"), runtime=runtime, id="behind")
            await queued(runtime, "k", 2)
            await die(dead)
        (await asyncio.wait_for(behind, 10)).unwrap()
    assert ledger.events == ["run behind"]


@on_either
async def test_an_owner_that_loses_its_gate_stops(open_runtime, ledger, on):
    hold = Hold()
    async with open_runtime(lease_ttl=SHORT_LEASE) as runtime:
        task = launch(chain(guarded(ledger, on, run=hold), ledger.step("b")))
        await reach(hold, task)
        await runtime.skip_gate((await report(runtime, "k")).id)
        with pytest.raises(LeaseLost):
            await asyncio.wait_for(task, 10)
    assert (hold.cancellations, ledger.events) == (1, ["run a"])


@on_either
@pytest.mark.parametrize("gate", [Lock("k"), Semaphore("k", 1)], ids=["lock", "semaphore"])
async def test_waiters_are_served_in_order_of_arrival(runtime, site, ledger, on, gate):
    names, tasks = [f"w{n}" for n in (3, 1, 4, 0, 5, 2)], []
    async with held(runtime, gate):
        for name in names:
            tasks.append(site.launch(guarded(ledger, on, name, gate=gate), id=name))
            await queued(runtime, "k", len(tasks))
    # Far less than a heartbeat at the default lease, so only the release can have woken them.
    await asyncio.wait_for(asyncio.gather(*tasks), 8)
    assert ledger.events == [f"run {name}" for name in names]


async def test_a_release_wakes_a_waiter_in_another_runtime(open_runtime, site, runtime, ledger):
    async with open_runtime() as other:
        async with held(other, Lock("k")):
            task = site.launch(guarded(ledger, "step"))
            await queued(runtime, "k")
        assert (await asyncio.wait_for(task, 8)).unwrap() == "a"


async def test_a_newcomer_does_not_overtake_a_parked_waiter(runtime, ledger):
    async with held(runtime, Lock("k")), Worker(runtime):
        run = await guarded(ledger, "step").start()
        await queued(runtime, "k")
        await parked(run)
    assert not await admits(runtime, Lock("k", wait=0))
    async with Worker(runtime):
        assert (await run.result(timeout=8)).unwrap() == "a"


@on_either
async def test_waiting_runs_take_no_slot_in_a_worker(runtime, ledger, on):
    saga = guarded(ledger, on)
    async with Worker(runtime, concurrency=1):
        async with held(runtime, Lock("k")):
            runs = [await saga.start() for _ in range(3)]
            await queued(runtime, "k", 3)
            (await (await gated().start()).result(timeout=8)).unwrap()
        assert [(await run.result(timeout=8)).unwrap() for run in runs] == ["a"] * 3


@on_either
async def test_a_cancelled_waiter_leaves_the_line(runtime, ledger, on):
    async def only_the_holder_is_left():
        return await line(runtime, "k") == (1, 0)

    async with held(runtime, Lock("k")):
        task = launch(guarded(ledger, on))
        await queued(runtime, "k")
        await cancel(task)
        await eventually(only_the_holder_is_left, timeout=8)
    assert ledger.events == []


async def test_cancelling_contenders_at_random_moments_leaks_no_permit(runtime, ledger):
    crowd, gate, chance = Crowd(), Semaphore("k", 2), random.Random(4)
    flows = [guarded(ledger, on, on, gate=gate, run=crowd) for on in ("reactor", "step")]
    tasks = [launch(flows[n % 2], id=f"r{n}") for n in range(60)]
    for task in chance.sample(tasks, 40):
        await asyncio.sleep(chance.random() / 300)
        task.cancel()
    done, waiting = await asyncio.wait(tasks, timeout=20)
    assert not waiting
    assert {task.result().status for task in done if not task.cancelled()} == {"completed"}
    assert crowd.peak <= 2

    async def the_gate_is_gone():
        return await runtime.gates() == ()

    await eventually(the_gate_is_gone, timeout=8)
