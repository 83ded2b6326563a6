"""Workload B through more workers and shards, and what each saga costs the store."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from statistics import median

from asyncreactor import Runtime
from benchmarks.contenders import ours
from benchmarks.harness import servers
from benchmarks.harness.children import child
from benchmarks.harness.meter import redis_milliseconds
from benchmarks.harness.paths import scratch
from benchmarks.options import Options
from benchmarks.results import Section
from benchmarks.work import Result
from benchmarks.workloads import throughput
from tests.support.servers import Cluster

#: The URL of a store, and that of each of its servers.
Store = tuple[str, list[str]]


@contextmanager
def one_server() -> Iterator[Store]:
    with servers.redis() as url:
        yield url, [url]


@contextmanager
def three_shards() -> Iterator[Store]:
    options = {"appendonly": "yes", "auto_aof_rewrite_percentage": 0}
    with scratch() as directory, Cluster(directory, **options) as cluster:
        yield cluster.url, [node.url for node in cluster.primaries]


async def measure(options: Options, section: Section, name: str, store: Store, count: int) -> None:
    """With a `count` of no workers, the caller runs the sagas itself."""
    (url, shards), made = store, 0

    async def saga(state: Result) -> Result:
        nonlocal made
        made += 1
        if not count:
            return (await ours.saga.run(state)).unwrap()
        return (await (await ours.saga.start(state)).result(timeout=60)).unwrap()

    async def used() -> float:
        return sum([await redis_milliseconds(shard) for shard in shards])

    rates, costs = [], []
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(Runtime(url))
        for _ in range(count):
            await (await stack.enter_async_context(child("worker", url=url))).receive()
        for _ in range(options.rounds(5)):
            made, before = 0, await used()
            rates.append((await throughput(saga, options.sizes))["B"])
            costs.append((await used() - before) / made)
    where = f"{name}, workers: {count}" if count else f"{name}, in the caller"
    section.add(f"{where}. B", rates, "sagas/s")
    section.add(f"{where}. Redis processor time for a saga", costs, "ms")
    section.add(f"{where}. What would fill one core of Redis", 1000 / median(costs), "sagas/s")


async def run(options: Options, section: Section) -> None:
    for name, start in (("One server", one_server), ("Three shards", three_shards)):
        for count in (0, 1, 2, 4):
            with start() as store:
                await measure(options, section, name, store, count)
    section.notes.append("The caller, the workers and every server share this machine's cores.")
