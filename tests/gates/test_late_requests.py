"""A request that timed out can still reach the store, long after its repeat was answered."""

import asyncio
import itertools
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from asyncreactor import LeaseLost, Lock, Worker, reactor, sleep, step
from asyncreactor.stores.ops import NEVER, Acquire, Gates, Leave
from tests.gates.harness import admits, parked
from tests.running.harness import chain, let_it_run, reach
from tests.support.ledger import Hold, perform
from tests.support.sagas import RUN_ID, launch


@pytest.fixture
def sent(runtime, monkeypatch):
    """Every request for a place at a gate that this runtime's runs make."""
    seen, send = [], runtime._link.send

    def record(op):
        if isinstance(op, Acquire) and op.run:
            seen.append(op)
        return send(op)

    monkeypatch.setattr(runtime._link, "send", record)
    return seen


async def test_a_late_join_cannot_make_a_sleeping_runs_lock_lapse(runtime, sent):
    @reactor(gates=[Lock("k")])
    def saga() -> None:
        sleep(3600, name="night")

    async with Worker(runtime, grace=0):
        await parked(await saga.start())
    [join] = [op for op in sent if op.mode == "join"]
    await runtime._link.send(join)
    [gate] = await runtime._link.ask(Gates(join.key, 1))
    assert [(entry.granted, entry.expires) for entry in gate.entries] == [(True, NEVER)]


@pytest.mark.parametrize("ousted", [False, True], ids=["finishes", "is-ousted"])
async def test_a_release_leaves_a_place_that_another_process_has_taken_since(runtime, sent, ousted):
    """The helpers of a distributed map share one epoch, which is lower than any owner's."""
    inside = Hold()

    @step(gates=[Lock("k")])
    async def work() -> None:
        await perform(inside)

    task = launch(chain(work), runtime=runtime)
    await reach(inside, task)
    [join] = sent
    await runtime.skip_gate(join.key)
    await runtime._link.send(replace(join, epoch=0, stamp=join.stamp + 1))
    if ousted:
        [driver] = runtime._host.all_drivers()
        driver.lease.give_up(driver.lease.replaced())
    inside.release()
    with pytest.raises(LeaseLost) if ousted else nullcontext():
        await task
    assert not await admits(runtime, Lock("k", wait=0))


async def test_an_owner_that_wakes_after_its_lease_asks_for_no_gate(runtime, open_runtime, sent):
    asleep, calls = Hold(), itertools.count()

    @step
    async def first() -> None:
        if next(calls) == 0:
            await perform(asleep)

    @step(gates=[Lock("k")])
    async def second(_: None) -> None:
        pass

    @reactor
    def saga() -> None:
        second(first())

    task = launch(saga, runtime=runtime)
    await reach(asleep, task)
    [driver] = runtime._host.all_drivers()
    await runtime._link.send(replace(driver.lease.renewal(), ttl=1))
    async with open_runtime(reactors=[saga]) as successor:
        await asyncio.sleep(0.003)
        (await successor.get(RUN_ID).recover()).unwrap()
    driver.lease.trusted = 0
    asleep.release()
    with pytest.raises(LeaseLost):
        await task
    assert sent == []


async def test_a_lease_that_is_lost_before_a_hook_asks_for_no_gate(runtime, sent, monkeypatch):
    """The hook waits for its step's release, and the news comes meanwhile."""
    send = runtime._link.send

    def lose_on_release(op):
        if isinstance(op, Leave):
            [driver] = runtime._host.all_drivers()
            answer = send(op)
            answer.add_done_callback(lambda _: driver.lease.give_up(driver.lease.replaced()))
            return answer
        return send(op)

    @step(gates=[Lock("k")])
    async def work(item: int) -> None:
        raise OSError

    @work.compensate
    async def clean_up(error) -> None:
        pass

    monkeypatch.setattr(runtime._link, "send", lose_on_release)
    with pytest.raises(LeaseLost):
        await reactor(name="saga")(lambda: work.map([1])).run()
    await let_it_run()
    assert len(sent) == 1
