"""A process of the chaos run: `member.py worker|caller NAME URL LOG RUNS_PER_SECOND`.

One whose name begins with `OLD` runs on release 0.1.0.
"""

import asyncio
import itertools
import signal
import sys
from functools import partial

import asyncreactor as ar
from tests.chaos.orders import OLD, TURNS, order
from tests.chaos.transfers import LEASE, REACTORS, Log

MOST_IN_FLIGHT = 100
#: An orphan ends by itself.
LONGEST_LIFE = 1800


async def work(runtime):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with ar.Worker(runtime, grace=0.5):
        await stop.wait()


async def attend(run, status):
    """Give a run what it needs from outside. Gives its outcome, if that took it further."""
    saga, _, refuses = order(run.id)
    if saga.name == "approved" and status == "paused":
        return await run.resume("approval", True)
    if saga.name == "held" and status == "aborted" and refuses:
        return await run.undo()
    for number in range(TURNS) if saga.name == "messaged" else ():
        if await run.send("letter", number, id=str(number)):
            await asyncio.sleep(0.05)
    return None


async def send(runtime, reactors, log, run_id, number):
    saga, *inputs = order(run_id)
    chosen, run = reactors[saga.name].using(id=run_id), runtime.get(run_id)
    log.write("ask", run_id)
    try:
        if number % 4 == 3:
            await chosen.start(*inputs)
            log.write("told", run_id, result="pending")
            await attend(run, "pending")
            return
        outcome = await chosen.run(*inputs)
        outcome = await attend(run, outcome.status) or outcome
        log.write("told", run_id, result=outcome.status)
    except (ar.Busy, ar.LeaseLost, ar.StoreUnavailable) as error:
        log.write("refused", run_id, result=type(error).__name__)


async def call(name, send, rate):
    room, loop = asyncio.Semaphore(MOST_IN_FLIGHT), asyncio.get_running_loop()
    due = loop.time()
    async with asyncio.TaskGroup() as sending:
        for number in itertools.count():
            await room.acquire()
            task = sending.create_task(send(f"{name}-{number}", number))
            task.add_done_callback(lambda _: room.release())
            due = max(due + 1 / rate, loop.time() - 1)
            await asyncio.sleep(due - loop.time())


async def main(role, name, url, log_path, rate):
    log, reactors, stored = Log(log_path), {each.name: each for each in REACTORS}, []
    options = {"lease_ttl": LEASE, "state": log, "handle_signals": role == "caller"}
    assert hasattr(ar, "Schedule") != name.startswith(OLD), f"{name} has imported {ar.__file__}"
    if not name.startswith(OLD):
        from tests.chaos import constructs

        reactors |= {each.name: each for each in constructs.REACTORS}
        options["schedules"], stored = [constructs.DECLARED], [constructs.STORED]
    async with asyncio.timeout(LONGEST_LIFE):
        while True:
            opened = False
            try:
                async with ar.Runtime(url, reactors=[*reactors.values()], **options) as runtime:
                    for schedule in stored:
                        await runtime.schedules.put(schedule)
                    opened = True
                    print("ready")
                    if role == "worker":
                        return await work(runtime)
                    return await call(name, partial(send, runtime, reactors, log), float(rate))
            except ar.StoreUnavailable:
                if opened:
                    raise
                await asyncio.sleep(0.2)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
