"""Retention, Unkeep, discarding and Tidy."""

import pytest

from asyncreactor.stores.ops import ATTENTION, OK, Commit, Nudge, Offer, Take, Tidy, Unkeep
from tests.stores.driver import LONG, chunks, driving, opening, post, release


def ending(retention, run="r", seq=2, **options):
    return Commit(run, "a.1", seq, [], "completed", release=release(retention=retention, **options))


@pytest.mark.parametrize("retention", [0, 1])
@pytest.mark.parametrize("attention", [False, True])
async def test_an_expired_run_leaves_nothing(store, leftovers, retention, attention):
    await store.begin()
    await store(post())
    await store(Offer("r", "a.1", "board", 3))
    assert await store.once(ending(retention, heard=1, attention=attention)) == OK
    await store.passes(2)

    assert await store.info() is None
    assert await store(Take("r", "b.1", LONG, [])) is None
    assert await store.scan(["completed", ATTENTION]) == []
    assert (await store.census(), await store.boards()) == ({}, [])
    await store.tidy()
    assert leftovers() == []


async def test_a_run_stays_for_its_retention(store):
    await store.begin(status="completed", release=release(retention=LONG))
    await store.tidy()
    assert await store.listed() == ["r"]


async def test_a_run_on_the_agenda_does_not_expire(store):
    await store.begin(release=release(due=store.now + LONG, retention=1))
    await store.passes(2)
    await store.tidy()
    assert await store.log() == ["first"]


@pytest.mark.parametrize(
    "touch",
    [
        Take("r", "b.1", LONG, []),
        post(wake=True),
        post(token="b.1", ttl=LONG, restatus=("completed", "running")),
        Nudge("r", "topic", ["completed"]),
    ],
    ids=["take", "mail", "mail with a lease", "nudge"],
)
async def test_new_work_clears_the_expiry(store, touch):
    await store.begin()
    await store.batch(ending(50), touch)
    await store.passes(51)
    await store.tidy()
    assert await store.log() == ["first"]
    assert await store.listed() == ["r"]


async def test_a_status_that_changes_while_expiring_is_forgotten_too(store, leftovers):
    await store.begin()
    await store.batch(ending(20), post(restatus=("completed", "failed")))
    await store.passes(21)
    await store.tidy()
    assert leftovers() == []


@pytest.mark.parametrize("retention", [0, 1])
async def test_an_expired_id_starts_afresh(store, retention):
    await store.begin(reactor="old")
    await store(Commit("r", "a.1", 2, chunks("x", "y", log="page")))
    await store(post())
    await store(Offer("r", "a.1", "board", 3))
    await store.once(ending(retention, seq=3, heard=1, attention=True))
    await store.passes(retention)

    await store.begin(token="b.1", reactor="new", status="completed")
    assert [await store.log(log=log) for log in ("main", "page", "inbox")] == [["first"], [], []]
    assert (await store(post(sender="you"))).result == "accepted"
    assert await store.boards() == []
    for _ in range(2):
        assert await store.listed(["completed", ATTENTION]) == ["r"]
        assert await store.census() == {("new", "completed"): 1}
        await store.tidy()


async def test_an_id_reused_in_the_same_millisecond_stays_listed(store):
    await store.batch(
        Commit("r", "a.1", 1, [], "completed", opening(), release(retention=0)),
        Commit("r", "b.1", 1, [], "completed", opening(), release()),
    )
    await store.passes(1)
    await store.tidy()
    assert await store.listed() == ["r"]


async def test_a_kept_run_expires_only_after_unkeep(store, leftovers):
    await store.begin(kept=True)
    await store(ending(1))
    await store.passes(2)
    await store.tidy()
    assert await store.listed() == ["r"]

    assert await store(Unkeep("r")) == OK
    await store.passes(2)
    assert await store.info() is None
    await store.tidy()
    assert leftovers() == []


async def test_unkeep_before_the_end_leaves_the_expiry_to_the_release(store):
    await store.begin(kept=True, status="completed", release=release(retention=1))
    await store(Take("r", "b.1", LONG, []))
    await store(Unkeep("r"))
    await store.passes(2)
    assert await store.once(Commit("r", "b.1", 1, [], release=release(retention=1))) == OK
    await store.passes(2)
    assert await store.info() is None


async def test_a_discarded_run_leaves_nothing(store, leftovers):
    await store.begin(release=release(attention=True))
    await store(Take("r", "b.1", LONG, []))
    await store(Offer("r", "b.1", "board", 3))
    assert await store(Commit("r", "b.1", 1, [], "failed", release=release(discard=True))) == OK
    await store.tidy()
    assert leftovers() == []


async def test_tidy_does_a_bounded_share_and_says_if_there_is_more(url, namespace, leftovers):
    async with driving(f"{url}?partitions=1" if "redis" in url else url, namespace) as store:
        brief = ("completed", opening(), release(retention=1))
        await store.batch(*(Commit(f"r{n}", "a.1", 1, chunks("x"), *brief) for n in range(700)))
        await store.passes(2)
        assert [(await store.once(Tidy(0))).more for _ in range(2)] == [True, False]
    assert leftovers() == []
