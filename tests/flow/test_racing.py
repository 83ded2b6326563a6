"""`first`, an interrupt's default, and cancellable steps."""

import asyncio
from dataclasses import dataclass

import pytest

from asyncreactor import (
    AlreadyResumed,
    Cancelled,
    Failure,
    Halt,
    InterruptExpired,
    Lock,
    OrderedLock,
    Paused,
    Pending,
    Retry,
    Worker,
    first,
    interrupt,
    reactor,
    sleep,
    step,
)
from tests.flow.helpers import cut_off, states
from tests.support.ledger import Hold, times
from tests.support.waiting import eventually, node_waits, reaches


async def test_what_follows_starts_at_once_and_the_run_waits_for_the_loser(runtime, ledger):
    hold = Hold()
    fast, slow, then = ledger.steps("fast slow then", slow=hold)

    @reactor
    def saga():
        return then(first(slow(), fast()))

    running = asyncio.ensure_future(saga.using(id="r").run())
    await ledger.saw("run then")
    assert await runtime.get("r").status() == "running"
    hold.release()
    assert (await running).value == "fast"
    assert ledger.in_place == ["fast", "then"]
    run = runtime.get("r")
    assert await run.value("first") == "fast"
    assert (await states(run))["slow"] == "undone"
    ledger.drain()
    await run.undo()
    assert ledger.events == ["undo then", "undo fast"]


async def test_a_loser_starts_nothing_more_and_gives_up_its_places(runtime, ledger):
    hold = Hold()
    a, never, wins = ledger.steps("a never wins", wins=hold)
    retries = ledger.step("retries", run=KeyError(), retry=Retry(9, delay=3600))
    holder = ledger.step("holder", run=(holding := Hold()), gates=[Lock("l")])
    waits = ledger.step("waits", gates=[Lock("l")])

    @reactor
    def long_way():
        never(retries(a()))

    @reactor
    def other():
        holder()

    @reactor
    def saga():
        return first(long_way(), waits(), sleep(3600), wins())

    holds = asyncio.ensure_future(other.run())
    await holding.reached()
    running = asyncio.ensure_future(saga.run())
    await ledger.saw("run retries")

    async def waiters():
        return sum(gate.waiters for gate in await runtime.gates())

    await eventually(waiters)
    hold.release()
    assert (await running).value == "wins"
    assert (ledger.in_place, await waiters()) == (["holder", "wins"], 0)
    assert not {"run never", "run waits"} & set(ledger.events)
    holding.release()
    await holds


async def test_the_winner_is_never_chosen_again(open_runtime, ledger):
    undoing, slow_hold = Hold(), Hold()
    slow = ledger.step("slow", run=slow_hold, undo=times(1, undoing))
    fast, then = ledger.steps("fast then", then=slow_hold.release)

    @reactor
    def saga():
        return then(first(slow(), fast()))

    async with open_runtime():
        await cut_off(saga.using(id="r").run(), undoing)
    async with open_runtime(reactors=[saga]) as runtime:
        assert (await runtime.get("r").recover()).value == "fast"
    assert sorted(ledger.in_place) == ["fast", "then"]


async def test_a_loser_that_cannot_be_rolled_back_is_reported(runtime, ledger):
    hold = Hold()
    slow = ledger.step("slow", run=hold, undo=OSError())
    fast, then = ledger.steps("fast then", then=hold.release)

    @reactor
    def saga():
        return then(first(slow(), fast()))

    report = await runtime.get((await saga.run()).run_id).inspect()
    assert (report.summary.status, report.summary.attention) == ("completed", True)
    assert [left.path for left in report.rollback_failures] == ["slow"]


@reactor
def reply_or_not() -> str | None:
    return first(sleep(3600), interrupt("reply", str))


async def test_a_timer_that_races_an_interrupt_pauses_the_run(runtime):
    paused = await reply_or_not.run()
    assert (type(paused), paused.waiting) == (Paused, ("reply",))
    run = runtime.get(paused.run_id)
    assert (await run.resume("reply", "yes")).value == "yes"
    assert await states(run) == {"sleep": "stopped", "reply": "completed", "first": "completed"}


@pytest.mark.parametrize("noticed", [True, False])
async def test_a_payload_after_the_timer_is_refused(runtime, skip, noticed):
    run = runtime.get((await reply_or_not.run()).run_id)
    await skip(3601)
    if noticed:
        await runtime.advance(run.id)
    with pytest.raises(InterruptExpired):
        await run.resume("reply", "late")
    assert (await run.result()).value is None


@pytest.mark.parametrize("by_name", [False, True])
async def test_an_accepted_payload_beats_a_timer_that_fired_before_a_worker_came(
    runtime, skip, by_name
):
    @reactor
    def saga():
        return first(sleep(3600), interrupt("reply", str, background=True))

    run = runtime.get((await saga.run()).run_id)
    await (run.send if by_name else run.resume)("reply", "in time")
    await skip(3601)
    await runtime.advance(run.id)
    assert (await run.result()).value == "in time"


@pytest.mark.parametrize(("by_name", "sleeps"), [(False, True), (True, True), (False, False)])
async def test_an_accepted_payload_beats_a_timer_although_its_hint_was_lost(
    open_runtime, store_clock, ledger, monkeypatch, by_name, sleeps
):
    hold = Hold()
    busy = ledger.step("busy", run=hold)

    @reactor
    def saga():
        busy()
        timer = sleep(3600) if sleeps else interrupt("other", timeout=3600, default=None)
        return first(timer, interrupt("reply", str))

    monkeypatch.setattr("asyncreactor.owner.mailbox.Mailbox.poke", lambda self: None)
    async with open_runtime(lease_ttl=10**7) as runtime:
        running = asyncio.ensure_future(saga.using(id="r").run())
        await hold.reached()
        run = runtime.get("r")
        await (run.send if by_name else run.resume)("reply", "in time")
        await store_clock.skip(3601, runtime)

        async def decided():
            return (await states(run))["first"] == "completed"

        await eventually(decided)
        hold.release()
        assert (await running).value == "in time"


async def test_of_two_payloads_the_earlier_wins_and_the_other_is_refused_or_kept(runtime):
    @reactor
    def saga():
        won = first(interrupt("a", int, background=True), interrupt("b", int, background=True))
        return won, interrupt("later", after=[won], timeout=0, default=None)

    run = runtime.get((await saga.run()).run_id)
    assert isinstance(await run.resume("b", 2), Pending)
    with pytest.raises(InterruptExpired):
        await run.resume("a", 1)
    await asyncio.sleep(0.002)
    await run.send("a", 1)
    async with Worker(runtime):
        await reaches(run, "completed")
    assert ((await run.result()).value[0], (await run.inspect()).unapplied) == (2, ("a",))


async def test_the_earlier_of_two_overdue_timers_wins(runtime, skip):
    @reactor
    def saga():
        return first(*(interrupt(f"i{n}", timeout=n * 60, default=n) for n in (3, 1, 2)))

    run = runtime.get((await saga.run()).run_id)
    await skip(3600)
    await runtime.advance(run.id)
    assert (await run.result()).value == 1


async def test_a_failure_before_any_has_won_fails_the_race(runtime, ledger):
    a, bad = ledger.steps("a bad", bad=KeyError())
    slow = ledger.step("slow", run=Hold(), cancellable=True)

    @reactor
    def saga():
        done = a()
        first(slow(done), bad(done))

    assert ((await saga.run()).path, ledger.in_place) == ("bad", [])


@pytest.mark.parametrize("all_fail", [False, True])
async def test_with_tolerate_a_failure_drops_out(runtime, ledger, all_fail):
    hold = Hold(then=OSError() if all_fail else None)
    bad = ledger.step("bad", run=KeyError(), compensate=hold.release)
    slow = ledger.step("slow", run=hold)

    @reactor
    def saga():
        return first(bad(), slow(), tolerate=True)

    outcome = await saga.run()
    assert (outcome.path if all_fail else outcome.value) == "slow"
    assert ledger.in_place == ([] if all_fail else ["slow"])
    assert ledger.events.count("compensate bad") == 1


async def test_a_hedge_that_is_not_needed_never_starts_and_keeps_nobody_waiting(runtime, ledger):
    fetch = ledger.step("fetch")

    @reactor
    def saga():
        return first(fetch(), fetch.options(name="hedge", after=[sleep(3600)])())

    assert ((await saga.run()).value, ledger.events) == ("fetch", ["run fetch"])


async def test_a_contender_may_be_of_any_kind(runtime, ledger):
    hold = Hold()
    each, card, bank, turn, wins = ledger.steps(
        "each card bank turn wins", card=KeyError(), wins=hold
    )

    @reactor
    def element(item):
        interrupt("go", after=[each(item)])

    @reactor
    def waits(value=None):
        interrupt("go", after=[bank()])

    @reactor
    def child():
        return wins()

    @reactor(concurrency=1)
    def saga():
        inner = first(turn.loop(0, every=3600), child.spawn(), name="inner")
        return first(element.map([1, 2]), card.fallback(waits)(), inner)

    async with Worker(runtime):
        running = asyncio.ensure_future(saga.using(id="r").run())
        await eventually(lambda: len(ledger.in_place) == 5 and "run bank" in ledger.events)
        hold.release()
        assert (await running).value.value == "wins"
    assert ledger.in_place == ["wins"]
    run = runtime.get("r")
    assert (await run.inspect()).waiting == ()
    for path in ("waits.go", "element[1].go"):
        with pytest.raises(InterruptExpired):
            await run.resume(path)


async def test_an_interrupt_yields_its_default_at_its_timeout(runtime, skip):
    @reactor
    def saga(fallback: int):
        return [
            interrupt("a", int, timeout=60, default=None),
            interrupt("b", int, timeout=60, default=fallback),
            interrupt("c", int, timeout=60, default="none"),
            interrupt("d", int, timeout=60, default=0),
        ]

    run = runtime.get((await saga.run(7)).run_id)
    await run.resume("d", 4)
    await skip(61)
    with pytest.raises(InterruptExpired):
        await run.resume("a", 1)
    with pytest.raises(AlreadyResumed):
        await run.resume("d", 1)
    assert (await run.result()).value == [None, 7, "none", 4]


@pytest.mark.parametrize("why", ["loses", "fails", "caught", "undone"])
async def test_a_cancellable_step_is_cancelled_and_then_compensated(runtime, ledger, why):
    hold, errors = Hold(), []

    @step(cancellable=True)
    async def slow() -> None:
        await hold()

    @slow.compensate
    async def release(error: BaseException) -> None:
        errors.append(type(error))

    @step
    async def other() -> None:
        await hold.reached()
        if why in ("fails", "caught"):
            raise KeyError

    @reactor
    def part():
        both = slow(), other()
        return first(*both) if why == "loses" else None

    @reactor
    def saga():
        part.catch() if why == "caught" else part()

    running = asyncio.ensure_future(saga.using(id="r").run())
    if why == "undone":
        await hold.reached()
        await runtime.get("r").undo()
    outcome = await running
    assert isinstance(outcome, {"fails": Failure, "undone": Cancelled}.get(why, object))
    assert (hold.cancellations, errors) == (1, [asyncio.CancelledError])


async def test_a_cancelled_step_with_no_compensate_is_reported(runtime, ledger):
    hold = Hold()
    slow = ledger.step("slow", run=hold, hooks=["undo"], cancellable=True)
    fast = ledger.step("fast", run=hold.reached)

    @reactor
    def saga():
        first(slow(), fast())

    report = await runtime.get((await saga.run()).run_id).inspect()
    assert [(left.path, left.reason) for left in report.rollback_failures] == [
        ("slow", "outcome_unknown")
    ]


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("timer", ["sleep", "deadline"])
@pytest.mark.parametrize("hangs", [False, True])
async def test_a_payload_for_a_child_gets_the_time_that_it_lost_waiting_for_a_worker(
    runtime, skip, ledger, by_name, timer, hangs
):
    ship = ledger.step("ship")

    @reactor
    def child():
        shipped = ship(interrupt("reply", str, background=True))
        return interrupt("never", after=[shipped]) if hangs else shipped

    @reactor(timeout=100 if timer == "deadline" else None)
    def saga():
        return first(sleep(100), child()) if timer == "sleep" else child()

    run = runtime.get((await saga.run()).run_id)
    await skip(60)
    await (run.send("reply", "yes") if by_name else run.resume("child.reply", "yes"))
    for seconds in (1000, 30):
        await skip(seconds)
        await runtime.advance(run.id)
        assert (await run.status(), ledger.in_place) == (
            "paused" if hangs else "completed",
            ["ship"],
        )
    await skip(11)
    await runtime.advance(run.id)
    assert ledger.in_place == ([] if hangs else ["ship"])


async def test_a_race_that_was_won_can_still_lose(runtime, ledger):
    a, b, c = ledger.steps("a b c")

    @reactor
    def saga():
        return first(a(), first(b(), c(), name="inner"), interrupt("i"))

    assert ((await saga.run()).value, ledger.in_place) == ("a", ["a"])


async def test_a_loser_cannot_halt_the_run(runtime, ledger):
    hold = Hold(then=Halt("too late"))
    slow, fast, then = ledger.steps("slow fast then", slow=hold, then=hold.release)

    @reactor
    def saga():
        return interrupt("go", after=[then(first(slow(), fast()))], timeout=0.05, default=1)

    async with Worker(runtime):
        await reaches(await saga.start(), "completed")


async def test_the_value_of_a_race_is_that_of_a_caught_winner(runtime, ledger):
    a = ledger.step("a")

    @reactor
    def saga():
        return first(a.catch(), sleep(3600))

    outcome = await saga.run()
    assert outcome.value.value == (await runtime.get(outcome.run_id).value("first")).value == "a"


@pytest.mark.parametrize("ending", ["default", "fails", "drops out"])
async def test_a_timeout_beats_a_later_timer_however_late_a_worker_is(runtime, skip, ending):
    @reactor
    def saga():
        default = {"default": "default"} if ending == "default" else {}
        asked = interrupt("i", str, timeout=10, **default)
        return first(sleep(20), asked, tolerate=ending == "drops out")

    run = runtime.get((await saga.run()).run_id)
    await skip(60)
    outcome = await runtime.advance(run.id)
    assert getattr(outcome, "value", "fails") == (None if ending == "drops out" else ending)


async def test_an_earlier_payload_for_a_child_beats_a_later_one(runtime):
    @reactor
    def escalate():
        return interrupt("director", bool)

    @reactor
    def saga():
        return first(interrupt("manager", bool), escalate())

    run = runtime.get((await saga.run()).run_id)
    await run.send("director", False)
    await run.send("manager", True)
    assert (await runtime.advance(run.id)).value is False
    assert (await run.inspect()).unapplied == ("manager",)


async def test_a_contender_that_lost_before_its_input_came_does_not_spoil_that_input(
    runtime, ledger
):
    hold = Hold()
    slow, fast, preview, book = ledger.steps("slow fast preview book", slow=hold)
    after = ledger.step("after", run=hold.release)

    @reactor
    def saga():
        quote = first(slow(), interrupt("never"), name="quote")
        after(first(preview(quote), fast(), name="shown"))
        return book(quote)

    assert (await saga.run()).value == "slow"


async def test_a_constant_default_is_converted_like_a_payload(runtime):
    @dataclass
    class Reply:
        text: str

    @reactor
    def saga():
        return interrupt("i", Reply, timeout=0, default={"text": "none"})

    async with Worker(runtime):
        await reaches(run := await saga.start(), "completed")
    assert (await run.result()).value == Reply("none")


async def test_a_loser_does_not_halt_the_runs_behind_it_at_an_ordered_lock(runtime, ledger):
    holding, winning = Hold(), Hold()
    slow = ledger.step("slow", run=holding, gates=[OrderedLock("o")], cancellable=True)
    fast, later = ledger.step("fast", run=winning), ledger.step("later", gates=[OrderedLock("o")])

    @reactor
    def racing():
        first(slow(), fast())

    @reactor
    def behind():
        return later()

    running = [asyncio.ensure_future(racing.run())]
    await holding.reached()
    running.append(asyncio.ensure_future(behind.using(id="behind").run()))
    await node_waits(runtime.get("behind"), "later")
    winning.release()
    assert [outcome.status for outcome in await asyncio.gather(*running)] == ["completed"] * 2


async def test_a_loser_leaves_the_line_at_a_gate_before_its_other_steps_settle(runtime, ledger):
    holder = ledger.step("holder", run=(holding := Hold()), gates=[Lock("l")])
    waits = ledger.step("waits", gates=[Lock("l")])
    slow, wins = ledger.steps("slow wins", slow=(settling := Hold()), wins=(winning := Hold()))

    @reactor
    def other():
        holder()

    @reactor
    def loser():
        slow(), waits()

    @reactor
    def saga():
        return first(loser(), wins())

    async def in_line(count):
        return sum(gate.waiters for gate in await runtime.gates()) == count

    holds = asyncio.ensure_future(other.run())
    await holding.reached()
    running = asyncio.ensure_future(saga.run())
    await eventually(lambda: in_line(1))
    winning.release()
    await eventually(lambda: in_line(0))
    settling.release()
    holding.release()
    assert (await running).value == "wins"
    await holds


async def test_a_cancellable_step_outside_a_race_is_left_alone(runtime, ledger):
    bystander = ledger.step("bystander", run=(hold := Hold()), cancellable=True)
    wins, follows = ledger.steps("wins follows", wins=hold.reached, follows=hold.release)

    @reactor
    def saga():
        return bystander(), follows(first(wins(), sleep(3600)))

    assert list((await saga.run()).value) == ["bystander", "wins"]
    assert hold.cancellations == 0


@pytest.mark.parametrize("nested", [False, True])
async def test_a_contender_starts_when_its_input_comes_after_its_delay(runtime, ledger, nested):
    slow, late = ledger.steps("slow late", slow=(hold := Hold()))

    @reactor
    def saga():
        delayed = late.options(after=[sleep(0, name="delay")])(slow())
        if nested:
            delayed = first(delayed, interrupt("inner"), name="within")
        return first(delayed, interrupt("outer"))

    async def delay_is_over():
        return (await states(runtime.get("r")))["delay"] == "completed"

    running = asyncio.ensure_future(saga.using(id="r").run())
    await hold.reached()
    await eventually(delay_is_over)
    hold.release()
    assert (await running).unwrap() == "slow"
