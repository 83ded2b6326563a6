"""A reactor's timeout, and `on_failure="hold"`."""

import asyncio

import pytest

from asyncreactor import (
    Aborted,
    Cancelled,
    InterruptExpired,
    Lock,
    Paused,
    first,
    interrupt,
    reactor,
    sleep,
)
from tests.flow.helpers import states
from tests.support.ledger import Hold, at, times
from tests.support.waiting import reaches


@pytest.mark.parametrize("noticed", [True, False])
async def test_a_deadline_runs_across_pauses_and_restarts(
    open_runtime, store_clock, ledger, noticed
):
    a = ledger.step("a")

    @reactor(timeout=100)
    def saga():
        interrupt("two", after=[interrupt("one", after=[a()])])

    async with open_runtime() as runtime:
        await saga.using(id="r").run()
        await store_clock.skip(60, runtime)
        assert isinstance(await runtime.get("r").resume("one"), Paused)
        assert (await runtime.get("r").inspect()).summary.due is not None
    async with open_runtime(reactors=[saga]) as runtime:
        await store_clock.skip(41, runtime)
        if noticed:
            await runtime.advance("r")
        with pytest.raises(InterruptExpired):
            await runtime.get("r").resume("two")
        failure = await runtime.get("r").result()
    assert (type(failure.error), failure.path, ledger.in_place) == (TimeoutError, "saga", [])


async def test_a_deadline_counts_from_the_first_step_and_not_from_the_start(runtime, skip, ledger):
    a = ledger.step("a")

    @reactor(timeout=100)
    def saga():
        return a()

    run = await saga.start()
    await skip(500)
    await runtime.advance(run.id)
    assert (await run.result()).value == "a"


@pytest.mark.parametrize("cancellable", [True, False])
async def test_a_deadline_passes_while_a_step_is_in_flight(runtime, skip, ledger, cancellable):
    hold = Hold()
    slow, never = ledger.step("slow", run=hold, cancellable=cancellable), ledger.step("never")

    @reactor(timeout=100)
    def saga():
        never(slow())

    running = asyncio.ensure_future(saga.using(id="r").run())
    await hold.reached()
    await skip(101)
    if not cancellable:
        await reaches(runtime.get("r"), "rolling_back")
        hold.release()
    assert isinstance((await running).error, TimeoutError)
    assert ledger.events == ["run slow", "compensate slow" if cancellable else "undo slow"]


async def test_the_deadline_of_a_child_can_be_caught(runtime, skip, ledger):
    a, b = ledger.steps("a b")

    @reactor(timeout=10**6)
    def child():
        interrupt("never", after=[a()])

    @reactor
    def saga():
        return child.options(timeout=100).fallback(b, on=TimeoutError)()

    run = runtime.get((await saga.run()).run_id)
    await skip(101)
    await runtime.advance(run.id)
    assert ((await run.result()).value, ledger.in_place) == ("b", ["b"])


async def test_a_child_that_was_in_time_leaves_no_timer(runtime, ledger):
    a = ledger.step("a")

    @reactor(timeout=100)
    def child():
        a()

    @reactor
    def saga():
        interrupt("go", after=[child()])

    assert (await runtime.get((await saga.run()).run_id).inspect()).summary.due is None


@pytest.mark.parametrize("then", ["recover", "undo"])
@pytest.mark.parametrize("nested", [False, True])
async def test_a_held_run_runs_no_hook_until_an_operator_decides(runtime, ledger, then, nested):
    a = ledger.step("a")
    pay = ledger.step("pay", run=at(2, times(1, KeyError("bad row"))))

    @reactor(on_failure="hold")
    def payouts():
        return pay.options(after=[a()]).map(range(1, 5), concurrency=1)

    @reactor
    def outer():
        return payouts()

    held = await (outer if nested else payouts).run()
    assert (type(held), held.interrupted[0].endswith("pay[2]")) == (Aborted, True)
    assert ledger.drain() == ["run a", "run pay[0]", "run pay[1]", "run pay[2]"]
    run = runtime.get(held.run_id)
    assert (await run.inspect()).summary.attention
    if then == "recover":
        assert (await run.recover()).value == [1, 2, 3, 4]
        assert ledger.events == ["run pay[2]", "run pay[3]"]
    else:
        assert isinstance(await run.undo(), Cancelled)
        assert ledger.events == ["compensate pay[2]", "undo pay[1]", "undo pay[0]", "undo a"]


async def test_a_held_run_still_catches_and_what_it_does_not_catch_is_tried_again(runtime, ledger):
    a, b, c = ledger.steps("a b c", a=KeyError(), b=times(1, OSError()), c=times(2, OSError()))

    @reactor(on_failure="hold")
    def saga():
        return first(c(a.fallback(b)()), sleep(3600))

    run = runtime.get((await saga.run()).run_id)
    assert ledger.drain() == ["run a", "compensate a", "run b"]
    assert (await states(run))["b"] == "failed"
    assert [(await run.recover()).interrupted for _ in range(2)] == [("c",), ("c",)]
    assert (await run.recover()).value == "b"
    assert ledger.events == ["run b", "run c", "run c", "run c"]


async def test_recover_gives_a_held_run_its_time_again(runtime, skip):
    @reactor(timeout=100, on_failure="hold")
    def saga():
        return interrupt("go", int)

    run = runtime.get((await saga.run()).run_id)
    await skip(101)
    await runtime.advance(run.id)
    assert isinstance(await run.result(), Aborted)
    assert isinstance(await run.recover(), Paused)
    assert (await run.resume("go", 1)).value == 1


async def test_a_paused_child_with_a_lock_has_a_deadline_again_after_recover(runtime, skip):
    @reactor(timeout=100, gates=[Lock("k")])
    def kid():
        return interrupt("go", int)

    @reactor(on_failure="hold")
    def saga():
        return kid()

    run = runtime.get((await saga.run()).run_id)
    for _ in range(2):
        await skip(101)
        await runtime.advance(run.id)
        assert isinstance(await run.result(), Aborted)
        assert isinstance(await run.recover(), Paused)
    assert (await run.resume("kid.go", 1)).value == 1


async def test_the_time_for_which_a_run_was_held_does_not_count(runtime, skip, ledger):
    a = ledger.step("a", run=times(1, OSError()))

    @reactor(timeout=100, on_failure="hold")
    def saga():
        return a()

    run = runtime.get((await saga.run()).run_id)
    await skip(500)
    assert (await run.recover()).value == "a"


async def test_a_deadline_that_a_deploy_has_removed_no_longer_applies(open_runtime, store_clock):
    def define(timeout):
        @reactor(timeout=timeout)
        def saga():
            return interrupt("go", int)

        return saga

    async with open_runtime():
        await define(100).using(id="r").run()
    async with open_runtime(reactors=[define(None)]) as runtime:
        await store_clock.skip(101, runtime)
        assert (await runtime.get("r").resume("go", 1)).value == 1


async def test_what_follows_a_held_step_has_the_whole_time_again(runtime, skip, ledger):
    a = ledger.step("a", run=times(1, OSError()))

    @reactor(timeout=100, on_failure="hold")
    def saga():
        return interrupt("go", int, after=[a()])

    run = runtime.get((await saga.run()).run_id)
    await skip(500)
    assert isinstance(await run.recover(), Paused)
    await skip(90)
    assert (await run.resume("go", 1)).value == 1


async def test_a_failure_outside_the_reactor_that_holds_is_rolled_back(runtime, ledger):
    a, b = ledger.steps("a b", b=OSError())

    @reactor(on_failure="hold")
    def careful():
        return a()

    @reactor
    def saga():
        b(careful())

    assert (await saga.run()).status == "failed"
    assert ledger.events == ["run a", "run b", "compensate b", "undo a"]
