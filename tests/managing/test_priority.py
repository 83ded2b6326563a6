import asyncio
import random
from collections import Counter

import pytest

from asyncreactor import DefinitionError, Runtime, Worker, current_step, reactor, sleep, step
from asyncreactor.inspection import census
from asyncreactor.stores import ops
from tests.managing.helpers import work_off
from tests.support.ledger import Hold
from tests.support.sql_stores import is_sql
from tests.support.taps import Tap
from tests.support.waiting import eventually


@step
async def note(what: object) -> None:
    current_step().state.append(what)


@reactor
def job(what: object) -> None:
    note(what)


@reactor(fair="{tenant}")
def shared(tenant: str) -> None:
    note(tenant)


@pytest.fixture
async def runtime(open_runtime):
    async with open_runtime(state=[]) as opened:
        yield opened


async def test_due_runs_go_highest_first_in_every_partition(runtime):
    priorities = random.Random(0).choices([-10, -1, 0, 0, 1, 5, 10], k=40)
    await asyncio.gather(*(job.using(priority=each).start(each) for each in priorities))
    await job.using(priority=10, delay=3600).start("later")
    [queue] = (await census(runtime._connection)).queues
    assert (queue.name, queue.due) == ("default", 40)
    await work_off(runtime, concurrency=1)
    assert runtime.state == sorted(priorities, reverse=True)


async def test_an_urgent_run_overtakes_the_backlog_of_a_busy_worker(open_runtime):
    held = Hold()

    @step
    async def block() -> None:
        await held()

    tap = Tap(runtime := open_runtime(state=[]))
    async with runtime, Worker(runtime, concurrency=1) as worker:
        await reactor(name="blocker")(lambda: block()).start()
        await held.reached()
        await asyncio.gather(*(job.start("plain") for _ in range(30)))
        assert all(op.limit for op in tap.sent(ops.Claim)[16:]), "a plain queue is surveyed once"
        await job.using(priority=1).start("urgent")
        ranking = worker._shift._agenda._ranking
        await eventually(lambda: ranking._watched or not ranking._queues)
        held.release()
        await eventually(lambda: len(runtime.state) == 31)
    assert runtime.state[0] == "urgent"


async def test_tenants_take_turns_whatever_their_backlog(runtime):
    await asyncio.gather(*(shared.start("big") for _ in range(200)))
    await shared.start("small")
    await job.start("no key")
    async with Worker(runtime, concurrency=1):
        await eventually(lambda: {"small", "no key"} <= set(runtime.state))
    turns = 3 * runtime._store.partitions
    assert {"small", "no key"} <= set(runtime.state[:turns])


async def test_within_a_partition_the_turns_are_exact(url, namespace, store_clock):
    one = url if is_sql(url) else f"{url}?partitions=1"
    async with Runtime(one, namespace=namespace, state=[]) as runtime:
        for tenant, count in [("a", 6), ("b", 4), ("c", 2)]:
            await asyncio.gather(*(shared.start(tenant) for _ in range(count)))
            await store_clock.skip(1, runtime)  # Keys that come in one millisecond have no order.
        await shared.using(priority=1).start("first")
        await work_off(runtime, concurrency=1)
        assert "".join(runtime.state) == "first" + "abc" * 2 + "ab" * 2 + "aa"


async def test_a_run_keeps_its_lane_through_a_timer_and_passes_it_on(runtime):
    @reactor(fair="{tenant}")
    def parent(tenant: str) -> None:
        note.options(after=[sleep(0.1)]).spawn(tenant)

    async with Worker(runtime):
        await parent.using(priority=4).start("ada")
        await eventually(lambda: runtime.state)
    assert Counter([(run.queue, run.priority) async for run in runtime.list()]) == {
        ("default", 4): 2
    }


async def test_a_crashed_run_in_a_lane_is_recovered(open_runtime, runtime):
    held = Hold()

    @step
    async def block() -> None:
        await held()

    saga = reactor(name="blocker", fair="all")(lambda: block())
    tap = Tap(doomed := open_runtime(reactors=[saga]))
    run = await saga.using(priority=-2).start()
    async with doomed, Worker(doomed, grace=0):
        await held.reached()
        await tap.kill()
        await tap.lapse()
    held.release()
    await work_off(runtime)
    assert (await run.status(), held.arrivals) == ("completed", 2)


async def test_other_workers_help_with_the_map_of_a_run_in_a_lane(open_runtime, runtime):
    held = Hold()

    @step
    async def block(item: int) -> None:
        await held()

    @reactor(fair="all")
    def spread() -> None:
        block.map(range(8), distribute=True, batch_size=1, concurrency=1)

    async with open_runtime(reactors=[spread]) as other, Worker(other):
        caller = asyncio.create_task(spread.using(runtime=runtime).run())
        await held.reached(2)
        held.release()
        (await caller).unwrap()


@pytest.mark.parametrize("priority", [11, -11, 1.0, True, "high"])
def test_a_priority_is_a_small_whole_number(priority):
    with pytest.raises(DefinitionError, match="from -10 to 10"):
        job.using(priority=priority)
