"""The application that real worker processes serve. Run as a program, it is a caller.

A step whose event is named in $STUCK waits until the log has "unblock". With $BLOCK_LOOP, it
blocks the event loop while it does.
"""

import asyncio
import os
import time
from contextlib import asynccontextmanager

from asyncreactor import Runtime, Worker, reactor, step
from tests.support.processes import EffectLog
from tests.support.sagas import RUN_ID, chain

LEASE_TTL = 1.5
PAYOUT_CONCURRENCY = 20


def build(effects):
    def stuck(event):
        async def wait():
            while event == os.environ.get("STUCK") and "unblock" not in effects.events:
                if "BLOCK_LOOP" in os.environ:
                    time.sleep(0.01)
                else:
                    await asyncio.sleep(0.01)

        return wait

    a, c = effects.step("a"), effects.step("c")
    b = effects.step("b", run=stuck("run b"), undo=stuck("undo b"))
    return {
        "saga": chain(a, b, c),
        "failing": chain(a, b, effects.step("c", run=ValueError()), name="failing"),
        "mail": chain(effects.step("send"), name="mail", queue="mail"),
        "payout": payout(effects),
    }


def payout(effects):
    """Pays everyone, and then fails. Each way, it stands still half-way until the test says so."""

    async def act(verb, person):
        effects.record(f"{verb} {person}")
        signal = effects.path.with_name(f"{verb}.go")
        while (person >= 5000 if verb == "pay" else person < 5000) and not signal.exists():
            await asyncio.sleep(0.02)

    @step
    async def pay(person: int) -> int:
        await act("pay", person)
        return person

    @pay.undo
    async def refund(person: int) -> None:
        await act("refund", person)

    @reactor(name="payout")
    def saga(people: list[int]):
        opened = effects.step("open")()
        paid = pay.options(after=[opened]).map(
            people, concurrency=PAYOUT_CONCURRENCY, distribute=True, lazy=True
        )
        effects.step("close", run=ValueError()).options(after=[paid])()

    return saga


if "EFFECTS" in os.environ:
    effects = EffectLog(os.environ["EFFECTS"])
    sagas = build(effects)

    @asynccontextmanager
    async def resources():
        yield
        print("resources closed")

    runtime = Runtime(
        namespace=os.environ["NAMESPACE"],
        reactors=sagas.values(),
        lease_ttl=float(os.environ.get("LEASE_TTL", LEASE_TTL)),
        handle_signals="HANDLE_SIGNALS" in os.environ,
        lifespan=resources,
    )


def web():
    from fastapi import FastAPI

    @asynccontextmanager
    async def lifespan(app):
        async with runtime, Worker(runtime):
            yield

    return FastAPI(lifespan=lifespan)


async def call():
    async with runtime:
        await sagas["saga"].using(id=RUN_ID).run()


if __name__ == "__main__":
    asyncio.run(call())
