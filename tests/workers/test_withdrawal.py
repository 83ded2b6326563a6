"""A rollback withdraws the spawned runs that have not begun, and lists the others."""

import asyncio

from asyncreactor import Success, reactor, step
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, chain
from tests.workers.helpers import (
    launch,
    let_workers_look,
    others,
    outcome_of,
    shallow_and_deep,
    spawned_run,
    spawning,
)


@shallow_and_deep
async def test_a_rollback_withdraws_one_that_has_not_begun(client, fleet, ledger, depth):
    a, b = ledger.steps("a b", b=ValueError())
    saga = depth.chain(a, spawning(ledger.step("u", hooks=())), b)
    assert (await launch(client, saga)).left_running == ()
    await fleet.worker(saga)
    await let_workers_look(client)

    assert depth.flat(ledger.events) == ["run a", "run b", "compensate b", "undo a"]
    assert {summary.status for summary in await others(client)} <= {"cancelled"}


@shallow_and_deep
async def test_it_is_withdrawn_before_the_first_hook(client, fleet, ledger, depth):
    hold = Hold()
    b = ledger.step("b", run=ValueError(), compensate=hold)
    saga = depth.chain(spawning(ledger.step("u", hooks=())), b)
    parent = launch(client, saga)
    await hold.reached()
    await fleet.worker(saga)
    await let_workers_look(client)
    hold.release()

    assert (await parent).left_running == ()
    assert ledger.by["worker"] == []


async def test_those_of_finished_children_and_elements_go_first_too(client, fleet, ledger):
    hold, u = Hold(), ledger.step("u", hooks=())

    @reactor
    def element(item):
        u.spawn(item)

    @reactor
    def saga():
        before = [element.map(range(3)), element.options(name="child")(9)]
        ledger.step("b", run=ValueError(), compensate=hold).options(after=before)()

    parent = launch(client, saga)
    await hold.reached()
    await fleet.worker(saga)
    await let_workers_look(client)
    hold.release()

    assert (await parent).left_running == ()
    assert ledger.by["worker"] == []


@shallow_and_deep
async def test_one_that_has_begun_is_listed_and_never_undone(client, fleet, ledger, depth):
    inside, failing = Hold(), Hold(then=ValueError())
    side = chain(*ledger.steps("u1 u2", u2=inside), name="side")
    saga = depth.chain(spawning(side), ledger.step("b", run=failing))
    await fleet.worker(saga)
    parent = launch(client, saga)
    await inside.reached()
    failing.release()

    failure, spawned = await parent, await spawned_run(client)
    assert failure.left_running == (spawned.id,)
    assert (await outcome_of(client.get(RUN_ID))).left_running == (spawned.id,)
    inside.release()
    assert isinstance(await outcome_of(spawned), Success)
    assert ledger.in_place == ["u1", "u2"]


async def test_undoing_a_completed_parent_withdraws_it(client, fleet, ledger):
    saga = chain(spawning(ledger.step("u", hooks=())), ledger.step("b"))
    await launch(client, saga)
    assert (await client.get(RUN_ID).undo()).left_running == ()
    await fleet.worker(saga)
    await let_workers_look(client)
    assert ledger.events == ["run b", "undo b"]


async def test_a_race_with_a_worker_has_one_winner(client, fleet, ledger):
    began = set()

    @step
    async def side(number: int) -> None:
        began.add(number)

    @step
    async def boom(number: int) -> None:
        await asyncio.sleep(number / 1000)
        raise ValueError

    @reactor
    def saga(number: int):
        boom.options(after=[side.spawn(number)])(number)

    await fleet.worker(saga)
    failures = await asyncio.gather(*(launch(client, saga, n, id=f"run-{n}") for n in range(60)))
    for failure in failures:
        for id in failure.left_running:
            await outcome_of(client.get(id))
    await let_workers_look(client)
    assert began == {number for number, failure in enumerate(failures) if failure.left_running}
