"""What a scope may do with the gates that its ancestors hold."""

import asyncio

import pytest

from asyncreactor import (
    Busy,
    Lock,
    OrderedLock,
    Semaphore,
    Worker,
    interrupt,
    reactor,
    sleep,
    step,
    switch,
)
from tests.gates.harness import Crowd, admits, here_and_there, queued
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, launch

every_holding_kind = pytest.mark.parametrize(
    "gate",
    [Lock("k", wait=0), Semaphore("k", 1, wait=0), OrderedLock("k", wait=0)],
    ids=["lock", "semaphore", "ordered"],
)
LOCK = Lock("k", wait=0, rollback_wait=0)


@here_and_there
@every_holding_kind
async def test_a_scope_re_enters_what_its_ancestors_hold(runtime, site, ledger, gate, depth):
    async def still_shut():
        assert not await admits(runtime, gate)

    child = depth.wrap(chain(ledger.step("a", gates=[gate]), gates=[gate]))
    b, c = ledger.steps("b c", b=still_shut, c=OSError())
    outcome = await site.run(chain(child, b, c, name="parent", gates=[gate]))
    assert (outcome.path, outcome.rollback_failures, ledger.in_place) == ("c", (), [])


@pytest.mark.parametrize("parent_holds", [False, True], ids=["alone", "lent"])
async def test_parallel_steps_and_elements_exclude_each_other(site, ledger, parent_holds):
    crowd = Crowd()
    x, y, e = (ledger.step(name, run=crowd, undo=crowd, gates=[LOCK]) for name in "xye")

    @reactor(gates=[LOCK] * parent_holds)
    def saga():
        return ledger.step("z", run=OSError())([x(), y(), e.map(range(5))])

    outcome = await site.run(saga)
    assert (outcome.path, outcome.rollback_failures) == ("z", ())
    assert (crowd.visits, crowd.peak) == (14, 1)


async def test_a_child_keeps_a_lent_lock_for_all_its_steps(site, ledger):
    @reactor(gates=[LOCK])
    def pair(item: int):
        return ledger.step("e2", gates=[LOCK])(ledger.step("e1")())

    @reactor(gates=[LOCK])
    def saga():
        return pair.map(range(3))

    (await site.run(saga)).unwrap()
    assert ledger.events == [f"run e{step}[{n}]" for n in range(3) for step in (1, 2)]


async def test_a_lent_lock_stays_with_a_child_that_sleeps(site, ledger):
    @reactor(gates=[LOCK])
    def pair(item: int):
        nap = sleep(0.03, after=[ledger.step("e1")()])
        return ledger.step("e2").options(after=[nap])()

    @reactor(gates=[LOCK])
    def saga():
        return pair.map(range(3))

    (await site.run(saga)).unwrap()
    indexes = [event[-2] for event in ledger.events]
    assert indexes[::2] == indexes[1::2]


@pytest.mark.parametrize("parent_holds", [False, True], ids=["alone", "lent"])
async def test_a_lock_stays_exclusive_in_a_distributed_map(open_runtime, ledger, parent_holds):
    crowd = Crowd()
    each = ledger.step("e", run=crowd, gates=[LOCK])

    @reactor(gates=[LOCK] * parent_holds)
    def saga():
        return each.map(range(24), concurrency=2, batch_size=2, distribute=True)

    async with open_runtime() as owner, open_runtime(reactors=[saga]) as other, Worker(other):
        (await launch(saga, runtime=owner)).unwrap()
    assert (crowd.visits, crowd.peak) == (24, 1)


@pytest.mark.parametrize("undone_first", ["step", "child"])
async def test_a_rollback_is_not_blocked_by_its_own_stopped_child(site, ledger, undone_first):
    inside, gated_step = Hold(), ledger.step("a", gates=[LOCK])
    child = chain(*ledger.steps("c1 c2", c1=inside), name="child", gates=[LOCK])

    async def fail():
        await inside.reached()
        asyncio.get_running_loop().call_later(0.02, inside.release)
        raise OSError

    @reactor
    def saga():
        failing = ledger.step("b", run=fail)
        if undone_first == "step":  # The failed child is rolled back before the stopped one.
            return chain(gated_step, failing, name="failing")(), child()
        done = gated_step()
        return child.options(after=[done])(), failing(done)

    outcome = await asyncio.wait_for(site.run(saga), 8)
    assert (outcome.rollback_failures, ledger.in_place) == ((), [])


async def test_re_entry_works_again_after_a_recovery(open_runtime, ledger):
    hold = Hold()
    child = chain(ledger.step("a", run=hold, gates=[LOCK]), name="child", gates=[LOCK])
    saga = chain(child, gates=[LOCK])
    await cut_off(open_runtime, saga, at=hold)
    async with elsewhere(open_runtime, saga) as run:
        assert (await run.recover()).unwrap() == "a"


@pytest.mark.parametrize("holders", ["cell", "row cell", "grid row cell"])
async def test_a_full_map_in_a_full_map_under_one_semaphore_finishes(site, ledger, holders):
    crowd = Crowd()

    def gates(name):
        return [Semaphore("k", 2)] * (name in holders)

    cell = ledger.step("cell", run=crowd, undo=crowd, gates=gates("cell"))

    @reactor(gates=gates("row"))
    def row(item: int):
        return cell.map(range(4), concurrency=3)

    @reactor(gates=gates("grid"))
    def grid():
        return ledger.step("z", run=OSError())(row.map(range(4), concurrency=3))

    outcome = await asyncio.wait_for(site.run(grid), 20)
    assert (outcome.path, ledger.in_place) == ("z", [])
    assert (crowd.visits, crowd.peak <= 2) == (32, True)


def crossing(ledger, name, holds, wants, hold, *, make=Lock, **options):
    """A reactor that holds one key and, after `hold`, needs another."""
    first = ledger.step(f"{name}1", run=hold)
    second = ledger.step(f"{name}2", gates=[make(wants, **options)])
    return chain(first, second, name=name, gates=[make(holds)])


@pytest.mark.parametrize("make", [Lock, lambda key: Semaphore(key, 1)], ids=["lock", "semaphore"])
@pytest.mark.parametrize("size", [2, 3])
async def test_a_cycle_within_a_run_fails_its_newest_waiter(runtime, site, ledger, make, size):
    holds = [Hold() for _ in range(size)]

    @reactor
    def saga():
        for n, hold in enumerate(holds):
            crossing(ledger, "xyz"[n], f"k{n}", f"k{(n + 1) % size}", hold, make=make)()

    task = site.launch(saga)
    for hold in holds:
        await hold.reached()
    for n in range(1, size):
        holds[n].release()
        await queued(runtime, f"k{(n + 1) % size}")
    holds[0].release()
    outcome = await asyncio.wait_for(task, 10)
    assert outcome.path == "x.x2"
    assert "Busy" in repr(outcome.error)
    assert ledger.in_place == []


async def test_a_wait_that_a_third_holder_can_end_is_no_cycle(runtime, ledger):
    hold, free = Hold(), Hold()
    pool = Semaphore("pool", 2)
    x = chain(
        ledger.step("x1", run=hold), ledger.step("x2", gates=[Lock("k")]), name="x", gates=[pool]
    )
    y = chain(
        ledger.step("y1", run=hold), ledger.step("y2", gates=[pool]), name="y", gates=[Lock("k")]
    )

    @reactor
    def saga():
        return x(), y(), ledger.step("z", run=free, gates=[pool])()

    task = launch(saga)
    await asyncio.gather(hold.reached(2), free.reached())
    hold.release()
    await asyncio.gather(queued(runtime, "k"), queued(runtime, "pool"))
    free.release()
    assert (await task).unwrap() == ("x2", "y2", "z")


async def test_a_cycle_across_runs_is_ended_by_wait(runtime, site, ledger):
    hold = Hold()
    impatient = site.launch(crossing(ledger, "x", "k1", "k2", hold, wait=0.05), id="x")
    patient = site.launch(crossing(ledger, "y", "k2", "k1", hold), id="y")
    await hold.reached(2)
    hold.release()
    assert (await impatient).path == "x2"
    assert (await patient).unwrap() == "y2"


@at_every_depth
@pytest.mark.parametrize("spawned", ["reactor", "step"])
async def test_spawning_a_run_that_needs_the_parents_key_fails_at_once(
    runtime, ledger, spawned, depth
):
    @step(name="u", gates=[Lock("account:{value}")] * (spawned == "step"))
    async def work(value: str) -> None: ...

    @reactor(name="u", gates=[Lock("account:{value}")])
    def job(value: str):
        work(value)

    @reactor
    def spawner():
        (job if spawned == "reactor" else work).spawn(ledger.step("a")())

    outcome = await launch(chain(depth.wrap(spawner), gates=[Lock("account:a")]))
    assert outcome.path.endswith(".u")
    assert isinstance(outcome.error, Busy)
    assert "account:a" in str(outcome.error)
    assert ledger.in_place == []
    assert [run.id async for run in runtime.list()] == [RUN_ID]


async def test_a_spawned_run_may_use_another_key(runtime, ledger):
    job = chain(ledger.step("u"), name="job", gates=[Lock("other")])

    @reactor(gates=[LOCK])
    def saga():
        return ledger.step("read")(job.spawn().value)

    async with Worker(runtime):
        assert (await saga.run()).unwrap() == "u"


@pytest.mark.parametrize("holder", [0, 1])
async def test_an_element_does_not_roll_back_on_a_lock_that_it_has_lent(runtime, holder):
    crowd, reserved = Crowd(), [asyncio.Event(), asyncio.Event()]

    @step
    async def take_turns(index: int) -> int:
        if index == holder:
            await reserved[1 - holder].wait()
        return index

    @step
    async def reserve(index: int) -> bool:
        reserved[index].set()
        return index == holder

    @reserve.undo
    async def release(holds: bool) -> None:
        await crowd()

    @step
    async def fail() -> None:
        await reserved[holder].wait()
        raise KeyError

    @reactor
    def rest():
        sleep(3600)

    @reactor
    def pause():
        interrupt("approve")

    @reactor(gates=[Lock("k")])
    def book(index: int):
        switch(reserve(index), {True: rest, False: pause})

    @reactor
    def element(index: int):
        book(take_turns(index))

    @reactor
    def saga():
        element.map([0, 1])
        fail()

    assert (await saga.run()).rollback_failures == ()
    assert (crowd.visits, crowd.peak) == (2, 1)
