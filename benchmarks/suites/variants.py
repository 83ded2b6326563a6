"""Workloads A to D done in other ways, and under other conditions, all on Redis."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from statistics import median
from time import perf_counter

from redis.asyncio import Redis

from asyncreactor import Runtime
from benchmarks import sagas
from benchmarks.comparisons import against_baseline
from benchmarks.contenders import ours
from benchmarks.contenders.roster import BASELINE, OURS
from benchmarks.harness import servers
from benchmarks.harness.children import Child, child
from benchmarks.harness.contest import contest
from benchmarks.harness.network import relayed_redis
from benchmarks.options import Options
from benchmarks.results import Section
from benchmarks.work import IN_FLIGHT, Result, check_map, expect, tally
from benchmarks.workloads import time_map, time_rollback

LEASE_TTL = 1.0


def check_covered(tallies: Sequence[Sequence[int]], *, repeats: bool) -> int:
    """See that the processes between them applied every element; return how many repeats."""
    totals = [sum(counts) for counts in zip(*tallies, strict=True)]
    expect("elements never applied", totals.count(0), 0)
    repeated = sum(totals) - len(totals)
    if not repeats:
        expect("elements applied twice", repeated, 0)
    return repeated


@asynccontextmanager
async def fleet() -> AsyncIterator[list[Child]]:
    with servers.redis() as url:
        async with (
            child("worker", url=url) as first,
            child("worker", url=url) as second,
            Runtime(url),
        ):
            await first.receive()
            await second.receive()
            yield [first, second]


async def distributed(options: Options, section: Section) -> None:
    elements = options.sizes.elements
    times, shares = [], []
    async with fleet() as workers:
        for _ in range(options.rounds(3)):
            tally.reset(elements)
            for worker in workers:
                await worker.ask({"reset": elements})
            began = perf_counter()
            outcome = await sagas.distributed.run(list(range(elements)))
            times.append(perf_counter() - began)
            check_map(outcome.unwrap(), elements)
            elsewhere = [await worker.ask("applied") for worker in workers]
            check_covered([tally.applied, *elsewhere], repeats=False)
            shares.append(100 * sum(map(sum, elsewhere)) / elements)
    section.add("C distributed over the caller and two workers", times, "s")
    section.add("C distributed: elements that the workers ran", shares, "%")


async def with_undo_all(options: Options, section: Section) -> None:
    async def at_once(items: list[int]) -> None:
        ours.check_rolled_back(await sagas.undone_at_once.run(items))

    bulk, singly = [], []
    with servers.redis() as url:
        async with ours.connect(url) as system:
            for _ in range(options.rounds(3)):
                bulk.append(await time_rollback(at_once, options.sizes.elements))
                singly.append(await time_rollback(system.fan_out_and_fail, options.sizes.elements))
    section.add("D with undo_all", bulk, "s")
    section.add("D with an undo for each element", singly, "s")


async def with_dataclasses(options: Options, section: Section) -> None:
    async def typed(items: list[int]) -> list[Result]:
        return [vars(payment) for payment in (await sagas.typed.run(items)).unwrap()]

    classes, dicts = [], []
    with servers.redis() as url:
        async with ours.connect(url) as system:
            for _ in range(options.rounds(9)):
                classes.append(await time_map(typed, options.sizes.elements))
                dicts.append(await time_map(system.fan_out, options.sizes.elements))
    section.add(
        "C with a dataclass for each result, over dicts",
        median(classes) / median(dicts),
        "x",
        ("at most", 1.3),
    )


async def recovering(options: Options, section: Section) -> None:
    elements = options.sizes.elements
    times: list[float] = []
    repeats: list[float] = []
    with servers.redis() as url:
        for number in range(options.rounds(3)):
            job = {"run_id": f"doomed-{number}", "elements": elements, "lease_ttl": LEASE_TTL}
            async with child("doomed", url=url, **job) as doomed:
                before_death = await doomed.receive()
            await asyncio.sleep(LEASE_TTL + 0.1)
            tally.reset(elements)
            async with Runtime(url, reactors=[ours.fan_out]) as runtime:
                began = perf_counter()
                outcome = await runtime.get(f"doomed-{number}").recover()
                times.append(perf_counter() - began)
            check_map(outcome.unwrap(), elements)
            repeats.append(check_covered([before_death, tally.applied], repeats=True))
    section.add("C killed half-way: recovery, once the lease has lapsed", times, "s")
    section.add("C killed half-way: elements run again", repeats, "", ("at most", IN_FLIGHT))


async def with_slow_steps(options: Options, section: Section) -> None:
    pair = [
        replace(c, name=f"{c.name}, 10 ms steps", persists="", workloads="ABC", step_seconds=0.01)
        for c in (OURS, BASELINE)
    ]
    mine, baseline = await contest(section, pair, options, rounds=2)
    against_baseline(section, mine, baseline, {}, " with 10 ms steps")


async def ping_milliseconds(url: str) -> float:
    times = []
    async with Redis.from_url(url) as redis:
        for _ in range(100):
            began = perf_counter()
            await redis.ping()
            times.append((perf_counter() - began) * 1000)
    return median(times)


async def with_network_delay(options: Options, section: Section) -> None:
    async with relayed_redis(delay=0.001) as redis:
        added = await ping_milliseconds(redis.url) - await ping_milliseconds(redis.direct_url)
        store = partial(nullcontext, redis.url)
        pair = [
            replace(c, name=f"{c.name}, 1 ms away", persists="", workloads="ABC", store=store)
            for c in (OURS, BASELINE)
        ]
        mine, baseline = await contest(section, pair, options, rounds=2)
    against_baseline(section, mine, baseline, {}, " with 1 ms of network delay")
    section.add("Delay that the 1 ms relay really added to a PING", added, "ms")


async def run(options: Options, section: Section) -> None:
    for variant in (
        distributed,
        with_undo_all,
        with_dataclasses,
        recovering,
        with_slow_steps,
        with_network_delay,
    ):
        await variant(options, section)
    section.notes.append(
        "The caller, the workers, Redis and the relay share this machine's cores. The relay spends "
        "time on each request, which weighs more on the baseline, as it sends more of them."
    )
