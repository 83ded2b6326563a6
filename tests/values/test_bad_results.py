"""A result that cannot be kept fails its step, whose effect is still cleaned up."""

from dataclasses import dataclass
from typing import Any

import pytest

from asyncreactor import Failure, InvalidInput, Retry, RunNotFound, Success, reactor, step
from tests.running.harness import at_every_depth, chain


@dataclass
class Payment:
    cents: int


def nested(levels):
    value = 0
    for _ in range(levels):
        value = [value]
    return value


def circular():
    value = []
    value.append(value)
    return value


BAD = {
    "wrong-type": (int, "seven"),
    "none": (Payment, None),
    "not-none": (None, 1),
    "wrong-field": (Payment, Payment("seven")),
    "wrong-item": (list[Payment], [Payment(1), 2]),
    "unstorable": (Any, object()),
    "circular": (Any, circular()),
    "too-deep": (Any, nested(5000)),
}


def returning(annotation, value, ledger):
    @step(retry=Retry(attempts=3, delay=0))
    async def pay() -> annotation:
        ledger.record("run pay")
        return value

    return pay


@pytest.mark.parametrize("case", BAD)
async def test_it_is_compensated_and_not_retried(runtime, ledger, case):
    pay = returning(*BAD[case], ledger)
    pay.undo(lambda result: ledger.record("undo pay"))
    pay.compensate(lambda error: ledger.record("compensate pay"))

    outcome = await chain(ledger.step("a"), pay).run()
    assert isinstance(outcome, Failure)
    assert "pay" in str(outcome.error)
    assert outcome.rollback_failures == ()
    assert ledger.events == ["run a", "run pay", "compensate pay", "undo a"]


@at_every_depth
async def test_with_only_an_undo_that_gets_the_live_result(runtime, ledger, depth):
    connection, undone = object(), []
    pay = returning(Any, connection, ledger)

    @pay.undo
    async def close(result):
        undone.append(result)

    outcome = await depth.wrap(chain(pay)).run()
    assert outcome.path == f"{depth.prefix}pay"
    assert outcome.rollback_failures == ()
    assert undone == [connection]
    assert ledger.events == ["run pay"]


@step
async def filler(size: int) -> bytes:
    return bytes(size)


@step
async def tower(levels: int):
    return nested(levels)


@reactor
def fill(size: int):
    filler(size)


@reactor
def stack(levels: int):
    tower(levels)


@reactor
def take(payload):
    return payload


async def test_a_value_is_at_most_64_mib_by_default(runtime):
    assert isinstance(await fill.run(2**21), Success)
    outcome = await fill.run(64 * 2**20 + 1)
    assert "filler" in str(outcome.error)
    assert "max_value_size" in str(outcome.error)


async def test_the_size_limit_is_configurable_and_covers_inputs(open_runtime):
    async with open_runtime(max_value_size=1000) as runtime:
        assert isinstance(await fill.run(900), Success)
        assert isinstance(await fill.run(1001), Failure)
        with pytest.raises(InvalidInput, match="max_value_size"):
            await take.using(id="big").run(bytes(1001))
        with pytest.raises(RunNotFound):
            await runtime.get("big").status()


@pytest.mark.parametrize(("options", "limit"), [({}, 32), ({"max_depth": 40}, 40)], ids=str)
async def test_nesting_is_limited(open_runtime, options, limit):
    async with open_runtime(**options):
        assert isinstance(await stack.run(limit), Success)
        outcome = await stack.run(limit + 1)
        assert "tower" in str(outcome.error)
        assert "max_depth" in str(outcome.error)
        with pytest.raises(InvalidInput, match="max_depth"):
            await take.run(nested(limit + 1))


@pytest.mark.parametrize(("options", "limit"), [({}, 256), ({"max_id_length": 8}, 8)], ids=str)
async def test_a_run_id_is_limited_in_characters(open_runtime, options, limit):
    async with open_runtime(**options):
        assert (await take.using(id="é" * limit).run(1)).run_id == "é" * limit
        with pytest.raises(InvalidInput, match=str(limit)):
            await take.using(id="x" * (limit + 1)).run(1)
        with pytest.raises(InvalidInput):
            await take.using(id="").run(1)
