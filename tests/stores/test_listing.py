"""Scan and Census."""

from asyncreactor.stores.ops import ATTENTION, Census, Commit, Take
from tests.stores.driver import END, LONG, opening, release


async def test_a_position_is_the_creation_time_and_the_id(store):
    await store.begin()
    assert await store.scan() == [f"{(await store.info()).created:013}r"]


async def test_runs_are_listed_and_counted_by_their_present_status(store):
    await store.begin("a", reactor="pay")
    await store.begin("b", reactor="pay")
    await store.begin("c", reactor="ship")
    await store(Commit("b", "a.1", 2, [], "failed", release=release(attention=True)))

    assert await store.listed(["running"]) == ["a", "c"]
    assert await store.listed(["running", "failed"], reactor="pay") == ["a", "b"]
    assert await store.listed([ATTENTION]) == await store.listed([ATTENTION, "failed"]) == ["b"]
    assert await store.listed([]) == await store.listed(limit=0) == []
    expected = [("pay", "running"), ("pay", "failed"), ("pay", ATTENTION), ("ship", "running")]
    assert await store.census() == dict.fromkeys(expected, 1)

    await store(Take("b", "b.1", LONG, []))
    await store(Commit("b", "b.1", 1, [], release=release()))
    assert await store.listed([ATTENTION]) == []
    assert ("pay", ATTENTION) not in await store.census()


async def test_pages_cover_every_run_once_although_many_share_a_millisecond(store):
    names = [f"{letter}{n}" for n in range(15) for letter in "aB_é"]
    for first in range(0, 60, 20):
        await store.batch(
            *(
                Commit(name, "a.1", 1, [], ["running", "paused"][n % 2], opening(f"saga{n % 3}"))
                for n, name in enumerate(names[first : first + 20])
            )
        )
        await store.passes(0)
    everything = await store.scan()
    assert sorted(position[13:] for position in everything) == sorted(names)

    seen = []
    while page := await store.scan(before=seen[-1] if seen else END, limit=3):
        seen += page
    assert seen == everything
    assert await store.scan(before=everything[10], since=everything[30]) == everything[11:31]


async def test_the_census_counts_what_is_due_in_each_queue(store):
    await store.begin("a", release=release(due=0))
    oldest = store.now
    await store.begin("b", release=release(due=0))
    await store.begin("c", release=release(due=store.now + LONG))
    await store.begin("d", queue="slow")
    await store.begin("e", release=release(), queue="idle")

    rows = [row for counts in await store.everywhere(Census) for row in counts.queues]
    due = {queue: sum(row[1] for row in rows if row[0] == queue) for queue, _, _ in rows}
    assert due == {"default": 2, "slow": 0}
    assert min(since for _, count, since in rows if count) == oldest
