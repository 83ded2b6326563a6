"""What a step can learn about itself, and what it shares with its caller."""

import asyncio
import contextlib
from contextvars import ContextVar

import pytest

from asyncreactor import ReactorError, Retry, RunNotFound, current_step, reactor, step
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere
from tests.support.ledger import Hold, times
from tests.support.sagas import RUN_ID, launch
from tests.support.waiting import eventually

tenant = ContextVar("tenant", default="nobody")


def test_current_step_outside_a_step_says_so():
    with pytest.raises((ReactorError, LookupError, RuntimeError), match="current_step"):
        current_step()


async def test_run_id_path_and_the_nearest_index(runtime):
    @step
    async def where(item=None) -> tuple[str, str, int | None]:
        context = current_step()
        return context.run_id, context.path, context.index

    @reactor
    def row(item):
        return where(), where.options(name="cell").map([0])[0]

    outcome = await launch(reactor(name="flow")(lambda: [where(), row.map([0, 1])[1]]))
    assert outcome.unwrap() == [
        (RUN_ID, "where", None),
        ((RUN_ID, "row[1].where", 1), (RUN_ID, "row[1].cell[0]", 0)),
    ]


@at_every_depth
async def test_keys_are_stable_over_attempts_and_recoveries(open_runtime, ledger, depth):
    hold, keys, forward = Hold(), {"run": [], "undo": []}, []

    def noting(verb, then):
        async def action():
            keys[verb].append(current_step().idempotency_key)
            if verb == "undo":
                forward.append(current_step().forward_key)
            await then()
            await hold()

        return action

    twice = Retry(attempts=2, delay=0)
    run, undo = (noting(verb, times(1, OSError())) for verb in keys)
    flow = depth.wrap(chain(ledger.step("a", run=run, undo=undo, retry=twice, undo_retry=twice)))
    await cut_off(open_runtime, flow, at=hold)
    for action in ("recover", "undo"):
        async with elsewhere(open_runtime, flow) as handle:
            await getattr(handle, action)()

    assert keys["run"] == [keys["run"][0]] * 3
    assert keys["undo"] == [keys["undo"][0]] * 2
    assert forward == keys["run"][:2] != keys["undo"]


async def test_keys_differ_between_nodes_elements_hooks_and_runs(runtime, ledger):
    keys = []

    def note():
        keys.append(current_step().idempotency_key)

    def fail():
        note()
        raise ValueError

    a = ledger.step("a", run=note, undo=note)
    z = ledger.step("z", run=fail, compensate=note)
    rows = reactor(name="rows")(lambda: reactor(name="row")(lambda item: a.map([0, 0])).map([0, 0]))
    flow = chain(a, a.options(name="again"), chain(a, name="child"), rows, z)
    await flow.run()
    await flow.run()
    assert len(set(keys)) == len(keys) == 32
    assert all(isinstance(key, str) for key in keys)


async def test_keys_differ_between_two_runs_that_had_one_id_in_turn(open_runtime):
    @step
    async def key() -> str:
        return current_step().idempotency_key

    async def expired():
        try:
            await runtime.get(RUN_ID).status()
        except RunNotFound:
            return True

    flow = chain(key)
    async with open_runtime(retention=0.05) as runtime:
        first = (await launch(flow)).unwrap()
        await eventually(expired)
        assert (await launch(flow)).unwrap() != first


@at_every_depth
async def test_steps_and_hooks_see_their_own_callers_variables(runtime, ledger, depth):
    seen = set()

    def note():
        seen.add((current_step().run_id, tenant.get()))
        ledger.record("noted")

    @step
    def threaded() -> None:
        note()

    a = ledger.step("a", run=note, undo=note)
    flow = depth.wrap(chain(a, threaded, ledger.step("z", run=OSError(), compensate=note)))

    async def request(name):
        tenant.set(name)
        await flow.using(id=name).run()

    await asyncio.gather(request("ada"), request("bob"))
    assert seen == {("ada", "ada"), ("bob", "bob")}
    assert ledger.events.count("noted") == 8


async def test_recover_and_undo_use_the_variables_of_whoever_calls_them(open_runtime, ledger):
    hold, seen = Hold(), []

    async def note():
        seen.append(tenant.get())
        await hold()

    flow = chain(ledger.step("a", run=note, undo=note))
    await cut_off(open_runtime, flow, at=hold)
    async with elsewhere(open_runtime, flow) as run:
        for action in ("recover", "undo"):
            tenant.set(action)
            await getattr(run, action)()
    assert seen == ["nobody", "recover", "undo"]


@pytest.mark.parametrize("mapped", ["step", "reactor"])
async def test_what_an_element_sets_reaches_no_other_element_or_run(runtime, ledger, mapped):
    seen = []

    async def meddle():
        seen.append(tenant.get())
        tenant.set("leaked")
        await asyncio.sleep(0)

    e = ledger.step("e", run=meddle, undo=meddle)
    node = e if mapped == "step" else reactor(name="element")(lambda item: e(item))
    flow = reactor(name="flow")(lambda: node.map([1, 2, 3], concurrency=1))
    tenant.set("caller")
    for _ in range(2):
        await runtime.get((await flow.run()).run_id).undo()
    assert seen == ["caller"] * 12
    assert tenant.get() == "caller"


async def test_state_is_given_or_comes_from_the_lifespan(open_runtime, ledger):
    def note():
        ledger.record(current_step().state)

    @contextlib.asynccontextmanager
    async def lifespan():
        ledger.record("open")
        yield "pool"
        ledger.record("close")

    flow = chain(ledger.step("a", run=note, undo=note))
    async with open_runtime(state="plain"):
        await launch(flow)
    async with open_runtime(lifespan=lifespan, reactors=[flow]) as runtime:
        await runtime.get(RUN_ID).undo()
    assert ledger.events == ["run a", "plain", "open", "undo a", "pool", "close"]
