"""Workload E with and without keys, on each store.

The two take turns, a saga at a time, so whatever else the machine does weighs on both alike.
"""

import os
from statistics import median
from time import perf_counter, process_time
from typing import Any

from asyncreactor import Runtime
from benchmarks import orders
from benchmarks.contenders import ours
from benchmarks.harness import servers
from benchmarks.options import Options
from benchmarks.results import Section
from benchmarks.work import STEPS, expect

TARGET = 1.15
STORES = {"Redis": servers.redis, "PostgreSQL": servers.postgresql, "SQLite": servers.sqlite}


async def ratios(plain: Runtime, keyed: Runtime, kind: Any, sagas: int) -> tuple[float, float]:
    """With keys over without: the median time, and the median processor time in Python."""
    given, wanted = orders.sample(kind), orders.sample(kind, STEPS)
    elapsed: dict[Runtime, list[float]] = {plain: [], keyed: []}
    used: dict[Runtime, list[float]] = {plain: [], keyed: []}
    bound = {runtime: ours.order_saga(kind).using(runtime=runtime) for runtime in elapsed}
    for number in range(sagas):
        for runtime in (plain, keyed) if number % 2 else (keyed, plain):
            began, before = perf_counter(), process_time()
            outcome = await bound[runtime].run(given)
            used[runtime].append(process_time() - before)
            elapsed[runtime].append(perf_counter() - began)
            expect("a saga's order", outcome.unwrap(), wanted)
    expect("a run is unreadable without its key", await is_hidden(keyed, plain, kind), True)
    time, processor = (median(each[keyed]) / median(each[plain]) for each in (elapsed, used))
    return time, processor


async def is_hidden(keyed: Runtime, plain: Runtime, kind: Any) -> bool:
    outcome = await ours.order_saga(kind).using(runtime=keyed).run(orders.sample(kind))
    return "encrypted" in (await plain.get(outcome.run_id).inspect()).problem


async def run(options: Options, section: Section) -> None:
    sagas = options.sizes.serial_sagas
    for name, store in STORES.items():
        with store() as url:
            async with Runtime(url, keys=[]) as plain, Runtime(url, keys=[os.urandom(32)]) as keyed:
                for workload in orders.KINDS:
                    kind = orders.library(workload)
                    rounds = [
                        await ratios(plain, keyed, kind, sagas) for _ in range(options.rounds(3))
                    ]
                    times, processor = map(list, zip(*rounds, strict=True))
                    what = f"{workload} on {name}, with keys over without"
                    section.add(f"{what}: time", times, "x", ("at most", TARGET))
                    section.add(f"{what}: processor time in Python", processor, "x")
