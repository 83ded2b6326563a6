"""The order in which several gates are taken and released."""

import asyncio

import pytest

from asyncreactor import Busy, Lock, OrderedLock, Period, RateLimit, Semaphore, interrupt, reactor
from asyncreactor.events import GateAcquired, GateReleased
from tests.gates.harness import Crowd, admits, gated, held, line, queued
from tests.running.harness import chain
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, launch
from tests.support.waiting import eventually

ONCE = Period("p", every=3600)
HOLDING = {"ordered_lock", "lock", "semaphore"}


def gate_listener(seen):
    def listen(event):
        if isinstance(event, GateAcquired | GateReleased):
            seen.append((isinstance(event, GateAcquired), event.kind, event.key))

    return listen


@pytest.mark.parametrize("on", ["reactor", "step", "child"])
async def test_gates_are_taken_by_kind_then_key_and_released_in_reverse(open_runtime, ledger, on):
    gates = [
        RateLimit("r", per_hour=5),
        Semaphore("s2", 2),
        Lock("l2"),
        Semaphore("s1", 2),
        Lock("l3"),
        ONCE,
        Lock("l1"),
        OrderedLock("o"),
    ]
    flow = chain(ledger.step("a", gates=gates * (on == "step")), gates=gates * (on != "step"))
    seen = []
    async with open_runtime(listeners=[gate_listener(seen)]):
        (await (chain(flow, name="parent") if on == "child" else flow).run()).unwrap()
        await eventually(lambda: (False, "ordered_lock", "o") in seen)
    taken = [(kind, key) for acquired, kind, key in seen if acquired]
    released = [(kind, key) for acquired, kind, key in seen if not acquired and kind in HOLDING]
    assert [key for _, key in taken if key != "p"] == ["o", "l1", "l2", "l3", "s1", "s2", "r"]
    assert released == [gate for gate in reversed(taken) if gate[0] in HOLDING]


async def test_a_release_names_the_key_that_was_taken(open_runtime, ledger):
    keys, seen = iter(["first", "second"]), []
    a = ledger.step("a", gates=[Lock(lambda: next(keys))])
    async with open_runtime(listeners=[gate_listener(seen)]):
        await chain(a, ledger.step("b", run=ValueError())).run()
        await eventually(lambda: len(seen) == 4)
    assert seen == [(True, "lock", "first"), (False, "lock", "first")] * 2


async def test_a_reactors_lock_brackets_each_stretch_between_pauses(open_runtime, ledger):
    seen, locked = [], []

    async def look():
        locked.append(not await admits(other, Lock("k", wait=0)))

    async def look_and_fail():
        await look()
        raise ValueError("boom")

    a, c = (
        ledger.step("a", run=look, undo=look),
        ledger.step("c", run=look_and_fail, compensate=look),
    )

    @reactor(gates=[Lock("k")])
    def saga():
        return c(interrupt("ask", str, after=[a()]))

    async with open_runtime(listeners=[gate_listener(seen)]) as runtime, open_runtime() as other:
        assert (await launch(saga, runtime=runtime)).status == "paused"
        await look()
        assert (await runtime.get(RUN_ID).resume("ask", "yes")).status == "failed"
        await look()
        await eventually(lambda: len(seen) == 4)
    assert ledger.events == ["run a", "run c", "compensate c", "undo a"]
    assert locked == [True, False, True, True, True, False]
    assert seen == [(True, "lock", "k"), (False, "lock", "k")] * 2


async def test_opposite_orders_of_declaration_do_not_deadlock(runtime):
    crowd, gates = Crowd(), [Lock("x"), Semaphore("z", 1), Lock("y")]
    flows = [gated(*gates, action=crowd), gated(*reversed(gates), action=crowd)]
    outcomes = await asyncio.gather(*(flow.run() for flow in flows * 5))
    assert ({outcome.status for outcome in outcomes}, crowd.peak) == ({"completed"}, 1)


async def test_the_ordered_lock_comes_before_the_period(runtime):
    await gated(ONCE).run()
    async with held(runtime, OrderedLock("o")):
        with pytest.raises(Busy):
            await gated(ONCE, OrderedLock("o", wait=0)).run()


async def test_a_spent_period_answers_without_waiting_for_the_lock(runtime):
    await gated(ONCE).run()
    async with held(runtime, Lock("k")):
        assert (await gated(Lock("k", wait=0), ONCE).run()).reason == "period"


async def test_a_run_that_waits_for_a_lock_has_taken_no_permit(runtime):
    async with held(runtime, Lock("k")):
        task = launch(gated(Semaphore("s", 1), Lock("k")))
        await queued(runtime, "k")
        assert await admits(runtime, Semaphore("s", 1, wait=0))
    (await task).unwrap()


async def test_a_refusal_gives_back_earlier_gates_and_spends_no_later_one(runtime):
    gates = [OrderedLock("o", wait=0), ONCE, Lock("k", wait=0), Semaphore("s", 1, wait=0)]
    gates.append(RateLimit("r", per_hour=1, wait=0))
    async with held(runtime, Semaphore("s", 1)):
        assert not await admits(runtime, *gates)
        assert await line(runtime, "k") == await line(runtime, "o") == (0, 0)
    assert await admits(runtime, *gates)


async def test_the_period_is_checked_again_before_the_rate_limit_is_charged(runtime):
    hold, rate = Hold(), RateLimit("r", per_hour=2, wait=0)
    flow = gated(rate, Lock("k"), ONCE, action=hold)
    tasks = [launch(flow, id=f"r{n}") for n in range(4)]
    await hold.reached()
    hold.release()
    assert sorted(o.status for o in await asyncio.gather(*tasks)) == ["completed"] + ["halted"] * 3
    assert [await admits(runtime, rate) for _ in range(2)] == [True, False]
