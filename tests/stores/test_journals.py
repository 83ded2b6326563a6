"""Commit and Read. `store(op)` sends each operation twice, as after a lost reply."""

import time

import pytest

from asyncreactor.stores.ops import EXISTS, LOST, NEVER, OK, Blob, Commit, Read, Renew, Take
from asyncreactor.stores.protocol import Damaged
from tests.stores.driver import LONG, chunks, driving, opening, release


async def test_an_opening_makes_a_leased_run(store):
    op = Commit("r", "a.1", 1, chunks("first"), "running", opening("saga", "fast"))
    assert await store.once(op) == OK
    now = store.now
    assert abs(now - time.time() * 1000) < 60_000
    assert await store.once(op) == OK

    info = await store.info()
    assert (info.id, info.format, info.reactor, info.queue) == ("r", 1, "saga", "fast")
    assert (info.status, info.created, info.updated) == ("running", now, now)
    assert (info.owner, info.until, info.due) == ("a.1", now + LONG, now + LONG)
    assert (info.stale, info.mail, info.heard, info.attention, info.note) == (0, 0, 0, 0, "")
    assert await store.log() == ["first"]


async def test_an_id_is_opened_once(store):
    await store.begin()
    rival = Commit("r", "b.1", 1, chunks("other"), "pending", opening())
    assert await store(rival) == EXISTS
    await store(Commit("r", "a.1", 2, [], "completed", release=release()))
    assert await store(rival) == EXISTS
    assert await store.log() == ["first"]


async def test_a_repeated_start_is_harmless_after_a_worker_has_finished_the_run(store):
    start = Commit("r", "a.1", 1, chunks("first"), "pending", opening(), release(due=0))
    assert await store(start) == OK
    await store(Take("r", "b.1", LONG, []))
    assert await store(start) == OK
    await store(Commit("r", "b.1", 1, chunks("last", first=1), "completed", release=release()))
    assert await store(start) == OK

    info = await store.info()
    assert (info.status, info.due) == ("completed", NEVER)
    assert await store.log() == ["first", "last"]


async def test_a_missing_run_reads_as_nothing_and_takes_no_writes(store, leftovers):
    assert await store(Read("r", [("main", 0)], watcher="a")) is None
    assert await store(Commit("r", "a.1", 1, chunks("x"), "running")) == LOST
    assert await store(Commit("r", "a.1", 2, [], release=release())) == LOST
    assert await store(Commit("r", "a.1", 2, chunks("x"), "running", opening())) == LOST
    assert leftovers() == []


async def test_logs_are_separate_and_read_from_any_chunk(store):
    await store.begin()
    written = chunks("b", "c", first=1) + chunks("x", "y", log="m/0")
    assert await store(Commit("r", "a.1", 2, written)) == OK

    wanted = [("main", 1), ("m/0", 0), ("m/0", 2), ("m/0", 9), ("none", 0)]
    logs = (await store(Read("r", wanted))).logs
    assert logs == [[b"b", b"c"], [b"x", b"y"], [], [], []]
    assert {type(chunk) for chunk in logs[0]} == {Blob}


@pytest.mark.parametrize("n", [0, 1])
async def test_a_rewritten_chunk_becomes_the_last_of_its_log(store, n):
    await store.begin()
    await store(Commit("r", "a.1", 2, chunks("a", "b", "c", log="page")))
    await store(Commit("r", "a.1", 3, chunks("new", log="page", first=n)))
    assert await store.log(log="page") == [*"a"[:n], "new"]
    await store(Commit("r", "a.1", 4, chunks("next", log="page", first=n + 1)))
    assert await store.log(log="page") == [*"a"[:n], "new", "next"]
    assert await store.log() == ["first"]


async def test_a_log_can_be_rewritten_in_the_batch_or_commit_that_wrote_it(store):
    await store.begin()
    await store.batch(
        Commit("r", "a.1", 2, chunks("a", "b", log="p") + chunks("x", "y", log="q")),
        Commit(
            "r", "a.1", 3, chunks("c", log="p") + chunks(*"123", log="s") + chunks("4", log="s")
        ),
    )
    assert [await store.log(log=log) for log in "pqs"] == [["c"], ["x", "y"], ["4"]]


async def test_an_old_commit_that_arrives_late_changes_nothing(store):
    await store.begin()
    old = Commit("r", "a.1", 2, chunks("b", first=1), "paused")
    await store(old)
    await store(Commit("r", "a.1", 3, chunks("c", first=2), "running"))
    assert await store(old) == OK
    assert await store.log() == ["first", "b", "c"]
    assert (await store.info()).status == "running"


async def test_a_gap_in_the_sequence_is_a_lost_lease(store):
    await store.begin()
    assert await store(Commit("r", "a.1", 3, chunks("c", first=2), "completed")) == LOST
    assert await store(Commit("r", "a.1", 3, [], release=release())) == LOST
    assert await store(Renew("r", "a.1", LONG, 2)) == LOST
    assert await store.log() == ["first"]
    assert (await store.info()).status == "running"


async def test_only_the_current_token_writes(store):
    await store.begin(ttl=1)
    assert await store(Commit("r", "b.1", 2, chunks("intruder", first=1))) == LOST
    await store.passes(1)
    await store(Take("r", "b.1", LONG, []))

    late = chunks("late", first=1)
    assert await store(Commit("r", "a.1", 2, late, "failed")) == LOST
    assert await store(Commit("r", "a.1", 2, late, "failed", release=release())) == LOST
    assert await store(Commit("r", "a.1", 2, [], release=release(discard=True))) == LOST
    assert await store(Commit("r", "b.1", 1, chunks("mine", first=1))) == OK
    assert await store.log() == ["first", "mine"]
    assert (await store.info()).owner == "b.1"


async def test_nothing_is_written_after_a_release(store):
    await store.begin(release=release())
    assert await store(Commit("r", "a.1", 2, chunks("late", first=1))) == LOST
    assert await store.log() == ["first"]


async def test_a_batch_is_applied_and_answered_in_order(store):
    names = [f"run-{n}" for n in range(40)]
    replies = await store.batch(
        *(Commit(name, "a.1", 1, chunks(name), "running", opening()) for name in names),
        *(Commit(name, "a.1", 2, chunks("second", first=1)) for name in names),
        *(Read(name, [("main", 0)]) for name in names),
    )
    assert replies[:80] == [OK] * 80
    assert [reply.logs for reply in replies[80:]] == [[[n.encode(), b"second"]] for n in names]
    assert await store.batch() == []


async def test_chunks_are_any_bytes_of_any_size_and_number(store):
    await store.begin()
    odd = [b"", bytes(range(256)), b"\r\n$-1\r\n", bytes(3_000_000)]
    many = [b"%d" % n for n in range(12_000)]  # Lua passes fewer than 8,000 arguments at once.
    written = [("odd", n, Blob(data)) for n, data in enumerate(odd)]
    written += [("many", n, Blob(data)) for n, data in enumerate(many)]
    assert await store.once(Commit("r", "a.1", 2, written)) == OK
    assert (await store.once(Read("r", [("odd", 0), ("many", 0)]))).logs == [odd, many]


@pytest.mark.parametrize(
    "bad",
    [
        Commit("\ud800", "a.1", 1, [], "running", opening()),
        Commit("r", "a.1", 2, chunks("b", first=1), "failed", release=release(note="\ud800")),
        Commit("r", "a.1", 2, chunks("b", first=1), "failed", release=release(due=2**70)),
    ],
    ids=["id", "note", "number"],
)
async def test_an_operation_that_cannot_be_stored_fails_alone_and_whole(store, bad):
    await store.begin()
    good = [Commit(name, "a.1", 1, chunks("x"), "running", opening()) for name in "stuvwx"]
    replies = await store.batch(*good[:3], bad, *good[3:])
    assert isinstance(replies.pop(3), Damaged)
    assert replies == [OK] * 6
    assert await store.log() == ["first"]
    assert await store.census() == {("saga", "running"): 7}


async def test_namespaces_share_nothing(store):
    await store.begin(release=release(due=0))
    async with driving(store.url, f"{store.namespace}-other") as other:
        assert await other.info() is None
        assert (await other.claim(), await other.scan(), await other.census()) == ([], [], {})
        await other.begin(token="b.1", reactor="theirs")
    assert (await store.info()).reactor == "saga"
