"""A switch runs one branch, chosen once, which rolls back like any node."""

import enum
from dataclasses import dataclass
from decimal import Decimal

import pytest

from asyncreactor import (
    DefinitionError,
    Halt,
    InvalidState,
    Retry,
    Skip,
    Worker,
    interrupt,
    reactor,
    step,
    switch,
    transform,
)
from tests.gates.harness import crash, here_and_there
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere
from tests.support.ledger import Hold, at, times
from tests.support.sagas import RUN_ID, launch


class Plan(enum.Enum):
    FREE = "free"
    PRO = "pro"


def branching(ledger, choose, branches, *, z=None, **options):
    """a -> pick (a switch on what `choose()` gives) -> z"""
    a, last = ledger.steps("a z", z=z)

    @reactor
    def saga():
        return last(switch(transform(lambda _: choose(), a()), branches, name="pick", **options))

    return saga


def left_or_right(ledger, **runs):
    return dict(zip("lr", ledger.steps("left right", **runs), strict=True))


@here_and_there
async def test_only_the_chosen_branch_runs(runtime, site, ledger, depth):
    outcome = await site.run(depth.wrap(branching(ledger, lambda: "r", left_or_right(ledger))))
    assert outcome.unwrap() == "right"
    assert depth.events(ledger) == ["run a", "run right", "run z"]
    for path in ("pick", "pick.right"):
        assert await runtime.get(RUN_ID).value(depth.prefix + path) == "right"


@pytest.mark.parametrize(
    "keys", [(True, False), (1, 2), (Plan.FREE, Plan.PRO), ("x", None), ((1, 2), (1, 3)), (1, "1")]
)
async def test_keys_of_any_plain_type_select(runtime, ledger, keys):
    @reactor
    def saga(key: type(keys[0]) | type(keys[1])):
        return switch(key, dict(zip(keys, ledger.steps("left right"), strict=True)))

    assert [(await saga.run(key)).unwrap() for key in keys] == ["left", "right"]


@pytest.mark.parametrize(("key", "ran"), [("default", "named"), ("else", "fallback")])
async def test_the_default_takes_what_no_key_matches(runtime, ledger, key, ran):
    named, fallback = ledger.steps("named fallback")
    saga = branching(ledger, lambda: key, {"default": named}, default=fallback)
    assert (await saga.run()).unwrap() == ran


@pytest.mark.parametrize("key", ["nothing", "unmatched"])
async def test_a_branch_of_none_does_nothing(runtime, ledger, key):
    @reactor
    def saga():
        return switch(key, {"nothing": None, "x": ledger.step("x")}, default=None)

    assert (await saga.run()).unwrap() is None
    assert ledger.events == []


@pytest.mark.parametrize(
    ("choose", "cause"),
    [(lambda: "gold", "gold"), (lambda: ["l"], "unhashable"), (lambda: 1 / 0, "division")],
    ids=["unmatched", "unhashable", "raises"],
)
async def test_a_key_that_selects_nothing_fails_the_switch(runtime, ledger, choose, cause):
    outcome = await branching(ledger, choose, left_or_right(ledger)).run()
    assert (outcome.step, outcome.path) == ("pick", "pick")
    assert cause in str(outcome.error)
    assert ledger.events == ["run a", "undo a"]


@here_and_there
async def test_a_failed_branch_is_compensated(site, ledger, depth):
    branches = left_or_right(ledger, left=ValueError("boom"))
    outcome = await site.run(depth.wrap(branching(ledger, lambda: "l", branches)))
    assert (outcome.step, outcome.path) == (depth.top_node("pick"), f"{depth.prefix}pick.left")
    assert depth.events(ledger) == ["run a", "run left", "compensate left", "undo a"]


@here_and_there
async def test_a_later_failure_undoes_a_branch_that_is_a_reactor(site, ledger, depth):
    branches = {"l": ledger.step("left"), "r": chain(*ledger.steps("r1 r2"))}
    await site.run(depth.wrap(branching(ledger, lambda: "r", branches, z=ValueError("boom"))))
    assert depth.events(ledger) == [
        *("run a", "run r1", "run r2", "run z"),
        *("compensate z", "undo r2", "undo r1", "undo a"),
    ]


async def test_a_branchs_rollback_failure_reaches_the_top(runtime, ledger):
    branches = {"l": ledger.step("left", undo=times(1, OSError("stuck")))}
    outcome = await launch(branching(ledger, lambda: "l", branches, z=ValueError("boom")))
    assert [(f.path, f.kind) for f in outcome.rollback_failures] == [("pick.left", "undo")]
    assert (await runtime.get(RUN_ID).undo()).rollback_failures == ()
    assert ledger.in_place == []


@pytest.mark.parametrize(
    ("signal", "status", "tail"),
    [(Skip("s"), "failed", ["run z", "compensate z", "undo a"]), (Halt("h"), "halted", [])],
    ids=["skip", "halt"],
)
async def test_a_branch_may_skip_or_halt(runtime, ledger, signal, status, tail):
    saga = branching(ledger, lambda: "l", left_or_right(ledger, left=signal), z=ValueError())
    assert (await saga.run()).status == status
    assert ledger.events == ["run a", "run left", *tail]


async def test_a_branch_keeps_its_own_options(runtime, ledger):
    flaky = ledger.step("left", run=times(1, OSError())).options(retry=Retry(delay=0), name="again")
    await launch(branching(ledger, lambda: "l", {"l": flaky}))
    assert await runtime.get(RUN_ID).value("pick.again") == "left"


@at_every_depth
@pytest.mark.parametrize(
    ("move", "events"),
    [("recover", ["run left", "run z"]), ("undo", ["compensate left", "undo a"])],
)
async def test_the_choice_is_not_made_again(open_runtime, ledger, depth, move, events):
    hold, keys = Hold(), iter("lr")
    flow = depth.wrap(branching(ledger, lambda: next(keys), left_or_right(ledger, left=hold)))
    await cut_off(open_runtime, flow, at=hold)
    ledger.drain()
    async with elsewhere(open_runtime, flow) as run:
        await getattr(run, move)()
    assert depth.events(ledger) == events
    assert next(keys) == "r"


async def test_the_choice_survives_a_crash(open_runtime, ledger):
    hold, keys = Hold(), iter("lr")
    saga = branching(ledger, lambda: next(keys), left_or_right(ledger, left=hold), z=ValueError())
    await crash(open_runtime, saga, at=hold)
    async with open_runtime(reactors=[saga]) as runtime, Worker(runtime):
        assert (await runtime.get(RUN_ID).result()).path == "z"
    assert ledger.events[2:] == ["run left", "run z", "compensate z", "undo left", "undo a"]


async def test_each_element_chooses_for_itself(runtime, ledger):
    even, odd = ledger.steps("even odd", odd=at(3, ValueError("boom")))

    @reactor
    def m(n: int):
        return switch(transform(lambda n: n % 2, n), {0: even, 1: odd})

    @reactor
    def saga():
        return m.map(range(4), concurrency=1)

    assert (await saga.run()).path == "m[3].switch.odd"
    assert ledger.events == [
        *("run even[0]", "run odd[1]", "run even[2]", "run odd[3]"),
        *("compensate odd[3]", "undo even[2]", "undo odd[1]", "undo even[0]"),
    ]


async def test_branches_get_their_arguments_and_results_keep_their_types(open_runtime):
    @dataclass
    class Shared:
        tenant: str

    @dataclass
    class Dedicated:
        tenant: str
        price: Decimal

    undone = []

    @step
    async def shared(tenant: str) -> Shared:
        return Shared(tenant)

    @step
    async def dedicated(tenant: str, price: Decimal) -> Dedicated:
        return Dedicated(tenant, price)

    @dedicated.undo
    async def drop(result, price):
        undone.append((result, price))

    @reactor
    def saga(plan: Plan, tenant: str, price: Decimal):
        branches = {Plan.FREE: shared, Plan.PRO: dedicated}
        return switch(plan, branches, args={"tenant": tenant, "price": price})

    expected = Dedicated("acme", Decimal("9.90"))
    async with open_runtime():
        assert (await saga.run("free", "acme", "0")).unwrap() == Shared("acme")
        await launch(saga, "pro", "acme", "9.90")
    async with elsewhere(open_runtime, saga) as run:
        assert (await run.result()).value == expected
        await run.undo()
    assert undone == [(expected, Decimal("9.90"))]


async def test_only_the_chosen_branchs_interrupt_waits(runtime):
    def review(name):
        return reactor(name=name)(lambda: interrupt("ask", str))

    @reactor
    def saga():
        return switch(interrupt("route", int), {1: review("one"), 2: review("two")})

    await launch(saga)
    run = runtime.get(RUN_ID)
    assert (await run.resume("route", 2)).waiting == ("switch.two.ask",)
    with pytest.raises(InvalidState, match="took another branch"):
        await run.resume("switch.one.ask", "no")
    assert (await run.resume("switch.two.ask", "yes")).unwrap() == "yes"


@pytest.mark.parametrize(
    ("wire", "complaint"),
    [
        (lambda s: switch(1, {}), "dict of branches"),
        (lambda s: switch(1, {1: s()}), "without calling it"),
        (lambda s: switch(1, {1: s}, args={"valeu": 1}), "`valeu`"),
        (lambda s: switch(1, {1: s, 2: s.options(timeout=1)}), "two branches named `s`"),
        (lambda s: switch(1, {1: s.options(handoff="before")}), "handoff="),
    ],
    ids=["empty", "called", "unused-argument", "same-name", "handoff"],
)
def test_mistakes_are_caught_at_definition(ledger, wire, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        reactor(name="saga")(lambda: wire(ledger.step("s")))
