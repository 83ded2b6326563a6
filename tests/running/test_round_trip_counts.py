"""What a run costs in Redis round trips, counted on the wire."""

import asyncio

import pytest

from asyncreactor import Runtime, reactor, step
from tests.running.harness import chain
from tests.support.proxy import Proxy


@step
async def work(item: int = 0) -> dict[str, int]:
    return {"item": item}


def steps(count):
    return chain(*(work.options(name=f"s{n}") for n in range(count)), name=f"chain{count}")


@pytest.fixture
async def cost(redis_url, namespace):
    async with (
        Proxy(redis_url) as proxy,
        Runtime(proxy.url, namespace=namespace, lease_ttl=3600),
    ):
        await steps(2).run()  # Connecting and loading scripts happen once in a runtime's life.

        async def measure(awaitable):
            before = proxy.round_trips
            result = await awaitable
            return result, proxy.round_trips - before

        yield measure


@pytest.mark.parametrize("count", [1, 5, 20])
async def test_steps_in_a_row_cost_one_more_than_their_number(cost, count):
    outcome, trips = await cost(steps(count).run())
    assert (outcome.unwrap(), trips) == ({"item": 0}, count + 1)


async def test_concurrent_runs_share_round_trips(cost):
    flow = steps(5)
    outcomes, trips = await cost(asyncio.gather(*(flow.run() for _ in range(100))))
    assert {outcome.status for outcome in outcomes} == {"completed"}
    assert trips <= 60


async def test_a_map_of_10000_elements(cost):
    @reactor
    def flow(items: list[int]):
        return work.map(items, concurrency=100)

    outcome, trips = await cost(flow.run(list(range(10_000))))
    assert outcome.unwrap() == [{"item": item} for item in range(10_000)]
    assert trips <= 400
