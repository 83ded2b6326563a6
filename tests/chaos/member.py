"""A process of the chaos run: `member.py worker|caller NAME URL LOG RUNS_PER_SECOND`."""

import asyncio
import itertools
import signal
import sys

import asyncreactor as ar
from tests.chaos.transfers import LEASE, REACTORS, Log, order

MOST_IN_FLIGHT = 100
#: An orphan ends by itself.
LONGEST_LIFE = 1800


async def work(runtime):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with ar.Worker(runtime, grace=0.5):
        await stop.wait()


async def send(run_id, runtime, log, *, queued):
    chosen, *inputs = order(run_id)
    log.write("ask", run_id)
    try:
        if queued:
            await chosen.using(id=run_id).start(*inputs)
            return log.write("told", run_id, result="pending")
        outcome = await chosen.using(id=run_id).run(*inputs)
        if isinstance(outcome, ar.Paused):
            outcome = await runtime.get(run_id).resume("approval", True)
        log.write("told", run_id, result=outcome.status)
    except (ar.Busy, ar.LeaseLost, ar.StoreUnavailable) as error:
        log.write("refused", run_id, result=type(error).__name__)


async def call(runtime, name, log, rate):
    room, loop = asyncio.Semaphore(MOST_IN_FLIGHT), asyncio.get_running_loop()
    due = loop.time()
    async with asyncio.TaskGroup() as sending:
        for number in itertools.count():
            await room.acquire()
            task = sending.create_task(
                send(f"{name}-{number}", runtime, log, queued=number % 4 == 3)
            )
            task.add_done_callback(lambda _: room.release())
            due = max(due + 1 / rate, loop.time() - 1)
            await asyncio.sleep(due - loop.time())


async def main(role, name, url, log_path, rate):
    log = Log(log_path)
    options = {"lease_ttl": LEASE, "state": log, "handle_signals": role == "caller"}
    async with asyncio.timeout(LONGEST_LIFE):
        while True:
            opened = False
            try:
                async with ar.Runtime(url, reactors=REACTORS, **options) as runtime:
                    opened = True
                    print("ready")
                    job = (
                        work(runtime) if role == "worker" else call(runtime, name, log, float(rate))
                    )
                    return await job
            except ar.StoreUnavailable:
                if opened:
                    raise
                await asyncio.sleep(0.2)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
