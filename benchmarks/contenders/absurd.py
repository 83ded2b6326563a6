"""Absurd: a task of checkpointed steps, with its worker in the same process.

A client has one connection, so several share the sagas. The steps of a map are all in one task.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import psycopg
from absurd_sdk import AsyncAbsurd, AsyncTaskContext
from absurdctl import BUNDLED_SCHEMA_SQL

from benchmarks import work
from benchmarks.work import IN_FLIGHT, Result
from benchmarks.workloads import in_slots

PACKAGES = ("absurd-sdk", "psycopg")
CLIENTS = 8
POLL = 0.005


async def saga(state: Result, context: AsyncTaskContext) -> Result:
    for number in range(work.STEPS):
        state = await context.step(f"step{number}", partial(work.advance, state))
    return state


async def each(
    context: AsyncTaskContext, function: Callable[[Any], Awaitable[Any]], items: list[Any]
) -> list[Any]:
    results: list[Any] = [None] * len(items)

    async def one(n: int) -> None:
        results[n] = await context.step(f"{function.__name__}{n}", partial(function, items[n]))

    await in_slots(one, range(len(items)))
    return results


async def fan_out(items: list[int], context: AsyncTaskContext) -> list[Result]:
    return await each(context, work.apply, items)


async def fail() -> None:
    raise work.LateFailure


async def fan_out_and_fail(items: list[int], context: AsyncTaskContext) -> None:
    results = await fan_out(items, context)
    try:
        await context.step("fail", fail)
    except work.LateFailure:
        await each(context, work.revert, results[::-1])


class Absurd:
    """As its manual has it: a worker polls for tasks, and a caller for the result."""

    def __init__(self, clients: list[AsyncAbsurd]) -> None:
        self._clients = itertools.cycle(clients)
        self.saga = partial(self._run, "saga")
        self.fan_out = partial(self._run, "fan_out")
        self.fan_out_and_fail = partial(self._run, "fan_out_and_fail")

    async def _run(self, task: str, parameters: Any) -> Any:
        client = next(self._clients)
        ended = await self._finish(client, (await client.spawn(task, parameters))["task_id"])
        work.expect("a task's state", ended.state, "completed")
        return ended.result

    async def _finish(self, client: AsyncAbsurd, task_id: str) -> Any:
        return await client.await_task_result(task_id)


class Inline(Absurd):
    """At its fastest: each caller works off one task itself, so nobody waits for a poll."""

    async def _finish(self, client: AsyncAbsurd, task_id: str) -> Any:
        await client.work_batch()
        while True:
            found = await client.fetch_task_result(task_id)
            if found.state not in ("pending", "running"):
                return found
            await asyncio.sleep(POLL)  # Another caller has claimed it.


@asynccontextmanager
async def _clients(url: str) -> AsyncIterator[list[AsyncAbsurd]]:
    with psycopg.connect(url) as database:
        database.execute(BUNDLED_SCHEMA_SQL)
    clients = [AsyncAbsurd(url) for _ in range(CLIENTS)]
    try:
        for client in clients:
            await client.create_queue()
            for task in (saga, fan_out, fan_out_and_fail):
                client.register_task(task.__name__)(task)
        yield clients
    finally:
        for client in clients:
            await client.close()


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Absurd]:
    async with _clients(url) as clients, asyncio.TaskGroup() as workers:
        for client in clients:
            share = -(-IN_FLIGHT // CLIENTS)
            # Eight workers that each poll every 40 ms make one poll in 5 ms.
            workers.create_task(
                client.start_worker(concurrency=share, poll_interval=POLL * CLIENTS)
            )
        try:
            yield Absurd(clients)
        finally:
            for client in clients:
                client.stop_worker()


@asynccontextmanager
async def connect_inline(url: str) -> AsyncIterator[Inline]:
    async with _clients(url) as clients:
        yield Inline(clients)
