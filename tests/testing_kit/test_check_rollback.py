from datetime import timedelta

import pytest

from asyncreactor import (
    Fail,
    Lock,
    OrderedLock,
    RateLimit,
    Retry,
    current_step,
    interrupt,
    reactor,
    sleep,
    step,
    switch,
)
from asyncreactor.testing import BrokenRollback, check_rollback
from tests.testing_kit.shop import ORDER, Shop, build, checkout


def check(saga, inputs=ORDER, **options):
    return check_rollback(saga, inputs, **{"setup": Shop, "invariant": Shop.is_clean} | options)


def places(trials):
    return [f"{trial.fault} {trial.path}".strip() for trial in trials]


async def broken(saga, *inputs, **options):
    with pytest.raises(BrokenRollback) as raised:
        await check(saga, *inputs, **options)
    return places(raised.value.report.broken), str(raised.value)


async def test_a_sound_saga_is_failed_and_then_aborted_at_every_step():
    report = await check(checkout)
    steps = ["reserve[0]", "reserve[1]", "charge", "ship"]
    assert places(report.trials) == [
        "undo",
        *(f"{f} {s}" for f in ("fail", "abort") for s in steps),
    ]
    assert [t.outcome.status for t in report.trials] == [
        "cancelled",
        *["failed"] * 4,
        *["cancelled"] * 4,
    ]
    assert (report.broken, report.unchecked) == ((), ())


async def test_a_missing_undo_is_caught():
    where, message = await broken(build(without=["charge.undo"]))
    assert where == ["undo", "fail ship", "abort ship"]
    assert "checkout: 3 of 9 rollbacks went wrong" in message
    assert "When `ship` fails: the invariant is false; `charge` has no undo" in message
    assert "run ship, compensate ship, undo reserve[1]" in message


async def test_a_missing_compensate_is_caught_by_the_abort_alone():
    saga = build(without=["charge.compensate"])
    where, message = await broken(saga)
    assert where == ["abort charge"]
    assert "`charge` has no compensate" in message
    assert len((await check(saga, abort=False)).trials) == 5


async def test_a_compensate_that_needs_its_body_to_have_run_is_caught():
    where, message = await broken(build(brittle=True))
    assert where == ["fail charge"]
    assert "the compensate of `charge` failed with KeyError" in message


async def test_an_invariant_may_be_async_and_assert():
    async def invariant(shop):
        assert not shop.held, f"still held: {sorted(shop.held)}"

    _, message = await broken(build(without=["reserve.undo"]), invariant=invariant)
    assert "still held: ['jam', 'tea']" in message


async def test_without_a_fresh_state_it_stops_at_the_first_breach():
    shop = Shop()
    shared = {"setup": lambda: shop, "invariant": shop.is_clean}
    assert len((await check(checkout, **shared)).trials) == 9
    where, message = await broken(build(without=["ship.undo"]), **shared)
    assert where == ["undo"]
    assert "setup=" in message


async def test_setup_can_replace_steps():
    async def setup(sandbox):
        sandbox.replace("charge", lambda: "free")
        return Shop()

    assert len((await check(build(without=["charge.undo"]), setup=setup)).trials) == 9


async def test_a_large_map_is_sampled():
    report = await check(checkout, {"items": list("abcdefghi"), "cents": 1}, abort=False)
    assert places(report.trials)[1:4] == ["fail reserve[0]", "fail reserve[4]", "fail reserve[8]"]
    assert len(report.trials) == 6


@pytest.mark.parametrize("on_abort", ["keep", "undo", "recover"])
async def test_timers_interrupts_branches_children_and_partial_maps(ledger, on_abort):
    a, b, c, each = ledger.steps("a b c each")
    slow = ledger.step("slow", retry=Retry(delay=3600), hooks=("undo", "compensate"))

    @reactor
    def child():
        slow.options(after=[sleep(timedelta(days=30))])()

    @reactor(on_abort=on_abort)
    def saga():
        asked = interrupt("ok", bool, after=[a.options(handoff="after")()], timeout=3600)
        chosen = switch(asked, {True: b, False: c})
        child.options(after=[each.options(after=[chosen]).map([1], atomic=False)])()

    report = await check_rollback(
        saga, {}, invariant=lambda: not ledger.in_place, payloads={"ok": True}
    )
    steps = ["a", "switch.b", "each[0]", "child.slow"]
    faults = [f"{fault} {path}" for fault in ("fail", "abort") for path in steps]
    assert places(report.trials) == ["undo", *faults, "undo ok"]
    assert report.unchecked == ("switch.c",)
    with pytest.raises(ValueError, match="payloads={'ok'"):
        await check_rollback(saga, {}, invariant=lambda: True)


async def test_streams_gates_spawns_and_distributed_maps(ledger):
    each = ledger.step("each", gates=[Lock("k"), RateLimit("api", per_hour=1)])

    @step
    async def rows():
        yield 1
        yield 2

    @step
    async def audit() -> None:
        pass

    @step
    async def last(done: list[int], audited) -> None:
        pass

    @reactor(gates=[OrderedLock("line")])
    def saga():
        last(each.map(rows(), distribute=True, batch_size=1), audit.spawn())

    report = await check_rollback(saga, {}, invariant=lambda: not ledger.in_place)
    assert {trial.path for trial in report.trials} == {"", "rows", "each[0]", "each[1]", "last"}
    assert len(report.trials) == 9


async def test_steps_past_a_pivot_are_left_unchecked():
    @step
    async def notify(parcel: str) -> None:
        pass

    @reactor
    def saga(items: list[str], cents: int):
        notify(checkout.options(pivot=True)(items, cents))

    report = await check(saga)
    assert (len(report.trials), report.unchecked) == (8, ("notify",))


async def test_a_check_that_could_prove_nothing_is_refused():
    def declining(sandbox):
        sandbox.fail("charge", Fail("declined"))
        return Shop()

    with pytest.raises(ValueError, match="must succeed.*declined"):
        await check(checkout, setup=declining)
    with pytest.raises(ValueError, match="before the run has started"):
        await check(checkout, setup=lambda: Shop(held={"tea"}))


async def test_it_works_beside_an_open_sandbox(reactor_sandbox):
    assert len((await check(checkout, abort=False)).trials) == 5
    assert reactor_sandbox.calls == ()


async def test_a_built_in_class_serves_as_setup_and_an_undo_all_as_the_undo():
    @step
    async def put(item: str) -> None:
        current_step().state.add(item)

    async def take_one_back(results) -> None:
        current_step().state.discard("tea")

    @reactor
    def saga():
        put.map(["tea", "jam"], undo_all=take_one_back)

    _, message = await broken(saga, {}, setup=set, invariant=lambda held: not held, abort=False)
    assert "undone after its end: the invariant is false\n" in message
