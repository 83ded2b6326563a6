"""Gates and correlation ids on Redis Cluster, where they and their runs lie on different shards."""

import asyncio
from collections import defaultdict

import pytest

from asyncreactor import (
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Runtime,
    Semaphore,
    Worker,
    interrupt,
    reactor,
    step,
)
from tests.gates.harness import Crowd, admits
from tests.support.servers import Cluster


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started


async def test_all_five_gates_and_a_resume_work_across_shards(cluster):
    pool, books, applied, greeted = Crowd(), Crowd(), defaultdict(list), []
    rate = RateLimit("bank", per_hour=24, wait=0)

    @step(gates=[Semaphore("pool", 2), rate])
    async def apply(account: int, n: int) -> None:
        await pool()
        applied[account].append(n)

    @step(gates=[Lock("books")])
    async def book() -> None:
        await books()

    @step(gates=[Period("greeting:{account}", every=3600)])
    async def greet(account: int) -> None:
        greeted.append(account)

    @reactor(gates=[OrderedLock("account:{account}")])
    def transfer(account: int, n: int):
        return apply(account, n), book(), greet(account)

    @reactor(gates=[Lock("desk")])
    def review(ticket: str):
        return interrupt("ask", str, correlation_id=ticket)

    async with Runtime(cluster.url) as runtime, Worker(runtime):
        runs = [await transfer.start(n % 6, n) for n in range(24)]
        for run in runs:
            (await run.result(timeout=30)).unwrap()
        assert not await admits(runtime, rate)

        tickets = [f"ticket-{n}" for n in range(8)]
        await asyncio.gather(*map(review.run, tickets))
        for ticket in tickets:
            assert (await (await runtime.find(ticket)).resume("ask", ticket)).unwrap() == ticket

    assert applied == {account: list(range(account, 24, 6)) for account in range(6)}
    assert (pool.peak <= 2, books.peak, sorted(greeted)) == (True, 1, list(range(6)))
    assert all(node.command("DBSIZE") for node in cluster.primaries)
