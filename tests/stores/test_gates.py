"""Acquire, Leave and Gates."""

import pytest

from asyncreactor.stores.ops import NEVER, OPERATOR, Entry, Gates, Leave
from tests.stores.driver import LONG, acquire

PARKED = {"address": None, "ttl": NEVER}


async def states(store, *batch):
    return [(await store(op)).state for op in batch]


def rate(holder, *windows, **options):
    return acquire(holder, windows=list(windows), **{"charge": holder, **options})


async def test_a_line_is_served_in_order_and_leaves_nothing(store, leftovers):
    assert await states(store, *map(acquire, "zcab")) == ["granted"] + ["waiting"] * 3
    assert await states(store, acquire("b"), acquire("c", mode="keep")) == ["waiting"] * 2
    for holder, line in [("z", (["c"], ["a", "b"])), ("a", (["c"], ["b"])), ("c", (["b"], []))]:
        assert await store(Leave("g", holder, 1)) == []
        assert await store.line() == line
    assert await states(store, acquire("b", mode="keep")) == ["granted"]
    await store(Leave("g", "b", 1))
    assert leftovers() == []


async def test_the_first_entries_up_to_the_limit_hold(store):
    await states(store, *(acquire(holder, limit=2) for holder in "abcd"))
    assert await store.line() == (["a", "b"], ["c", "d"])
    await store(Leave("g", "b", 1))
    assert await store.line() == (["a", "c"], ["d"])


async def test_nobody_overtakes_with_a_larger_limit(store):
    found = await states(store, acquire("a"), acquire("b"), acquire("c", limit=5))
    assert found == ["granted", "waiting", "waiting"]


@pytest.mark.parametrize("mode", ["keep", "renew"])
async def test_only_joining_makes_an_entry(store, leftovers, mode):
    assert await states(store, acquire("a", mode=mode)) == ["gone"]
    assert await store(Leave("g", "a", 1)) == []
    assert leftovers() == []


async def test_the_head_of_the_line_is_told_when_the_holder_may_lapse(store):
    await store(acquire("a"))
    lapses = store.now + LONG
    assert [(await store(acquire(holder))).retry_at for holder in "bc"] == [lapses, 0]
    await store(acquire("a", mode="keep", **PARKED))
    assert (await store(acquire("b"))).retry_at == 0


async def test_lapsed_holders_and_waiters_are_passed_over(store):
    await store.batch(acquire("a", ttl=5), acquire("b", ttl=5), acquire("c"))
    await store.passes(5)
    assert await states(store, acquire("c", mode="renew")) == ["granted"]
    assert await states(store, *(acquire(h, mode="renew") for h in "ab")) == ["gone", "gone"]


async def test_renewal_keeps_a_hold(store):
    await store.batch(acquire("a", ttl=5), acquire("b"), acquire("a", mode="renew"))
    await store.passes(5)
    assert await states(store, acquire("b")) == ["waiting"]


async def test_an_entry_obeys_only_its_latest_epoch(store):
    await store(acquire("a", epoch=1))
    assert await states(store, acquire("a", epoch=2, mode="keep")) == ["granted"]
    assert await states(store, acquire("a", epoch=1, ttl=1)) == ["gone"]
    await store(Leave("g", "a", 1))
    await store.passes(1)
    assert await states(store, acquire("b")) == ["waiting"]
    await store(Leave("g", "a", OPERATOR))
    assert await store.line() == (["b"], [])


async def test_late_requests_for_an_earlier_place_leave_the_next_one_alone(store):
    first = 1_800_000_000_000_000
    leave = Leave("g", "a", 1, stamp=first + 1)
    await store.batch(acquire("a", stamp=first), leave, acquire("a", stamp=first + 2), acquire("b"))
    await store.batch(leave, acquire("a", mode="keep", stamp=first, ttl=1))
    await store.passes(1)
    assert await states(store, acquire("b")) == ["waiting"]
    await store(Leave("g", "a", 1, stamp=first + 3))
    assert await store.line() == (["b"], [])


async def test_an_exact_leave_ends_only_the_place_that_it_names(store):
    stamp = 1_800_000_000_000_000
    await store.batch(acquire("a", stamp=stamp), acquire("b"))
    for epoch, other in [(1, stamp + 1), (1, stamp - 1), (2, stamp), (0, stamp)]:
        await store(Leave("g", "a", epoch, stamp=other, exact=True))
        assert await store.line() == (["a"], ["b"])
    await store(Leave("g", "a", 1, stamp=stamp, exact=True))
    assert await store.line() == (["b"], [])


async def test_a_later_epoch_outranks_any_stamp(store):
    await store.batch(acquire("a", stamp=9), acquire("b"), Leave("g", "a", 2, stamp=1))
    assert await store.line() == (["b"], [])


async def test_a_late_heartbeat_cannot_make_a_parked_hold_expire(store):
    await store(acquire("a"))
    await store(acquire("a", mode="keep", **PARKED))
    assert await states(store, acquire("a", mode="renew", ttl=1)) == ["gone"]
    assert (await store.gate()).entries == [Entry("a", "a", granted=True, expires=NEVER)]


async def test_a_parked_run_is_named_until_it_knows_of_its_grant(store):
    await store(acquire("a"))
    await store(acquire("b", run="parked", **PARKED))
    assert await store(Leave("g", "a", 1)) == ["parked"]
    assert (await store(acquire("c"))).wake == ["parked"]
    woken = await store(acquire("b", run="parked", epoch=2, mode="keep"))
    assert (woken.state, woken.wake) == ("granted", [])


async def test_tidy_hands_a_dead_holders_gate_to_a_parked_run(store):
    await store.batch(acquire("a", ttl=5), acquire("b", run="parked", **PARKED))
    await store.passes(5)
    assert await store.tidy() == ["parked"]
    assert await store.line() == (["b"], [])


async def test_tidy_forgets_a_gate_whose_users_died(store, leftovers):
    await store.batch(acquire("a", ttl=5), acquire("b", ttl=5), rate("c", (5, 1), gate="rate"))
    await store.passes(6)
    await store.tidy()
    assert leftovers() == []


async def test_with_grace_a_waiter_keeps_its_place_and_lapses_only_after_its_grant(store):
    await store.batch(acquire("a"), acquire("b", ttl=1, grace=20), acquire("c"))
    await store.passes(21)
    _, behind = await store.batch(Leave("g", "a", 1), acquire("c"))
    assert (behind.state, behind.retry_at) == ("waiting", store.now + 20)
    await store.passes(20)
    assert await states(store, acquire("c")) == ["granted"]


async def test_a_waiter_learns_that_its_own_run_holds_the_gate(store):
    await store(acquire("a", run="r"))
    assert (await store(acquire("b", run="r"))).kin
    assert not (await store(acquire("c", run="s"))).kin


async def test_a_mark_outlives_its_holder_until_it_is_reset(store, leftovers):
    assert not (await store(acquire("a"))).marked
    until = store.now + LONG
    await store(Leave("g", "a", 1, mark=until))
    await store(Leave("g", "earlier", 1, mark=store.now - 1))
    await store.tidy()
    assert (await store.gate()).mark == until
    assert (await store(acquire("b", mode="keep"))).marked
    await store(Leave("g", "", OPERATOR, mark=0))
    assert leftovers() == []


async def test_a_mark_runs_out(store):
    await store(acquire("a"))
    await store(Leave("g", "a", 1, mark=store.now + 5))
    await store.passes(5)
    assert not (await store(acquire("b"))).marked


async def test_poison_reaches_only_those_already_in_line(store):
    await states(store, *map(acquire, "abcd"))
    await store(Leave("g", "d", 1, poison=True))
    assert not (await store(acquire("b"))).poisoned

    await store(Leave("g", "a", 1, poison=True))
    await store(acquire("e"))
    await store(Leave("g", "a", 1, poison=True))
    assert [(await store(acquire(holder))).poisoned for holder in "bce"] == [True, True, False]
    await store(Leave("g", "", OPERATOR, mark=0))
    assert not (await store(acquire("c"))).poisoned


async def test_a_rate_limit_spends_a_charge_once_and_holds_nothing(store):
    await store.once(rate("a", (LONG, 2)))
    first = store.now
    assert await states(store, rate("a", (LONG, 2)), rate("b", (LONG, 2))) == ["granted"] * 2
    assert await store.line() == ([], [])

    waits = [await store(rate(holder, (LONG, 2))) for holder in "cde"]
    assert [wait.state for wait in waits] == ["waiting"] * 3
    assert waits[0].retry_at == first + LONG + 1 <= waits[1].retry_at
    assert waits[2].retry_at == first + 2 * (LONG + 1)


async def test_a_waiter_that_passes_is_told_so_again_after_a_lost_reply(store):
    await store.batch(rate("a", (30, 1)), rate("b", (30, 1)))
    await store.passes(31)
    replies = await store.batch(*[rate("b", (30, 1), mode="keep")] * 2)
    assert [reply.state for reply in replies] == ["granted", "granted"]


async def test_every_window_must_have_room_and_a_refusal_spends_nothing(store):
    windows = (20, 1), (LONG, 2)
    passed, refused, _ = await store.batch(
        rate("a", *windows), rate("b", *windows), Leave("g", "b", 1)
    )
    first = store.now
    assert (passed.state, refused.state, refused.retry_at) == ("granted", "waiting", first + 21)
    await store.passes(21)
    assert await states(store, rate("c", *windows)) == ["granted"]
    await store.passes(21)
    assert (await store(rate("d", *windows))).retry_at == first + LONG + 1

    await store(Leave("g", "", OPERATOR, mark=0))
    assert await states(store, rate("d", *windows)) == ["granted"]


async def test_a_newcomer_does_not_take_the_room_that_a_waiter_is_owed(store):
    await store.batch(rate("a", (20, 1)), rate("b", (20, 1), ttl=NEVER))
    await store.passes(21)
    assert await states(store, rate("c", (20, 1)), rate("b", (20, 1))) == ["waiting", "granted"]


async def test_no_sliding_window_ever_holds_more_than_its_limit(store):
    passed = []
    while len(passed) < 12:
        if (await store.once(rate(f"h{len(passed)}", (15, 3)))).state == "granted":
            passed.append(store.now)
    assert min(later - earlier for earlier, later in zip(passed, passed[3:], strict=False)) > 15


async def test_a_rate_waiter_learns_that_its_own_run_used_the_room(store):
    await store(rate("a", (LONG, 1), run="r"))
    assert (await store(rate("b", (LONG, 1), run="r"))).kin
    await store(Leave("g", "b", 1))
    assert not (await store(rate("c", (LONG, 1), run="r2"))).kin


async def test_gates_are_described_up_to_a_limit(store):
    await states(store, *map(acquire, "abc"), acquire("x", "other"))
    [gate] = await store(Gates("g", 2))
    assert (gate.gate, gate.label, gate.holders, gate.waiters, gate.mark) == ("g", "label", 1, 2, 0)
    assert [(entry.holder, entry.granted) for entry in gate.entries] == [("a", True), ("b", False)]
    assert (await store(Gates("g", 0)))[0].entries == []
    assert await store(Gates("missing", 2)) == []
    listed = await store.everywhere(lambda n: Gates(n, 10))
    assert sorted(gate.gate for gates in listed for gate in gates) == ["g", "other"]
