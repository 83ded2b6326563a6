"""Whatever a user calls a thing, it stays that thing's name."""

import pytest

from asyncreactor.stores.ops import OK, Bind, Commit, Draw, Leave, Nudge, Offer, Take
from asyncreactor.stores.protocol import WORK
from tests.stores.driver import LONG, acquire, chunks, driving, hears, post, release
from tests.support.waiting import eventually

TEXTS = [
    *("{a}", "}{", "a:b", "a\nb", "a\r\n", "a\0b", "a\0c", "\0", " a b ", "%s%d", "*?[", "'\";--"),
    *("", "1", "01", "1e0", "run", "token", "state", "#main", "0#main", "ü💥", "OOM", "x" * 3000),
]


async def test_odd_names_for_runs_reactors_queues_logs_slots_and_boards(store, leftovers):
    for text in TEXTS:
        await store.begin(text, reactor=text, queue=text)
        assert await store(Commit(text, "a.1", 2, chunks(text, log=text))) == OK
        assert (await store(post(text, text, text))).result == "accepted"
        await store(Offer(text, "a.1", text, 2))
        assert await store(Draw(text, "a.1", text, 1)) == 0
        await store(Commit(text, "a.1", 3, [], release=release(due=0, heard=1, note=text)))
    assert await store.census() == {(text, "running"): 1 for text in TEXTS}

    for text in TEXTS:
        assert await store.boards(text) == [(text, text)]
        assert await store.claim(text) == await store.listed(reactor=text) == [text]
        taken = await store(Take(text, "b.1", LONG, ["main", text]))
        assert {taken.info.id, taken.info.reactor, taken.info.queue, taken.info.note} == {text}
        assert taken.logs == [[b"first"], [text.encode()]]
        await store.once(Commit(text, "b.1", 1, [], release=release(retention=1, heard=1)))
    await store.passes(2)
    for text in TEXTS:
        assert await store.boards(text) == []
    await store.tidy()
    assert leftovers() == []


async def test_odd_names_for_gates_holders_charges_and_correlation_ids(store):
    for text in TEXTS:
        assert await store(Bind(text, f"run {text}")) == f"run {text}"
        assert (await store(acquire("first", text))).state == "granted"
        await store(acquire(text, text, address=None))
        assert await store(Leave(text, "first", 1)) == [text]
        assert await store.line(text) == ([text], [])

        limited = {"gate": f"rate {text}", "run": text, "windows": [(LONG, 1)]}
        assert (await store(acquire("a", charge=text, **limited))).state == "granted"
        assert (await store(acquire("b", charge=f"{text}2", **limited))).state == "waiting"


async def test_hints_carry_odd_text(store):
    text = "a \0{b}\n%s ü"
    async with store.listening("a") as owner, store.listening(WORK) as workers:
        await store.begin(text, queue=text)
        await store(Nudge(text, text, ["running"]))
        await hears(owner, f"wake {text}\n{text}")
        await store(Commit(text, "a.1", 2, [], release=release()))
        await eventually(lambda: workers)
    assert workers[0].split(" ", 2)[2] == text


@pytest.mark.parametrize("suffix", ["{}", "{a}", "}:{", " *\n"])
async def test_odd_namespaces(url, namespace, suffix):
    async with driving(url, namespace + suffix) as store, store.listening(WORK) as heard:
        await store.begin(release=release(due=0))
        assert await store.claim() == ["r"]
        await eventually(lambda: any(heard))
