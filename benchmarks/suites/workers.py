"""How soon an idle worker takes a run, and what stored runs cost it and Redis."""

import asyncio
import time
from dataclasses import dataclass
from statistics import median

from redis.asyncio import Redis

from asyncreactor import Runtime
from benchmarks import sagas
from benchmarks.harness import servers
from benchmarks.harness.children import Child, child
from benchmarks.harness.machine import resident_megabytes
from benchmarks.harness.meter import Usage, usage, usage_per_second
from benchmarks.options import Options
from benchmarks.results import Section
from benchmarks.work import expect
from benchmarks.workloads import in_slots, p99

TIMER = 2.0
#: One heartbeat and two sweeps, at the default lease.
IDLE = 10


@dataclass(frozen=True)
class Reading:
    pick_ups: list[float]
    idle: Usage
    per_due_run: Usage
    megabytes: float


async def pick_ups(worker: Child, count: int) -> list[float]:
    """Milliseconds from just before `start` to the first line of the step, in the worker."""
    times = []
    for _ in range(count):
        await asyncio.sleep(0.01)
        began = time.monotonic()
        run = await sagas.stamped.start()
        process, entered = (await run.result(timeout=60)).unwrap()
        expect("the process that ran the step", process, worker.process.pid)
        times.append((entered - began) * 1000)
    return times


async def until_called(worker: Child, name: str, times: int) -> None:
    async with asyncio.timeout(300):
        while await worker.ask({"calls": name}) < times:  # noqa: ASYNC110 (another process)
            await asyncio.sleep(0.05)
    # The last bodies have run, and their records are still on the way to Redis.
    await asyncio.sleep(0.3)
    expect(f"calls of {name!r}", await worker.ask({"calls": name}), times)


async def cost_of_due_runs(worker: Child, redis: Redis, count: int) -> Usage:
    """What Redis does to store a delayed run, hand it out when due, and finish it."""
    done = await worker.ask({"calls": "due"})
    before = await usage(redis)
    await in_slots(sagas.counted.using(delay=TIMER).start, ["due"] * count)
    await until_called(worker, "due", done + count)
    used = await usage(redis) - before
    return Usage(used.commands / count, used.milliseconds / count)


async def put_to_sleep(worker: Child, count: int) -> float:
    """Gives the worker's resident megabytes afterwards."""
    asleep = await worker.ask({"calls": "asleep"})
    await in_slots(lambda _: sagas.sleeper.start(), range(count))
    await until_called(worker, "asleep", asleep + count)
    return resident_megabytes(worker.process.pid)


async def read(worker: Child, redis: Redis, options: Options) -> Reading:
    return Reading(
        await pick_ups(worker, 50 * options.rounds(3)),
        await usage_per_second(redis, IDLE),
        await cost_of_due_runs(worker, redis, options.scaled(2_000)),
        resident_megabytes(worker.process.pid),
    )


def record(section: Section, label: str, reading: Reading) -> None:
    section.add(f"Pick-up, {label}: median", reading.pick_ups, "ms", ("under", 10))
    section.add(f"Pick-up, {label}: p99", p99(reading.pick_ups), "ms")
    section.add(f"Idle sweeps, {label}: Redis commands", reading.idle.commands, "per s")
    section.add(f"Idle sweeps, {label}: Redis processor", reading.idle.milliseconds, "ms per s")
    section.add(f"Each due run, {label}: Redis commands", reading.per_due_run.commands, "")
    section.add(f"Each due run, {label}: Redis processor", reading.per_due_run.milliseconds, "ms")
    section.add(f"Worker memory, {label}", reading.megabytes, "MB")


async def run(options: Options, section: Section) -> None:
    sleepers = options.scaled(100_000)
    with servers.redis() as url:
        async with child("worker", url=url) as worker, Runtime(url), Redis.from_url(url) as redis:
            await worker.receive()
            empty = await read(worker, redis, options)
            record(section, "none asleep", empty)
            early = await put_to_sleep(worker, sleepers // 5)
            await put_to_sleep(worker, sleepers - sleepers // 5)
            full = await read(worker, redis, options)
            record(section, f"{sleepers:,} asleep", full)
            expect("sleepers that woke early", await worker.ask({"calls": "awake"}), 0)

    ratios = {
        "Pick-up": median(full.pick_ups) / median(empty.pick_ups),
        "Commands of idle sweeps": full.idle.commands / empty.idle.commands,
        "Redis time for each due run": full.per_due_run.milliseconds
        / empty.per_due_run.milliseconds,
    }
    for name, ratio in ratios.items():
        section.add(f"{name}, with sleepers over without", ratio, "x", ("at most", 1.5))
    growth = (full.megabytes - early) * 1e6 / (sleepers - sleepers // 5)
    section.add("Worker memory for each sleeping run", growth, "bytes", ("under", 50))
    section.notes.append(
        "Every sleeper ran a step on this worker before its one-day timer. The aim is no cost at "
        "all: 1.5x leaves room for noise, and 50 bytes is less than a run id takes in Python. "
        "Memory for each is counted after the first fifth, which brings the worker to full load."
    )
