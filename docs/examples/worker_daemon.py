"""A worker daemon that serves orders until stopped, and a client that places one.

    python worker_daemon.py             # the daemon: start as many as you like
    python worker_daemon.py order 17    # in another terminal

Both use ASYNCREACTOR_URL, or else a SQLite file in the working directory. Kill the daemon while
an order is being packed, start it again, and the order is finished without a second charge.
`asyncreactor worker worker_daemon:runtime` does the same as `serve` below.
"""

import asyncio
import signal
import sys

from asyncreactor import Retry, Runtime, Worker, reactor, sleep, step


@step
async def charge(order: int) -> str:
    print("charged order", order)
    return f"payment-{order}"


@charge.undo
async def refund(payment: str) -> None:
    print("refunded", payment)


@step(retry=Retry(attempts=5))
async def pack(order: int) -> str:
    print("packing order", order)
    await asyncio.sleep(1)
    return f"parcel-{order}"


@step
async def send_receipt(order: int, payment: str) -> None:
    print("sent the receipt for order", order, "with", payment)


@reactor
def fulfil(order: int) -> str:
    payment = charge.options(handoff="after")(order)  # The client charges. A worker does the rest.
    send_receipt.spawn(order, payment)
    time_to_cancel = sleep(0.2, after=[payment])
    return pack.options(after=[time_to_cancel])(order)


runtime = Runtime(reactors=[fulfil], lease_ttl=5)


async def serve() -> None:
    async with runtime:
        worker = Worker(runtime, concurrency=50, grace=10)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, worker.stop)
        await worker.run()


async def place(order: int) -> None:
    async with runtime:
        outcome = await fulfil.using(id=f"order-{order}").run(order)
        print("order", order, "is", outcome.status)
        print("shipped in", (await runtime.get(outcome.run_id).result()).unwrap())


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            asyncio.run(serve())
        case ["order", number] if number.isdecimal():
            asyncio.run(place(int(number)))
        case _:
            sys.exit(__doc__)
