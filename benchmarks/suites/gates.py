"""How soon a released lock reaches its next holder, and what waiting for one costs Redis."""

import asyncio
import time

from redis.asyncio import Redis

from asyncreactor import Runtime
from benchmarks import locks
from benchmarks.harness import servers
from benchmarks.harness.children import child
from benchmarks.harness.meter import usage, usage_per_second
from benchmarks.harness.network import relayed_redis
from benchmarks.locks import Turn, successions
from benchmarks.options import Options
from benchmarks.results import Section
from benchmarks.work import expect
from benchmarks.workloads import p99

HOLD = 0.015
SETTLE = 3.0


async def hand_over(options: Options, section: Section) -> None:
    turns = 20 * options.rounds(3)
    with servers.redis() as url:
        async with child("locker", url=url) as first, child("locker", url=url) as second:
            await first.receive()
            await second.receive()
            for name in ("step_lock", "reactor_lock"):
                request = [name, turns, HOLD]
                mine, yours = await asyncio.gather(first.ask(request), second.ask(request))
                gaps = [
                    (later.entered - earlier.left) * 1000
                    for earlier, later in successions(Turn(*turn) for turn in mine + yours)
                    if earlier.process != later.process
                ]
                expect("most turns changed process", len(gaps) > turns, True)
                label = f"Hand-over of a {name.replace('_', ' ')} between processes"
                section.add(f"{label}: median", gaps, "ms", ("under", 10))
                section.add(f"{label}: p99", p99(gaps), "ms")


async def waiting(options: Options, section: Section) -> None:
    waiters = options.scaled(1_000)
    # Ten seconds take in one heartbeat at the default lease.
    window = 2 if options.quick else 10
    async with relayed_redis() as relayed, Redis.from_url(relayed.direct_url) as redis:
        async with Runtime(relayed.url), asyncio.TaskGroup() as group:
            holder = group.create_task(locks.step_lock.run(SETTLE + window + 2))
            await asyncio.sleep(0.5)
            queue = [group.create_task(locks.step_lock.run(0.0)) for _ in range(waiters)]
            await asyncio.sleep(SETTLE)
            opened, before = time.monotonic(), await relayed.round_trips()
            idle = await usage_per_second(redis, window)
            trips = await relayed.round_trips() - before
            at_release, closed = await usage(redis), time.monotonic()
        draining = await usage(redis) - at_release

    held = holder.result().unwrap()
    turns = [task.result().unwrap() for task in queue]
    successions([held, *turns])
    expect("the lock was held all the while", held.entered < opened < closed < held.left, True)
    expect("every waiter came after the holder", min(turns).entered >= held.left, True)
    label = f"{waiters:,} waiters"
    section.add(f"{label}: round trips in all", trips / window, "per s", ("at most", 10))
    section.add(f"{label}: Redis commands each", idle.commands / waiters, "per s")
    section.add(f"{label}: Redis processor in all", idle.milliseconds, "ms per s")
    section.add(f"{label}: all served, after the release", max(turns).left - held.left, "s")
    section.add(f"{label}: Redis commands to serve each", draining.commands / waiters, "")


async def run(options: Options, section: Section) -> None:
    await hand_over(options, section)
    await waiting(options, section)
    section.notes += [
        "A hand-over runs from the last line of one holder's step to the first line of the next's.",
        "The waiters are callers in one process. Their traffic includes the renewal of their own "
        "leases, and commands inside scripts count. Polling would show as round trips.",
    ]
