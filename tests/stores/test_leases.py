"""Take, Renew, releases and Claim."""

import asyncio

from asyncreactor.stores.ops import LOST, NEVER, OK, Claim, Commit, Renew, Take
from tests.stores.driver import LONG, chunks, driving, release


async def test_a_live_lease_cannot_be_taken(store):
    await store.begin()
    refused = await store(Take("r", "b.1", LONG, ["main"]))
    assert (refused.info.owner, refused.logs) == ("a.1", [])
    assert await store(Take("missing", "b.1", LONG, ["main"])) is None


async def test_a_released_lease_is_taken_with_its_logs(store):
    await store.begin(release=release())
    before = await store.info()
    assert (before.owner, before.until, before.stale, before.due) == ("", 0, False, NEVER)

    taken = await store(Take("r", "b.1", LONG, ["main", "inbox"]))
    assert taken.logs == [[b"first"], []]
    assert (taken.info.owner, taken.info.stale) == ("b.1", False)
    assert taken.info.until == taken.info.due == store.now + LONG
    assert taken.info.epoch > before.epoch


async def test_a_lapsed_lease_is_due_and_its_taker_is_told(store):
    await store.begin(ttl=1)
    await store.passes(1)
    info = await store.info()
    assert (info.owner, info.stale) == ("", True)
    assert await store.claim() == ["r"]

    taken = await store(Take("r", "b.1", LONG, ["main"], scheduled=True))
    assert (taken.info.owner, taken.info.stale) == ("b.1", True)
    assert await store(Renew("r", "a.1", LONG, 1)) == LOST


async def test_a_lapsed_lease_serves_until_somebody_takes_it(store):
    await store.begin(ttl=1)
    await store.passes(1)
    assert await store(Commit("r", "a.1", 2, chunks("b", first=1))) == OK
    assert await store(Renew("r", "a.1", LONG, 2)) == 0
    until = store.now + LONG
    info = await store.info()
    assert (info.owner, info.until, info.due) == ("a.1", until, until)
    assert await store.claim() == []


async def test_a_take_repeated_after_its_lease_lapsed_still_gives_the_lease(store):
    await store.begin(release=release())
    await store.once(Take("r", "b.1", 1, ["main"]))
    await store.passes(1)
    taken = await store.once(Take("r", "b.1", 1, ["main"]))
    assert (taken.info.owner, taken.info.stale, taken.logs) == ("b.1", False, [[b"first"]])


async def test_a_token_that_let_go_cannot_take_or_renew(store):
    await store.begin(release=release())
    assert (await store(Take("r", "a.1", LONG, ["main"]))).info.owner == ""
    assert await store(Renew("r", "a.1", LONG, 1)) == LOST
    assert await store(Renew("missing", "a.1", LONG, 1)) == LOST


async def test_a_late_take_and_a_late_commit_cannot_rewind_a_log(store):
    await store.begin(release=release())
    take = Take("r", "b.1", LONG, [])
    commit = Commit("r", "b.1", 1, chunks("b", first=1), epoch=(await store(take)).info.epoch)
    assert await store(commit) == OK
    await store(Commit("r", "b.1", 2, [], release=release()))
    await store(Take("r", "c.1", LONG, []))
    await store(Commit("r", "c.1", 1, chunks("c", first=2), release=release()))

    await store(take)
    assert await store(commit) == LOST
    assert await store.log() == ["first", "b", "c"]


async def test_a_repeated_release_leaves_the_next_owner_alone(store):
    await store.begin()
    letting_go = Commit("r", "a.1", 2, chunks("b", first=1), "paused", release=release())
    assert await store(letting_go) == OK
    await store(Take("r", "b.1", LONG, []))
    await store(Commit("r", "b.1", 1, chunks("c", first=2), "running"))

    assert await store(letting_go) == OK
    info = await store.info()
    assert (info.owner, info.status) == ("b.1", "running")
    assert await store.log() == ["first", "b", "c"]


async def test_epochs_grow_even_within_a_millisecond(store):
    await store.begin(release=release())
    batch = []
    for token in ("b.1", "b.2", "b.3"):
        batch += [Take("r", token, LONG, []), Commit("r", token, 1, [], release=release())]
    epochs = [taken.info.epoch for taken in (await store.batch(*batch))[::2]]
    assert epochs[0] < epochs[1] < epochs[2]


async def test_a_scheduled_take_passes_over_a_run_that_is_off_the_agenda(store):
    await store.begin(release=release())
    assert (await store(Take("r", "b.1", LONG, ["main"], scheduled=True))).info.owner == ""


async def test_of_many_takers_one_wins(store):
    await store.begin(release=release(due=0))

    async def contend(token):
        async with driving(store.url, store.namespace) as rival:
            return (await rival(Take("r", token, LONG, []))).info.owner == token

    assert sum(await asyncio.gather(*(contend(f"t{n}.1") for n in range(5)))) == 1


async def test_a_claim_names_the_due_runs_of_one_queue_and_hides_them(store):
    await store.begin("due", release=release(due=0))
    await store.begin("elsewhere", release=release(due=0), queue="slow")
    await store.begin("later", release=release(due=store.now + LONG))
    await store.begin("ended", release=release())
    await store.begin("live")

    assert await store.claim(limit=0) == []
    assert await store.claim() == ["due"]
    assert await store.claim() == []
    assert (await store.info("due")).due > store.now
    assert await store.claim("slow") == ["elsewhere"]


async def test_a_claim_that_is_not_followed_up_comes_round_again(store):
    await store.begin(release=release(due=0))
    assert await store.claim(ttl=1) == ["r"]
    await store.passes(1)
    assert await store.claim() == ["r"]


async def test_a_claim_takes_the_oldest_first_and_says_when_to_come_back(url, namespace):
    async with driving(f"{url}?partitions=1" if "redis" in url else url, namespace) as store:
        assert (await store(Claim(0, "default", 2, LONG))).next_due == NEVER
        for name in "cab":
            await store.begin(name, release=release(due=0))
            await store.passes(0)
        soon = store.now + LONG // 2
        await store.begin("timer", release=release(due=soon))

        claimed = await store.once(Claim(0, "default", 2, LONG))
        assert claimed.runs == ["c", "a"]
        assert 0 < claimed.next_due <= store.now
        claimed = await store.once(Claim(0, "default", 2, LONG))
        assert (claimed.runs, claimed.next_due) == (["b"], soon)


async def test_a_release_keeps_its_note_until_the_next(store):
    await store.begin(release=release(attention=True, note="no such reactor"))
    info = await store.info()
    assert (info.attention, info.note) == (True, "no such reactor")
    await store(Take("r", "b.1", LONG, []))
    await store(Commit("r", "b.1", 1, [], release=release()))
    info = await store.info()
    assert (info.attention, info.note) == (False, "")
