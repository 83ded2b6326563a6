"""An error is itself where it was raised, and a faithful record everywhere else."""

from dataclasses import dataclass
from decimal import Decimal

import pytest

from asyncreactor import Fail, Failure, RecordedError, RunFailed, step
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID


class CardDeclined(Exception):
    def __init__(self, *, card):
        super().__init__(f"card {card} was declined")


def failing(error, seen, hold=None):
    @step
    async def charge() -> None:
        raise error

    @charge.compensate
    async def void(error):
        seen.append(error)
        if hold:
            await hold()

    return chain(charge)


async def stored_error(open_runtime, flow):
    async with open_runtime():
        assert isinstance(await flow.using(id=RUN_ID).run(), Failure)
    async with elsewhere(open_runtime) as run:
        return (await run.result()).error


@at_every_depth
async def test_the_raising_process_gets_the_original(runtime, depth):
    error, seen = CardDeclined(card=4), []
    outcome = await depth.wrap(failing(error, seen)).run()
    assert outcome.error is error
    assert seen == [error]
    with pytest.raises(RunFailed, match="charge") as caught:
        outcome.unwrap()
    assert caught.value.__cause__ is error


@at_every_depth
async def test_another_runtime_gets_a_record(open_runtime, depth):
    seen, hold = [], Hold()
    flow = depth.wrap(failing(CardDeclined(card=4), seen, hold))
    await cut_off(open_runtime, flow, at=hold)
    async with elsewhere(open_runtime, flow) as run:
        outcome = await run.recover()

    for error in (outcome.error, seen[1]):
        assert isinstance(error, RecordedError)
        assert error.type_name.endswith("CardDeclined")
        assert error.message == "card 4 was declined"
        assert "raise error" in error.traceback
        assert "card 4 was declined" in str(error)


@at_every_depth
async def test_fail_is_a_fail_everywhere(open_runtime, depth):
    details = {"short_by": Decimal("0.50"), "tried": ("visa", "amex")}
    seen, hold = [], Hold()
    flow = depth.wrap(failing(Fail("no funds", code="funds", details=details), seen, hold))
    await cut_off(open_runtime, flow, at=hold)
    async with elsewhere(open_runtime, flow) as run:
        seen.append((await run.recover()).error)
    async with elsewhere(open_runtime) as run:
        seen.append((await run.result()).error)

    described = [(type(error), str(error), error.code, error.details) for error in seen]
    assert described == [(Fail, "no funds", "funds", details)] * 4


async def test_a_fail_with_unstorable_details_still_fails_as_itself(open_runtime):
    seen = []
    flow = failing(Fail("no funds", code="funds", details={"socket": object()}), seen)
    error = await stored_error(open_runtime, flow)
    assert (type(error), error.code) == (Fail, "funds")
    assert len(seen) == 1


async def test_a_traceback_keeps_the_100_frames_nearest_the_error(open_runtime):
    def ping(levels):
        return pong(levels - 1) if levels else 1 / 0

    def pong(levels):
        return ping(levels)

    @step
    async def dive() -> None:
        ping(150)

    error = await stored_error(open_runtime, chain(dive))
    assert error.traceback.count('File "') == 100
    assert "ZeroDivisionError" in error.traceback
    assert "in dive" not in error.traceback


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text for you")


@pytest.mark.parametrize(
    "error",
    [
        Unprintable(),
        OSError("no such file: \udcff"),
        ExceptionGroup("two", [KeyError(), OSError()]),
    ],
    ids=["unprintable", "surrogate", "group"],
)
async def test_awkward_errors_are_recorded_and_compensated(open_runtime, error):
    seen = []
    recorded = await stored_error(open_runtime, failing(error, seen))
    assert recorded.type_name.endswith(type(error).__name__)
    assert seen == [error]


async def test_the_cause_is_part_of_the_recorded_traceback(open_runtime):
    error = CardDeclined(card=4)
    error.__cause__ = ConnectionError("the bank hung up")
    assert "the bank hung up" in (await stored_error(open_runtime, failing(error, []))).traceback


async def test_a_subclass_of_fail_need_not_call_its_init(open_runtime):
    @dataclass
    class OverLimit(Fail):
        limit: int
        code = "over_limit"

    error, seen = OverLimit(500), []
    async with open_runtime():
        assert (await failing(error, seen).using(id=RUN_ID).run()).error is error
    assert seen == [error]
    async with elsewhere(open_runtime) as run:
        stored = (await run.result()).error
    assert (type(stored), stored.code, stored.details) == (Fail, "over_limit", None)
