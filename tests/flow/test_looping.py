"""`loop`."""

import asyncio
from dataclasses import dataclass

import pytest

from asyncreactor import (
    AlreadyResumed,
    IncompatibleRun,
    InvalidInput,
    InvalidState,
    LoopLimit,
    Paused,
    RunNotFound,
    Worker,
    current_step,
    first,
    interrupt,
    reactor,
    step,
)
from asyncreactor.stores import ops
from tests.flow.helpers import cut_off, states
from tests.support.footprint import footprint
from tests.support.ledger import Hold, at, times
from tests.support.waiting import eventually


@dataclass
class Count:
    n: int


@step
async def add(count: Count, by: int = 1) -> Count:
    return Count(count.n + by)


async def test_each_turn_takes_the_result_of_the_one_before(runtime):
    seen = []

    @step
    async def turn(count: Count, by: int) -> Count:
        seen.append((current_step().path, current_step().index, current_step().idempotency_key))
        return Count(count.n + by)

    @reactor
    def saga(start: Count, by: int):
        return turn.loop(start, until=lambda count: count.n > 6, args={"by": by})

    outcome = await saga.run(Count(1), 2)
    assert outcome.value == Count(7)
    assert [each[:2] for each in seen] == [("turn[0]", 0), ("turn[1]", 1), ("turn[2]", 2)]
    assert len({each[2] for each in seen}) == 3
    run = runtime.get(outcome.run_id)
    assert await run.value("turn[1]") == Count(5)
    loop, second = (await run.inspect(path="turn", offset=1, limit=1)).nodes
    assert (loop.kind, loop.progress.completed) == ("loop", 3)
    assert second.arguments == {"count": {"n": 3}, "by": 2}


async def test_max_turns_is_a_count_with_no_until_and_a_limit_with_one(runtime, ledger):
    a = ledger.step("a")

    @reactor
    def counts():
        return add.loop(Count(0), max_turns=4)

    @reactor
    def limited():
        a.loop(1, until=lambda _: False, max_turns=2)

    assert (await counts.run()).value == Count(4)
    failure = await limited.run()
    assert (type(failure.error), failure.path) == (LoopLimit, "a")
    assert ledger.events == ["run a[0]", "run a[1]", "undo a[1]", "undo a[0]"]


async def test_the_answer_of_until_is_stored(runtime):
    asked = []

    @reactor
    def turn(count: Count):
        return add(count, interrupt("by", int))

    @reactor
    def saga():
        return turn.loop(Count(0), until=lambda count: asked.append(count.n) or count.n > 2)

    run = runtime.get((await saga.run()).run_id)
    assert (await run.resume("turn[0].by", 1)).waiting == ("turn[1].by",)
    assert (await states(run))["turn[1].by"] == "paused"
    with pytest.raises(AlreadyResumed):
        await run.resume("turn[0].by", 1)
    assert ((await run.resume("turn[1].by", 2)).value, asked) == (Count(3), [1, 3])


async def test_every_is_a_durable_wait_between_turns(runtime, skip, ledger):
    a = ledger.step("a")

    @reactor
    def saga(pause: int):
        return a.loop(1, max_turns=2, every=pause)

    run = await saga.start(100)
    for seconds, events in ((0, 1), (90, 1), (11, 2)):
        await skip(seconds)
        await runtime.advance(run.id)
        assert len(ledger.events) == events
    assert await run.status() == "completed"


async def test_turns_hold_anything_and_are_undone_newest_first(runtime, ledger):
    each, inner, last = ledger.steps("each inner last", last=KeyError())

    @reactor
    def turn(value):
        return inner.options(after=[each.map([1, 2], concurrency=1)]).loop(value, max_turns=2)

    @reactor
    def saga():
        last(turn.loop(1, max_turns=30))

    await saga.run()
    done = [event[4:] for event in ledger.events if event.startswith("run") and "[" in event]
    assert [event[5:] for event in ledger.events if event.startswith("undo")] == done[::-1]
    assert (len(done), ledger.in_place) == (120, [])


async def test_a_rollback_that_was_cut_off_goes_on_and_undo_repeats_what_failed(runtime, ledger):
    hold = Hold()
    failing, holding = at(3, times(1, OSError())), at(1, times(1, hold))
    a = ledger.step("a", run=at(4, KeyError()), undo=lambda: asyncio.gather(failing(), holding()))

    @reactor
    def saga():
        a.loop(1)

    await cut_off(saga.using(id="r").run(), hold)
    ledger.drain()
    run = runtime.get("r")
    assert [left.path for left in (await run.recover()).rollback_failures] == ["a[3]"]
    assert ledger.drain() == ["undo a[1]", "undo a[0]"]
    assert (await run.inspect()).in_place == ("a",)
    await run.undo()
    assert (ledger.events, (await run.inspect()).in_place) == (["undo a[3]"], ())


async def test_a_final_loop_rolls_back_only_its_current_turn(runtime, ledger):
    before, a, b = ledger.steps("before a b", b=at(2, KeyError()))

    @reactor
    def turn(value):
        return b(a(value))

    @reactor
    def saga():
        turn.loop(before(), final=True, max_turns=None)

    run = runtime.get((await saga.run()).run_id)
    assert ledger.events[-3:] == ["compensate b[2]", "undo a[2]", "undo before"]
    assert ledger.in_place == ["a[0]", "b[0]", "a[1]", "b[1]"]
    assert (await run.inspect()).in_place == ("turn",)


async def test_a_final_loop_that_reaches_its_limit_keeps_every_turn(runtime, ledger):
    @reactor
    def saga():
        ledger.step("a").loop(1, final=True, max_turns=250, until=lambda _: False)

    outcome = await saga.run()
    assert (outcome.status, outcome.rollback_failures) == ("failed", ())
    assert len(ledger.in_place) == 250


@pytest.mark.parametrize("until", [None, lambda _: False])
async def test_the_last_turn_of_a_final_loop_stays_too(runtime, ledger, until):
    a, last = ledger.steps("a last", last=KeyError())

    @reactor
    def saga():
        last(a.loop(1, final=True, max_turns=2, until=until))

    await saga.run()
    assert ledger.in_place == ["a[0]", "a[1]"]


@pytest.mark.parametrize("final", [True, False])
async def test_only_the_current_turn_of_a_final_loop_has_to_fit_new_code(open_runtime, final):
    def define(name):
        @reactor
        def turn(count: Count):
            return add.options(name=name)(count, interrupt("by", int))

        @reactor
        def saga():
            return turn.loop(Count(0), max_turns=2, final=final)

        return saga

    async with open_runtime() as runtime:
        await define("old").using(id="r").run()
        await runtime.get("r").resume("turn[0].by", 1)
    async with open_runtime(reactors=[define("new")]) as runtime:
        resuming = runtime.get("r").resume("turn[1].by", 1)
        if final:
            assert (await resuming).value == Count(2)
        else:
            with pytest.raises(IncompatibleRun, match=r"turn\[0\].old"):
                await resuming


async def bytes_read_at_a_wake_up(store, run):
    found = await store(ops.Read(run.id, [("main", 0), (ops.INBOX, 0)]))
    return sum(len(chunk) for log in found.logs for chunk in log)


async def test_an_endless_loop_keeps_a_hundred_turns_and_stops_growing(
    open_runtime, url, namespace, store
):
    @step
    async def work(n: int) -> int:
        await current_step().checkpoint(n)
        return n

    @reactor
    def turn(count: Count):
        by = first(interrupt("by", int), interrupt("other", int, timeout=10**6))
        expired = interrupt("brief", int, timeout=0, default=1, after=[work.map([by])])
        return add(count, expired)

    @reactor
    def saga():
        return turn.loop(Count(0), max_turns=None, final=True)

    async def sizes_after(turns):
        await asyncio.gather(*(run.send("by", 1) for _ in range(turns)))

        async def caught_up():
            return (await run.inspect()).waiting == (f"turn[{total}].by", f"turn[{total}].other")

        await eventually(caught_up, interval=0.2)
        found = {} if "cluster" in url else footprint(url, namespace)
        stored = sum(size for name, size in found.items() if name != "hints")
        return await bytes_read_at_a_wake_up(store, run), stored

    async with open_runtime() as runtime, Worker(runtime):
        run, total, sizes = await saga.start(), 0, []
        for _ in range(5):
            total += 50
            sizes.append(await sizes_after(50))
    assert max(read for read, _ in sizes) < 12_000
    assert sizes[-1][1] <= 1.1 * sizes[2][1]
    async with open_runtime(reactors=[saga]) as runtime:
        run = runtime.get(run.id)
        assert await run.value("turn[151]") == Count(152)
        with pytest.raises(InvalidState, match="is over"):
            await run.value("turn[150]")
        with pytest.raises(InvalidInput, match="no node"):
            await run.inspect(path="turn[150]")
        assert (await run.inspect(path="turn", limit=1)).nodes[1].path == "turn[151]"
        assert (await run.inspect()).unapplied == ()


@pytest.mark.timeout(180)
async def test_a_forgotten_turn_lets_go_of_its_spawned_run_and_its_correlation_id(open_runtime):
    @reactor
    def turn(count: Count):
        done = add.options(name="spawned").spawn(count)
        return add(done.value, interrupt("i", int, correlation_id=count.n, timeout=0, default=0))

    @reactor
    def saga():
        interrupt("end", after=[turn.loop(Count(0), max_turns=126, final=True)])

    async with open_runtime(retention=0.01) as runtime, Worker(runtime):
        run = await saga.start()

        async def at_its_end():
            return (await run.inspect()).waiting == ("end",)

        async def kept():
            return [summary async for summary in runtime.list(reactor="turn/spawned")]

        async def old_ones_are_gone():
            return len(await kept()) == 101

        # Through PgBouncer, each turn waits for a poll.
        await eventually(at_its_end, interval=0.2, timeout=100)
        await eventually(old_ones_are_gone)
        assert (await runtime.find(25)).id == run.id
        with pytest.raises(RunNotFound):
            await runtime.find(24)
        assert isinstance(await run.result(), Paused)
