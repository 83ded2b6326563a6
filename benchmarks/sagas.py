"""The reactors of the suites that measure asyncreactor alone."""

import os
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta

from asyncreactor import Results, reactor, sleep, step
from benchmarks import work
from benchmarks.contenders.ours import apply, fail
from benchmarks.work import IN_FLIGHT, Result

calls: Counter[str] = Counter()


@reactor
def distributed(items: list[int]) -> list[Result]:
    return apply.map(items, concurrency=IN_FLIGHT, distribute=True)


@dataclass(frozen=True)
class Payment:
    id: int
    amount: int


@step
async def apply_typed(item: int) -> Payment:
    return Payment(**await work.apply(item))


@reactor
def typed(items: list[int]) -> list[Payment]:
    return apply_typed.map(items, concurrency=IN_FLIGHT)


async def revert_all(results: Results[Result]) -> None:
    async for result in results:
        await work.revert(result)


@reactor
def undone_at_once(items: list[int]) -> None:
    fail.options(after=[apply.map(items, concurrency=IN_FLIGHT, undo_all=revert_all)])()


@step
async def numbers(count: int) -> AsyncIterator[int]:
    for number in range(count):
        yield number


@step
async def read_then_fail(results: Results[Result]) -> None:
    read = 0
    async for result in results:
        if result != {"id": read, "amount": read * 3}:
            raise work.WrongResult(f"element {read} is {result!r}")
        read += 1
    work.expect("results read", read, len(work.tally.applied))
    raise work.LateFailure


@reactor
def streamed(count: int) -> None:
    read_then_fail(apply.map(numbers(count), concurrency=IN_FLIGHT, lazy=True))


@step
async def stamp() -> tuple[int, float]:
    """Where and when this step began. Processes of one machine share the monotonic clock."""
    return os.getpid(), time.monotonic()


@reactor
def stamped() -> tuple[int, float]:
    return stamp()


@step
async def count(name: str) -> None:
    calls[name] += 1


@reactor
def counted(name: str) -> None:
    count(name)


@reactor
def sleeper() -> None:
    night = sleep(timedelta(days=1), name="night", after=[count("asleep")])
    count.options(name="wake", after=[night])("awake")
