"""With keys, the rows in the application's database are encrypted too."""

import pytest

from asyncreactor import IncompatibleRun, RunNotFound, Worker, interrupt, reactor
from asyncreactor.journal import logs, sealed
from tests.database.helpers import crash_after, drain, once
from tests.encryption.helpers import NEW, OLD, OTHER, id_of, note_of
from tests.support.sagas import RUN_ID, chain, launch

MARKER = "4242-4242-marker"


@pytest.fixture(autouse=True)
def _no_ambient_keys(_no_ambient_store, monkeypatch):
    monkeypatch.delenv("ASYNCREACTOR_KEYS", raising=False)


@pytest.fixture
def pay(books):
    @reactor
    def pay(card: str):
        return books.step("charge")(card)

    return pay


async def stored(books):
    results = await books.query("SELECT result FROM asyncreactor_steps")
    return [*results, *await books.query("SELECT request FROM asyncreactor_outbox")]


@pytest.mark.parametrize("keys", [[], [OLD]], ids=["clear", "encrypted"])
async def test_neither_table_shows_a_value(open_runtime, books, pay, keys):
    async with open_runtime(keys=keys):
        await pay.run(MARKER)
        async with books.engine.begin() as connection:
            await pay.using(session=connection).start(MARKER)
    assert [MARKER.encode() in value for value in await stored(books)] == [not keys] * 2


@once
async def test_rows_are_read_after_a_change_of_key(open_runtime, books, pay):
    await crash_after("+charge", books, lambda: open_runtime(keys=[OLD]), pay, "first")
    async with open_runtime(keys=[OLD]), books.engine.begin() as connection:
        await pay.using(id="queued", session=connection).start("second")
    async with open_runtime(keys=[NEW, OLD], reactors=[pay]) as heir, Worker(heir):
        values = [(await heir.get(run_id).result()).unwrap() for run_id in (RUN_ID, "queued")]
    assert (values, books.calls) == (["first", "second"], ["+charge"] * 2)


@once
async def test_a_process_that_only_reads_keeps_an_encrypted_run_so(open_runtime, books):
    saga = chain(lambda after: interrupt("go"), books.step("a"))
    async with open_runtime(keys=[OLD]):
        await launch(saga)
    async with open_runtime(keys=[NEW, OLD], encrypt=False, reactors=[saga]) as reader:
        (await reader.get(RUN_ID).resume("go", None)).unwrap()
        await chain(books.step("b"), name="other").run()
    assert {sealed.key_id(value) for value in await stored(books)} == {id_of(OLD), None}


@once
@pytest.mark.parametrize(
    ("forged", "complaint"), [("swapped", "fails authentication"), ("clear", "must be encrypted")]
)
async def test_a_forged_result_leaves_its_run_waiting(open_runtime, books, pay, forged, complaint):
    async with open_runtime(keys=[OLD]):
        await pay.run("another")
    [swapped] = await stored(books)
    await books.empty()
    await crash_after("+charge", books, lambda: open_runtime(keys=[OLD]), pay, MARKER)
    [true] = await stored(books)
    change = "UPDATE asyncreactor_steps SET result = :result"
    await books.query(change, result=swapped if forged == "swapped" else logs.seal([b"\xa1x"]))
    async with open_runtime(keys=[OLD], reactors=[pay]) as heir, Worker(heir):
        assert complaint in await note_of(heir, RUN_ID)
        await books.query(change, result=true)
        assert (await heir.get(RUN_ID).result()).unwrap() == MARKER
    assert books.calls == ["+charge"]


@once
@pytest.mark.parametrize(
    ("written", "read", "complaint"),
    [
        ([OLD], {"keys": []}, "does not have"),
        ([OLD], {"keys": [OTHER]}, "does not have"),
        ([], {"keys": [OLD], "encrypt": "strict"}, "must be encrypted"),
    ],
    ids=["no key", "wrong key", "strict"],
)
async def test_a_start_that_cannot_be_opened_stays_in_the_outbox(
    open_runtime, books, pay, written, read, complaint
):
    async with open_runtime(keys=written), books.engine.begin() as connection:
        await pay.using(id="order", session=connection).start(MARKER)
    async with open_runtime(**read, reactors=[pay], lease_ttl=0.5) as stranger:
        with pytest.raises(IncompatibleRun, match=complaint):
            await stranger.get("order").status()
        await drain(stranger)
    async with open_runtime(keys=written, database=None) as outsider:
        with pytest.raises(RunNotFound):
            await outsider.get("order").status()
    async with open_runtime(keys=written, reactors=[pay]) as runtime, Worker(runtime):
        assert (await runtime.get("order").result()).unwrap() == MARKER
