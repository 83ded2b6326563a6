"""Whole sagas, event by event."""

from asyncreactor import (
    Aborted,
    Cancelled,
    Failure,
    Halt,
    Halted,
    Retry,
    Skip,
    Success,
    reactor,
    transform,
)
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere
from tests.support.ledger import Hold

pytestmark = at_every_depth


async def test_success_runs_no_hook(runtime, ledger, depth):
    outcome = await depth.wrap(chain(*ledger.steps("a b c"))).run()
    assert isinstance(outcome, Success)
    assert outcome.value == "c"
    assert depth.events(ledger) == ["run a", "run b", "run c"]


async def test_a_failure_in_the_middle(runtime, ledger, depth):
    outcome = await depth.wrap(chain(*ledger.steps("a b c", b=ValueError()))).run()
    assert isinstance(outcome, Failure)
    assert (outcome.step, outcome.path) == (depth.top_node("b"), f"{depth.prefix}b")
    assert outcome.rollback_failures == ()
    assert depth.events(ledger) == ["run a", "run b", "compensate b", "undo a"]
    assert ledger.in_place == []


async def test_an_undo_that_raises(runtime, ledger, depth):
    error, stuck = ValueError(), OSError()
    a, c = ledger.steps("a c", c=error)
    outcome = await depth.wrap(chain(a, ledger.step("b", undo=stuck), c)).run()
    assert depth.events(ledger) == ["run a", "run b", "run c", "compensate c", "undo b", "undo a"]
    assert outcome.error is error
    [left] = outcome.rollback_failures
    assert (left.path, left.kind, left.reason) == (f"{depth.prefix}b", "undo", "raised")
    assert left.error is stuck


async def test_a_skipped_step_is_not_undone(runtime, ledger, depth):
    steps = ledger.steps("a b c", b=Skip("nothing to do"), c=ValueError())
    assert isinstance(await depth.wrap(chain(*steps)).run(), Failure)
    assert depth.events(ledger) == ["run a", "run b", "run c", "compensate c", "undo a"]


async def test_a_transform_that_raises(runtime, ledger, depth):
    a, b = ledger.step("a"), ledger.step("b", retry=Retry(attempts=3, delay=0))
    calls = []

    @reactor
    def flow():
        b(transform(lambda value: calls.append(value) or 1 / 0, a()))

    outcome = await depth.wrap(flow).run()
    assert (outcome.step, outcome.path) == (depth.top_node("b"), f"{depth.prefix}b")
    assert isinstance(outcome.error, ZeroDivisionError)
    assert outcome.rollback_failures == ()
    assert calls == ["a"]
    assert depth.events(ledger) == ["run a", "undo a"]


async def test_three_attempts_and_one_compensate(runtime, ledger, depth):
    b = ledger.step("b", run=ValueError(), retry=Retry(attempts=3, delay=0))
    assert isinstance(await depth.wrap(chain(ledger.step("a"), b)).run(), Failure)
    assert depth.events(ledger) == ["run a", "run b", "run b", "run b", "compensate b", "undo a"]


async def test_a_completed_child_is_undone_as_a_unit(runtime, ledger, depth):
    a, c1, c2, b = ledger.steps("a c1 c2 b", b=ValueError())
    await depth.wrap(chain(a, chain(c1, c2, name="child"), b)).run()
    assert depth.events(ledger) == [
        *["run a", "run c1", "run c2", "run b"],
        *["compensate b", "undo c2", "undo c1", "undo a"],
    ]


async def test_a_failed_child_rolls_back_before_its_parent(runtime, ledger, depth):
    a, c1, c2, b = ledger.steps("a c1 c2 b", c2=ValueError())
    outcome = await depth.wrap(chain(a, chain(c1, c2, name="child"), b)).run()
    assert (outcome.step, outcome.path) == (depth.top_node("child"), f"{depth.prefix}child.c2")
    assert depth.events(ledger) == [
        *["run a", "run c1", "run c2"],
        *["compensate c2", "undo c1", "undo a"],
    ]


async def test_a_halt_in_a_child_ends_the_whole_run(runtime, ledger, depth):
    a, c1, c2, b = ledger.steps("a c1 c2 b", c2=Halt("duplicate"))
    outcome = await depth.wrap(chain(a, chain(c1, c2, name="child"), b)).run()
    assert isinstance(outcome, Halted)
    assert (outcome.reason, outcome.path) == ("duplicate", f"{depth.prefix}child.c2")
    assert depth.events(ledger) == ["run a", "run c1", "run c2"]


async def test_cancelled_in_a_step_then_undone(open_runtime, ledger, depth):
    hold = Hold()
    flow = depth.wrap(chain(*ledger.steps("a b", b=hold)))
    await cut_off(open_runtime, flow, at=hold)
    assert depth.events(ledger) == ["run a", "run b"]

    async with elsewhere(open_runtime, flow) as run:
        aborted = await run.result()
        assert isinstance(aborted, Aborted)
        assert aborted.interrupted == (f"{depth.prefix}b",)
        assert isinstance(await run.undo(), Cancelled)
    assert depth.events(ledger) == ["compensate b", "undo a"]


async def test_cancelled_in_a_compensate_then_undone(open_runtime, ledger, depth):
    hold = Hold()
    flow = depth.wrap(chain(ledger.step("a"), ledger.step("b", run=ValueError(), compensate=hold)))
    await cut_off(open_runtime, flow, at=hold)
    assert depth.events(ledger) == ["run a", "run b", "compensate b"]

    async with elsewhere(open_runtime, flow) as run:
        assert await run.status() == "aborted"
        assert isinstance(await run.undo(), Cancelled)
    assert depth.events(ledger) == ["compensate b", "undo a"]
