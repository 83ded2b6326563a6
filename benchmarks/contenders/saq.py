"""saq, a job queue: `Queue.map`, with a worker in the same process. It has no rollback."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from saq import Queue, Worker

from benchmarks import work
from benchmarks.work import Result

PACKAGES = ("saq", "redis", "hiredis")


async def apply(_context: object, *, item: int) -> Result:
    return await work.apply(item)


class Saq:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    async def fan_out(self, items: list[int]) -> Any:
        return await self.queue.map("apply", [{"item": item} for item in items])


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Saq]:
    queue = Queue.from_url(url)
    await queue.connect()
    # A worker sweeps as it starts, and aborts any job that it catches being dequeued. A sweep
    # locks others out for a minute, so do it while the queue is empty.
    await queue.sweep()
    worker = Worker(queue, functions=[apply], concurrency=work.IN_FLIGHT)
    working = asyncio.create_task(worker.start())
    try:
        yield Saq(queue)
    finally:
        await worker.stop()
        await working
        await queue.disconnect()
