"""Hints, within a process and between two."""

import pytest

from asyncreactor.stores.ops import Blob, Claim, Commit, Join, Leave, Nudge, Offer, Read
from asyncreactor.stores.protocol import WORK
from tests.stores.driver import LONG, acquire, driving, hears, post, release
from tests.support.stores import stores
from tests.support.waiting import eventually


@pytest.fixture(params=stores("sqlite", "redis", "cluster", "postgres", "pgbouncer"))
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["itself", "another"])
async def listener(request, store):
    if request.param == "itself":
        yield store
    else:
        async with driving(store.url, store.namespace) as other:
            yield other


async def test_an_owner_hears_of_mail_nudges_helpers_and_grants(store, listener):
    await store.begin()
    await store.batch(Offer("r", "a.1", "m", 2), Join("r", "h.1", "m", LONG))
    await store.batch(acquire("x"), acquire("y", run="r"))
    async with listener.listening("a") as heard:
        for op, text in [
            (post(wake=True), "mail r"),
            (Nudge("r", "topic", []), "wake r\ntopic"),
            (Commit("r", "h.1", 1, [], board="m", mail=Blob(b"done")), "mail r"),
            (Commit("r", "h.1", 2, [], board="m", release=release()), "wake r\nm"),
            (Leave("g", "x", 1), "wake r\ny"),
        ]:
            await store.once(op)
            await hears(heard, text)
            assert heard == [text]
            heard.clear()


async def test_a_watcher_hears_once_of_the_next_status_or_release(store, listener):
    await store.begin()
    async with listener.listening("w") as heard:
        for op in [
            Commit("r", "a.1", 2, [], "paused"),
            post(restatus=("paused", "running")),
            Commit("r", "a.1", 3, [], release=release(heard=1)),
        ]:
            await store(Read("r", [], watcher="w"))
            await store(op)
            await hears(heard, "run r")
            assert heard == ["run r"]
            heard.clear()


async def test_workers_hear_when_and_where_there_is_work(store, listener):
    async with listener.listening(WORK) as heard:

        async def announced():
            await eventually(lambda: heard, interval=0.002)
            due, partition, queue = heard.pop().split(" ", 2)
            return int(due), await store.once(Claim(int(partition), queue, 10, LONG))

        await store.begin(release=release(due=0), queue="a queue")
        now = store.now
        due, claimed = await announced()
        assert (due, claimed.runs) == (now, ["r"])

        await store.begin("timer", release=release(due=now + LONG))
        due, claimed = await announced()
        assert due == claimed.next_due == now + LONG

        await store.begin("map")
        await store.once(Offer("map", "a.1", "m", 2))
        assert (await announced())[1].boards == [("map", "m")]


async def test_hints_stay_in_their_namespace(store):
    await store.begin()
    async with driving(store.url, f"{store.namespace}-other") as other:
        await other.begin()
        async with store.listening("a") as heard:
            await other(Nudge("r", "theirs", []))
            await store.once(Nudge("r", "ours", []))
            await hears(heard, "wake r\nours")
    assert heard == ["wake r\nours"]
