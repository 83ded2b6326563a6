"""Each kind of event is delivered when it should be, with what it should carry."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from asyncreactor import (
    Halt,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Retry,
    RetryAfter,
    Semaphore,
    Skip,
    Worker,
    interrupt,
    reactor,
    sleep,
    transform,
)
from asyncreactor import events as e
from tests.observe.helpers import Heard, abort_at
from tests.support.ledger import Hold, at, times
from tests.support.sagas import RUN_ID, chain


async def test_a_success(listening, heard, ledger):
    before = datetime.now(UTC)
    a, b = ledger.steps("a b", a=lambda: asyncio.sleep(0.03), b=Skip())
    await chain(a, b).using(id=RUN_ID).run()

    ended = await heard.one(e.RunEnded)
    assert heard.story() == [
        *("RunStarted", "StepStarted a", "StepEnded a", "StepStarted b", "StepEnded b"),
        "RunEnded",
    ]
    assert {(event.run_id, event.reactor) for event in heard} == {(RUN_ID, "saga")}
    assert all(abs(event.time - before) < timedelta(seconds=60) for event in heard)
    first, second = heard.of(e.StepEnded)
    assert (first.attempt, first.skipped, second.skipped) == (1, False, True)
    assert 0.02 < first.duration <= ended.duration < 60
    assert (ended.status, ended.rollback_failures) == ("completed", 0)


async def test_a_failure_and_its_rollback(listening, heard, ledger):
    await chain(*ledger.steps("a b", b=ValueError("boom"))).run()

    assert (await heard.one(e.RunEnded)).status == "failed"
    assert heard.story()[3:] == [
        *("StepStarted b", "StepFailed b", "RunFailing b"),
        *("CompensateStarted b", "CompensateEnded b", "UndoStarted a", "UndoEnded a", "RunEnded"),
    ]
    for event in heard.of(e.StepFailed, e.RunFailing):
        assert str(event.error) == "ValueError: boom"


async def test_a_step_with_no_hook_has_no_hook_events(listening, heard, ledger):
    await chain(ledger.step("a", hooks=()), ledger.step("b", run=OSError(), hooks=())).run()
    await heard.one(e.RunEnded)
    assert heard.story(e.UndoStarted, e.UndoEnded, e.CompensateStarted, e.CompensateEnded) == []


async def test_hooks_that_fail(listening, heard, ledger):
    a = ledger.step("a", undo=OSError("no undo"))
    b = ledger.step("b", run=ValueError(), compensate=OSError("no compensate"))
    await chain(a, b).run()

    assert (await heard.one(e.RunEnded)).rollback_failures == 2
    assert heard.story()[-5:-1] == [
        *("CompensateStarted b", "CompensateFailed b", "UndoStarted a", "UndoFailed a"),
    ]
    assert [(f.reason, str(f.error)) for f in heard.of(e.CompensateFailed, e.UndoFailed)] == [
        ("raised", "OSError: no compensate"),
        ("raised", "OSError: no undo"),
    ]


async def test_a_step_that_never_began_fails_at_attempt_0(listening, heard, ledger):
    a = ledger.step("a")

    @reactor
    def saga(n: int):
        a(transform(lambda n: 1 // n, n))

    await saga.run(0)
    assert (await heard.one(e.StepFailed)).attempt == 0
    assert heard.of(e.StepStarted) == []


async def test_retries(listening, heard, ledger):
    errors = [OSError("first"), RetryAfter(0.01)]

    def flaky():
        if errors:
            raise errors.pop(0)

    await chain(ledger.step("a", run=flaky, retry=Retry(delay=0.01, jitter=0))).run()

    assert (await heard.one(e.StepEnded)).attempt == 2
    assert [event.attempt for event in heard.of(e.StepStarted)] == [1, 2, 2]
    spent, polled = heard.of(e.StepRetrying)
    assert (spent.attempt, str(spent.error), polled.error) == (1, "OSError: first", None)
    assert spent.due > spent.time


async def test_a_halt_and_an_undo_each_end_the_run(listening, heard, ledger):
    await chain(*ledger.steps("a b", b=Halt("enough"))).using(id=RUN_ID).run()
    await listening.get(RUN_ID).undo()
    assert [event.status for event in await heard.some(e.RunEnded, 2)] == ["halted", "cancelled"]


async def test_a_pause_and_a_resume(listening, heard, ledger):
    await chain(ledger.step("a"), partial(interrupt, "ok", bool)).using(id=RUN_ID).run()
    assert (await heard.one(e.RunPaused)).waiting == ("ok",)
    await listening.get(RUN_ID).resume("ok", True)
    await heard.one(e.RunEnded)
    assert heard.story()[3:] == ["RunPaused", "RunResumed ok", "RunEnded"]


async def test_an_abort_and_a_recovery(listening, heard, ledger):
    hold = Hold()
    await abort_at(hold, chain(ledger.step("a", run=hold)))
    aborted = await heard.one(e.RunAborted)
    assert aborted.interrupted == ("a",)
    assert "CancelledError" in str(aborted.cause)

    await listening.get(RUN_ID).recover()
    await heard.one(e.RunEnded)
    assert heard.story()[2:] == [
        *("RunAborted", "RunRecovered", "StepStarted a", "StepEnded a", "RunEnded"),
    ]


async def test_a_start_is_queued_for_its_time(listening, heard, ledger):
    await chain(ledger.step("a"), queue="video").using(delay=3600).start()
    queued = await heard.one(e.RunQueued)
    assert queued.queue == "video"
    assert (queued.due - queued.time).total_seconds() == pytest.approx(3600, abs=60)
    assert heard.story() == ["RunQueued"]


async def test_a_handoff_parks_and_queues(listening, heard, ledger):
    a, b = ledger.steps("a b")
    await chain(a.options(handoff="after"), b).run()
    await heard.one(e.RunQueued)
    assert "hand" in (await heard.one(e.RunParked)).reason


async def test_a_worker_parks_a_run_until_its_timer(listening, heard):
    await chain(partial(sleep, 3600)).start()
    async with Worker(listening):
        await heard.one(e.RunParked)
        _, again = await heard.some(e.RunQueued, 2)
    assert (again.due - again.time).total_seconds() == pytest.approx(3600, abs=60)


async def test_a_spawned_run_is_queued_under_its_own_id(listening, heard, ledger):
    child = chain(ledger.step("a"), name="child")

    @reactor
    def parent():
        child.spawn()

    await parent.using(id=RUN_ID).run()
    queued = await heard.one(e.RunQueued)
    assert (queued.reactor, await listening.get(queued.run_id).status()) == ("child", "pending")


async def test_map_progress_in_both_directions(listening, heard, ledger):
    each, last = ledger.steps("each last", last=ValueError())

    @reactor
    def saga():
        last(each.map(range(5), concurrency=1, batch_size=2))

    await saga.run()
    await heard.one(e.RunEnded)
    assert [(p.path, p.done, p.total, p.undoing) for p in heard.of(e.MapProgress)] == [
        *[("each", done, 5, False) for done in (2, 4, 5)],
        *[("each", done, 5, True) for done in (1, 3, 5)],
    ]
    assert heard.story(e.UndoEnded) == [f"UndoEnded each[{n}]" for n in (4, 3, 2, 1, 0)]


async def test_undo_all_is_one_undo_at_the_maps_path(listening, heard, ledger):
    each = ledger.step("each", run=at(2, ValueError()))

    @reactor
    def saga():
        each.map(range(3), concurrency=1, undo_all=lambda results: None)

    await saga.run()
    await heard.one(e.RunEnded)
    assert heard.story(e.UndoStarted, e.UndoEnded) == ["UndoStarted each", "UndoEnded each"]


async def test_gates_are_released_in_reverse_under_the_same_keys(listening, heard, ledger):
    a = ledger.step("a", gates=[Semaphore("pool", 2), Lock("account:{value}")])

    @reactor(gates=[OrderedLock("line:{n}")])
    def saga(n: int):
        a(n)

    await saga.run(7)
    await heard.some(e.GateReleased, 3)
    held = [("", "ordered_lock", "line:7"), ("a", "lock", "account:7"), ("a", "semaphore", "pool")]
    assert [(g.path, g.kind, g.key) for g in heard.of(e.GateAcquired)] == held
    assert [(g.path, g.kind, g.key) for g in heard.of(e.GateReleased)] == held[::-1]
    assert heard.of(e.GateWaiting) == []


async def test_a_rate_limit_and_a_period_are_gates_too(listening, heard, ledger):
    gates = [RateLimit("api", per_day=5), Period("digest", every="day")]
    await chain(ledger.step("a", gates=gates)).run()
    await heard.one(e.RunEnded)
    passed = {(gate.kind, gate.key) for gate in heard.of(e.GateAcquired)}
    assert passed == {("period", "digest"), ("rate_limit", "api")}


async def test_a_wait_at_a_gate(listening, heard, ledger):
    hold = Hold()
    saga = chain(ledger.step("a", run=times(1, hold), gates=[Lock("k")]))
    first = asyncio.create_task(saga.run())
    await hold.reached()
    second = asyncio.create_task(saga.using(id="second").run())
    waiting = await heard.one(e.GateWaiting)
    hold.release()
    await asyncio.gather(first, second)
    assert (waiting.run_id, waiting.path, waiting.kind, waiting.key) == ("second", "a", "lock", "k")


async def test_what_an_event_describes_is_already_stored(open_runtime, ledger):
    seen = []

    async def look(event):
        if isinstance(event, e.StepEnded):
            seen.append(await elsewhere.get(event.run_id).value(event.path))
        elif isinstance(event, e.RunEnded):
            seen.append(await elsewhere.get(event.run_id).status())

    async with open_runtime() as elsewhere, open_runtime(listeners=[look]) as runtime:
        await chain(*ledger.steps("a b")).using(runtime=runtime).run()
    assert seen == ["a", "b", "completed"]


async def test_a_reactors_listener_hears_only_its_runs(listening, heard, ledger):
    own = Heard()
    child = chain(ledger.step("a"), name="child")
    await chain(ledger.step("b"), name="other").run()
    await chain(child, listeners=[own]).run()

    await own.one(e.RunEnded)
    assert own.story() == ["RunStarted", "StepStarted child.a", "StepEnded child.a", "RunEnded"]
    assert {event.reactor for event in own} == {"saga"}
    assert len(await heard.some(e.RunEnded, 2)) == 2


async def test_a_childs_listener_hears_that_its_undo_failed(runtime, ledger):
    own = Heard()
    child = chain(ledger.step("a", undo=OSError()), name="child", listeners=[own])
    await chain(child, ledger.step("b", run=OSError())).run()

    await own.one(e.UndoFailed)
    assert own.story()[-2:] == ["UndoStarted child.a", "UndoFailed child.a"]
