"""New code meets runs in flight: it resumes them, or leaves them for code that fits."""

import re
from dataclasses import dataclass

import pytest

from asyncreactor import IncompatibleRun, Success, reactor, step
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, chain
from tests.workers.helpers import (
    TOP,
    launch,
    let_workers_look,
    nested,
    note_on,
    outcome_of,
    shallow_and_deep,
    start,
    summary_of,
)


@dataclass
class Parcel:
    grams: int


@dataclass
class WithDefault:
    grams: int
    fragile: bool = False


@dataclass
class WithoutDefault:
    grams: int
    fragile: bool


def weighing(cls):
    @step(name="a")
    async def a() -> cls:
        return cls(250)

    return a


async def leave_at_b(client, fleet, ledger, depth, a=None):
    """Run a -> b with the old code, and crash in b. Returns that code, which can now finish."""
    hold = Hold()
    old = depth.chain(a or ledger.step("a"), ledger.step("b", run=hold))
    await start(client, old)
    await fleet.crash_at(hold, old)
    hold.release()
    return old


@shallow_and_deep
async def test_edited_bodies_and_added_nodes_resume(client, fleet, ledger, depth):
    await leave_at_b(client, fleet, ledger, depth)
    a, b, extra, c = ledger.steps("a b extra c", a=AssertionError("its result is stored"))

    @reactor(name=depth.inner_name, moved_from="tests.support.sagas")
    def flow():
        added = extra()  # First, so that every node's position has changed.
        return c(b(a()), added)

    await fleet.worker(depth.wrap(flow))
    assert isinstance(await outcome_of(client.get(RUN_ID)), Success)
    assert sorted(depth.flat(ledger.by["worker"])) == ["run b", "run c", "run extra"]


async def test_a_node_that_has_not_begun_may_go(client, fleet, ledger):
    a, b, c = ledger.steps("a b c")
    await launch(client, chain(a.options(handoff="after"), b, c))
    await fleet.worker(chain(a, c))
    assert (await outcome_of(client.get(RUN_ID))).value == "c"
    assert ledger.events == ["run a", "run c"]


async def test_new_hooks_undo_old_results_in_their_new_type(client, fleet, ledger):
    await launch(client, chain(weighing(Parcel).options(handoff="after"), ledger.step("b")))
    a, undone = weighing(WithDefault), []

    @a.undo
    async def take_back(parcel: WithDefault) -> None:
        undone.append(parcel)

    await fleet.worker(chain(a, ledger.step("b", run=ValueError())))
    assert (await outcome_of(client.get(RUN_ID))).rollback_failures == ()
    assert undone == [WithDefault(250)]


async def test_added_nodes_survive_a_second_deploy(client, fleet, ledger):
    hold = Hold()
    a, b, added, c = ledger.steps("a b added c", c=hold)
    old, new = chain(a.options(handoff="after"), b, c), chain(a, b, added, c)
    await launch(client, old)
    await fleet.crash_at(hold, new)
    hold.release()

    await fleet.worker(old, name="old")
    assert "added" in await note_on(client)
    await fleet.worker(new, name="new")
    assert isinstance(await outcome_of(client.get(RUN_ID)), Success)
    assert (ledger.by["old"], ledger.by["new"]) == ([], ["run c"])


async def test_each_run_keeps_the_version_that_started_it(client, fleet, ledger):
    one, two = (chain(ledger.step(f"v{n}"), version=n) for n in (1, 2))
    runs = [await start(client, one, id="one"), await start(client, two, id="two")]
    await fleet.worker(one, two)
    assert [(await outcome_of(run)).value for run in runs] == ["v1", "v2"]
    assert [(await run.inspect()).version for run in runs] == [1, 2]


@pytest.mark.parametrize("rewired", ["cut off", "undone with it", "undone without it"])
async def test_a_begun_step_is_never_given_another_value(client, fleet, ledger, rewired):
    hold = Hold()
    note, ship = ledger.steps("note ship", ship=hold)

    @step
    async def charge(payer: str) -> str:
        return payer

    @charge.undo
    async def refund(result: str, payer: str) -> None:
        assert result == payer

    def define(swapped):
        @reactor(name="saga")
        def saga(buyer: str, seller: str):
            steps = {"undone with it": charge, "undone without it": note, "cut off": ship}
            after = []
            for name, each in steps.items():
                after = [each.options(after=after)(seller if name == swapped else buyer)]

        return saga

    run = await define(None).using(id=RUN_ID, runtime=client).start("ann", "bob")
    await fleet.crash_at(hold, define(None))
    hold.release()
    await fleet.worker(define(rewired), name="new")
    if rewired != "undone without it":
        assert "now comes from somewhere else" in await note_on(client)
        await fleet.worker(define(None), name="old")
    assert isinstance(await outcome_of(run), Success)


def changed(change, ledger, depth):
    """New code that does not fit a run of a -> b, and a word that its complaint must have."""
    a, b, extra = weighing(Parcel), ledger.step("b"), ledger.step("extra")
    if change == "reactor":
        return chain(a, b, name="renamed"), "saga"
    if change == "version":
        return depth.wrap(chain(a, b, name=depth.inner_name, version=2)), "version"
    nodes, word = {
        "completed node": ((b,), "a"),
        "begun node": ((a,), "b"),
        "kind": ((chain(extra, name="a"), b), "a"),
        "dependency": ((extra, a, b), "extra"),
        "value": ((weighing(WithoutDefault), b), "fragile"),
    }[change]
    return depth.chain(*nodes), word


@nested
@pytest.mark.parametrize("change", ["completed node", "begun node", "kind", "dependency", "value"])
async def test_a_run_waits_for_nodes_that_fit(client, fleet, ledger, depth, change):
    await check_that_it_waits(client, fleet, ledger, depth, change)


@pytest.mark.parametrize("change", ["reactor", "version"])
async def test_a_run_waits_for_its_reactor_and_version(client, fleet, ledger, change):
    await check_that_it_waits(client, fleet, ledger, TOP, change)


async def check_that_it_waits(client, fleet, ledger, depth, change):
    old = await leave_at_b(client, fleet, ledger, depth, weighing(Parcel))
    new, word = changed(change, ledger, depth)
    misfit = await fleet.worker(new, name="new")

    assert re.search(rf"\b{word}\b", await note_on(client))
    summary = await summary_of(client)
    assert (summary.status, summary.attention) == ("running", True)
    with pytest.raises(IncompatibleRun, match=rf"\b{word}\b"):
        await misfit.runtime.get(RUN_ID).recover()

    await fleet.worker(old, name="old")
    assert isinstance(await outcome_of(client.get(RUN_ID)), Success)
    assert (ledger.by["new"], depth.flat(ledger.by["old"])) == ([], ["run b"])
    summary = await summary_of(client)
    assert (summary.note, summary.attention) == ("", False)


async def test_changed_inputs_make_a_run_wait(client, fleet, ledger):
    def taking(cls):
        @reactor
        def saga(parcel: cls):
            ledger.step("a")(parcel)

        return saga

    run = await start(client, taking(Parcel), Parcel(250))
    await fleet.worker(taking(WithoutDefault))
    assert "fragile" in await note_on(client)
    assert (await run.status(), ledger.events) == ("pending", [])


async def test_a_refused_undo_leaves_the_run_as_it_was(client, open_runtime, fleet, ledger):
    a, b = ledger.steps("a b")
    old = chain(a, b)
    await launch(client, old)
    async with open_runtime(reactors=[chain(a)]) as new:
        with pytest.raises(IncompatibleRun, match=r"\bb\b"):
            await new.get(RUN_ID).undo()
    await fleet.worker(old)
    await let_workers_look(client)
    assert await client.get(RUN_ID).status() == "completed"
    assert ledger.in_place == ["a", "b"]


async def test_a_mixed_fleet_finishes_the_runs_of_both_versions(client, fleet, ledger):
    one, two = (chain(ledger.step(f"v{n}"), version=n) for n in (1, 2))
    await fleet.worker(one, name="old")
    await fleet.worker(two, name="new")
    runs = [await start(client, saga, id=f"run-{n}") for n, saga in enumerate([one, two] * 10)]
    assert [(await outcome_of(run)).value for run in runs] == ["v1", "v2"] * 10


async def test_reading_a_run_needs_no_definition(client, open_runtime, ledger):
    await launch(client, chain(weighing(Parcel), ledger.step("b")))
    async with open_runtime() as stranger:
        run = stranger.get(RUN_ID)
        assert (await run.status(), (await outcome_of(run)).value) == ("completed", "b")
        assert await run.value("a") == {"grams": 250}
        assert [node.path for node in (await run.inspect()).nodes] == ["a", "b"]
