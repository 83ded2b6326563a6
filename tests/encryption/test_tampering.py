"""What is altered, swapped or moved is reported, and holds up only its own run."""

import pytest

from asyncreactor import IncompatibleRun, Results, Worker, interrupt, reactor, step
from asyncreactor.encryption.cipher import Cipher
from asyncreactor.journal import logs
from asyncreactor.stores import ops
from tests.compatibility.sagas import World
from tests.compatibility.test_damage import PAYLOAD, damage, saga  # noqa: F401
from tests.encryption.helpers import NEW, OTHER, chunks_of, id_of, note_of
from tests.support.taps import Tap

ALTERED = "fails authentication: it was damaged, altered or moved from another place"


def flipped(data, at=-1):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


@pytest.fixture
async def runtime(open_runtime):
    """Two runs that have done half their work, and have a payload in the inbox."""
    async with open_runtime(state=World(), reactors=[saga], keys=[NEW]) as runtime:
        for name in ("victim", "bystander"):
            await saga.using(id=name).run([1, 2, 3])
            await runtime.get(name).resume("answer", PAYLOAD)
        runtime.state.calls.clear()
        yield runtime


async def test_each_log_that_an_owner_needs(runtime, store, damage):  # noqa: F811
    for log, n, swapped in [
        ("main", 0, ("main", 1)),
        ("main", 2, ("main", 1)),
        ("inputs", 0, ("each@0", 0)),
        ("inbox", 0, ("outcome", 0)),
        ("each#0", 0, ("each#1", 0)),
    ]:
        own = (await chunks_of(store, "victim", log))[n]
        for changed in (
            flipped(own),
            own[: len(own) // 2],
            (await chunks_of(store, "victim", swapped[0]))[swapped[1]],
            (await chunks_of(store, "bystander", log))[n],
        ):
            repair = damage(log, n, lambda _, changed=changed: changed)
            with pytest.raises(IncompatibleRun, match=f"`{log}` {ALTERED}"):
                await runtime.advance("victim")
            assert f"`{log}` {ALTERED}" in await note_of(runtime, "victim")
            repair()
    assert runtime.state.calls == []

    repair = damage("main", 1, flipped)
    assert ALTERED in (await runtime.get("victim").inspect()).problem
    async with Worker(runtime):
        assert (await runtime.get("bystander").result(timeout=30)).unwrap() == [3, 4, 5]
    assert runtime.state.of("victim") == []
    repair()
    assert (await runtime.advance("victim")).unwrap() == [3, 4, 5]


async def test_an_outcome_from_anywhere_else(runtime, open_runtime, store, damage):  # noqa: F811
    async def outcome_of(run_id):
        await runtime.advance(run_id)
        return (await chunks_of(store, run_id, "outcome"))[0]

    async with open_runtime(state=World()) as keyless:
        await saga.using(id="clear", runtime=keyless).run([7])
    [clear] = await chunks_of(store, "clear", "outcome")
    of_another, of_an_earlier_run = await outcome_of("bystander"), await outcome_of("victim")
    await runtime.get("victim").delete()
    await saga.using(id="victim").run([])

    for chunk, complaint in [
        (of_another, ALTERED),
        (of_an_earlier_run, ALTERED),
        (clear, "must be encrypted, but is not"),
    ]:
        damage("outcome", 0, lambda _, chunk=chunk: chunk)
        with pytest.raises(IncompatibleRun, match=f"victim.*`outcome` {complaint}"):
            await runtime.get("victim").result(timeout=10)


@pytest.mark.parametrize("change", [flipped, lambda _: None], ids=["altered", "removed"])
async def test_the_stamp_that_says_it_is_encrypted(runtime, damage, change):  # noqa: F811
    repair = damage("encrypted", 0, change)
    with pytest.raises(IncompatibleRun, match=ALTERED):
        await runtime.advance("victim")
    repair()
    assert (await runtime.advance("victim")).unwrap() == [3, 4, 5]


async def test_a_message_that_is_there_twice(runtime, store):
    [message] = await chunks_of(store, "victim", "inbox")
    await store.once(ops.Post("victim", "copy", "", message))
    with pytest.raises(IncompatibleRun, match=f"`inbox` {ALTERED}"):
        await runtime.advance("victim")


@pytest.mark.parametrize("where", ["step", "undo_all"])
async def test_user_code_that_reads_a_bad_page_is_not_to_blame(open_runtime, ledger, where):
    each, last = ledger.step("each"), ledger.step("last", run=ValueError())
    entered, seen = [], []

    async def read(results: Results[int]) -> None:
        entered.append(True)
        seen.append([value async for value in results])

    @reactor
    def reading() -> None:
        results = each.map([1, 2], lazy=True, undo_all=read)
        after = [interrupt("go", int, after=[results])]
        (step(read) if where == "step" else last).options(after=after)(results)

    async def spoil(op, reply):
        if isinstance(op, ops.Read) and op.logs[:1] == [(logs.page_log("each", 0), 0)] and entered:
            reply.logs[0][0] = ops.Blob(flipped(reply.logs[0][0]))

    runtime = open_runtime(keys=[NEW])
    tap = Tap(runtime)
    async with runtime:
        run = runtime.get((await reading.run()).run_id)
        tap.after = spoil
        with pytest.raises(IncompatibleRun, match=ALTERED):
            await run.resume("go", 1)
        tap.after = None
        outcome = await runtime.advance(run.id)
    assert seen == [[1, 2]]
    assert (outcome.status, getattr(outcome, "rollback_failures", ())) == (
        "completed" if where == "step" else "failed",
        (),
    )


def test_a_sealed_value_opens_only_where_it_was_sealed():
    cipher = Cipher([NEW], namespace="shop")
    stored = cipher.seal("run", "place", b"\xa5value")
    assert cipher.open("run", "place", stored) == b"\xa5value"
    assert b"value" not in stored
    assert stored != cipher.seal("run", "place", b"\xa5value")
    for opener, run_id, place in [
        (cipher, "nur", "place"),
        (cipher, "run", "other"),
        (cipher, "runp", "lace"),
        (Cipher([NEW], namespace="bank"), "run", "place"),
    ]:
        with pytest.raises(IncompatibleRun, match=ALTERED):
            opener.open(run_id, place, stored)
    for opener in (Cipher(), Cipher([OTHER])):
        with pytest.raises(IncompatibleRun, match=f"the key {id_of(NEW)}, which"):
            opener.open("run", "place", stored)
    for at in range(len(stored)):
        with pytest.raises(IncompatibleRun, match=ALTERED):
            cipher.open("run", "place", flipped(stored, at))


def test_with_nothing_to_encrypt_with_it_passes_values_on():
    for cipher in (Cipher(), Cipher([NEW], False)):
        assert (
            cipher.seal("run", "place", b"\x01") == cipher.open("run", "place", b"\x01") == b"\x01"
        )
    with pytest.raises(IncompatibleRun, match="must be encrypted"):
        Cipher([NEW], "strict").open("run", "place", b"\x01")
