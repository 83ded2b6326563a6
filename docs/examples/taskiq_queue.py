"""Drives runs from a Taskiq queue, with no asyncreactor worker.

Run it with `python docs/examples/taskiq_queue.py`. A listener sends a message whenever a run needs
work, and the task calls `runtime.advance`. Put your own broker in place of the in-memory one.
"""

import asyncio
from datetime import UTC, datetime

from taskiq import InMemoryBroker

from asyncreactor import Runtime, reactor, sleep, step
from asyncreactor.events import Event, RunQueued

broker = InMemoryBroker()


@step
async def charge(order: int) -> str:
    print("charged order", order)
    return f"payment-{order}"


@step
async def ship(payment: str) -> str:
    print("shipped against", payment)
    return "parcel-1"


@reactor
def fulfil(order: int) -> str:
    payment = charge(order)
    return ship.options(after=[sleep(0.2, after=[payment])])(payment)


@broker.task
async def advance(run_id: str, due: float) -> None:
    # For long waits, use your broker's delayed delivery in place of this sleep.
    await asyncio.sleep(due - datetime.now(UTC).timestamp())
    await runtime.advance(run_id)


async def enqueue(event: Event) -> None:
    if isinstance(event, RunQueued):
        await advance.kiq(event.run_id, event.due.timestamp())


runtime = Runtime(reactors=[fulfil], listeners=[enqueue])


async def main() -> None:
    async with runtime:
        await broker.startup()
        run = await fulfil.start(17)
        print("done:", (await run.result(timeout=30)).unwrap())
        await broker.wait_all()
        await broker.shutdown()


if __name__ == "__main__":
    asyncio.run(main())
