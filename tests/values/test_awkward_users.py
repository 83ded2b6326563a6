"""Code that is reasonable, though it does not follow the main path."""

import asyncio
from dataclasses import dataclass

import pytest

from asyncreactor import Fail, Results, Retry, reactor, step


async def test_a_check_that_depends_on_the_time_does_not_block_an_undo(runtime):
    expired, released = [], []

    @dataclass
    class Quote:
        cents: int

        def __post_init__(self):
            if expired:
                raise ValueError("the quote has expired")

    @step
    async def quote() -> Quote:
        return Quote(5)

    quote.undo(lambda given: released.append((type(given), given.cents)))

    @reactor
    def flow():
        quote()

    outcome = await flow.run()
    expired.append(True)
    assert (await runtime.get(outcome.run_id).undo()).rollback_failures == ()
    assert released == [(Quote, 5)]


async def test_a_fail_from_a_task_group_is_still_a_fail(runtime):
    calls = []

    async def decline():
        raise Fail("declined", code=402)

    @step(retry=Retry(delay=0))
    async def charge() -> None:
        calls.append(1)
        async with asyncio.TaskGroup() as group:
            group.create_task(decline())

    @reactor
    def flow():
        charge()

    assert ((await flow.run()).error.code, calls) == (402, [1])


async def test_plain_functions_read_results_with_for(runtime):
    undone = []

    @step
    async def double(item: int) -> int:
        return 2 * item

    @step
    def total(results: Results[int]) -> int:
        return sum(results)

    @reactor
    def flow(items: list[int]):
        doubled = double.map(items, lazy=True, undo_all=lambda results: undone.extend(results))
        return total(doubled), doubled

    outcome = await flow.run(list(range(1200)))
    summed, results = outcome.unwrap()
    assert summed == 1199 * 1200
    with pytest.raises(TypeError, match="async for"):
        iter(results)
    await runtime.get(outcome.run_id).undo()
    assert undone == list(range(0, 2400, 2))
