"""Processes with different keys share a store, as they do during a rolling deploy."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from asyncreactor import (
    Busy,
    Halted,
    IncompatibleRun,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Runtime,
    Schedule,
    Semaphore,
    Worker,
    interrupt,
    reactor,
    step,
)
from asyncreactor.encryption import store as encrypting
from asyncreactor.journal import sealed
from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Unreachable
from asyncreactor.stores.schedules import PARTITION, Load
from tests.compatibility.mixed_worker import plain
from tests.compatibility.releases import FIRST, source_of
from tests.encryption.helpers import NEW, OLD, chunks_of, id_of, keys_in, note_of
from tests.managing.helpers import stored_format
from tests.stores.driver import driving
from tests.support.ledger import Hold
from tests.support.taps import Tap, store_of

LOGS = ("main", "inputs", "outcome", "inbox")
#: Each is deployed beside the one before it.
STAGES = [
    {"keys": []},
    {"keys": [OLD], "encrypt": False},
    {"keys": [OLD]},
    {"keys": [OLD, NEW]},
    {"keys": [NEW, OLD]},
    {"keys": [NEW]},
]


@step
async def join(first: str, second: str) -> str:
    return f"{first} {second}"


@reactor
def asking(name: str) -> str:
    return join(name, interrupt("more", str))


async def test_the_first_key_writes_and_all_read(open_runtime, store):
    async with open_runtime(keys=[OLD]):
        await asking.using(id="r").run("ada")
    async with open_runtime(keys=[NEW, OLD], reactors=[asking]) as runtime:
        assert (await runtime.get("r").resume("more", "king")).unwrap() == "ada king"
        await asking.using(id="later").run("bob")
    assert await keys_in(store, "r", "inputs") == {id_of(OLD)}
    assert await keys_in(store, "r", "inbox", "outcome") == {id_of(NEW)}
    async with open_runtime(keys=[NEW], reactors=[asking]) as runtime:
        assert (await runtime.get("later").resume("more", "cat")).unwrap() == "bob cat"
        assert id_of(OLD) in (await runtime.get("r").inspect()).problem


@pytest.mark.parametrize("stage", range(1, 5))
async def test_neighbouring_stages_finish_each_others_runs(open_runtime, stage):
    earlier, later = (open_runtime(reactors=[asking], **each) for each in STAGES[stage - 1 :][:2])
    async with earlier, later:
        for starter, finisher in ((earlier, later), (later, earlier)):
            run_id = (await asking.using(runtime=starter).run("ada")).run_id
            await finisher.get(run_id).resume("more", "king")
            assert (await starter.get(run_id).result()).unwrap() == "ada king"


async def test_a_run_stored_without_a_key_is_encrypted_from_then_on(open_runtime, store):
    async with open_runtime(keys=[NEW], encrypt=False):
        await asking.using(id="r").run("ada")
    assert (await keys_in(store, "r", *LOGS), await stored_format(store, "r")) == ({None}, 1)
    async with open_runtime(keys=[NEW], reactors=[asking]) as runtime:
        assert (await runtime.get("r").inspect()).inputs == {"name": "ada"}
        assert await stored_format(store, "r") == 1
        assert (await runtime.get("r").resume("more", "king")).unwrap() == "ada king"
    assert await keys_in(store, "r", "inbox", "outcome") == {id_of(NEW)}
    assert await keys_in(store, "r", "main") == {None, id_of(NEW)}
    assert await stored_format(store, "r") == 2


async def test_a_commit_alone_raises_the_format(open_runtime, store):
    async with open_runtime():
        run = await plain.start("")
    async with open_runtime(keys=[NEW], reactors=[plain]) as runtime:
        await runtime.advance(run.id)
    assert await stored_format(store, run.id) == 2


async def test_what_is_encrypted_stays_so_in_a_process_that_only_reads(open_runtime, store):
    @reactor(gates=[Lock("account:{name}")])
    def failing(name: str) -> None:
        refuse(interrupt("more", str))

    async with open_runtime(keys=[OLD]) as runtime:
        await failing.using(id="r").run("ada")
        await runtime.schedules.put(Schedule("s", asking, every=3600, inputs={"name": "ada"}))
    reader = open_runtime(keys=[NEW, OLD], encrypt=False, reactors=[failing])
    tap = Tap(reader)
    async with reader:
        assert (await reader.get("r").resume("more", "king")).status == "failed"
        assert await keys_in(store, "r", *LOGS) == {id_of(OLD)}
        await reader.get("r").retry()
        assert (await reader.advance("r")).status == "paused"
        assert await keys_in(store, "r", *LOGS) == {id_of(OLD)}
        await reader.schedules.pause("s")
    [saved] = await store.once(Load(PARTITION, "s", 1))
    assert sealed.key_id(saved.data) == id_of(OLD)
    assert {sealed.shown(op.label) for op in tap.sent(ops.Acquire)} == {"(encrypted)"}


@step
async def refuse(text: str) -> None:
    raise ValueError(text)


@pytest.mark.parametrize("first", [0, 2], ids=["stored in the clear", "encrypted"])
async def test_a_repeated_id_is_ignored_whoever_sends_it(open_runtime, first):
    async with open_runtime(**STAGES[first]) as runtime:
        run = await asking.using(id="r").start("ada")
        assert await run.send("more", "king", id="event-1")
    for stage in STAGES[1:5]:
        async with open_runtime(**stage) as runtime:
            assert not await runtime.get("r").send("more", "king", id="event-1")


@pytest.mark.parametrize(
    "gate",
    [
        Lock("k:{n}", wait=0),
        Semaphore("k:{n}", 1, wait=0),
        OrderedLock("k:{n}", wait=0),
        RateLimit("k:{n}", per_day=1, wait=0),
        Period("k:{n}", every=3600, wait=0),
    ],
    ids=lambda gate: type(gate).__name__,
)
async def test_every_stage_meets_every_other_at_a_gate(open_runtime, ledger, gate):
    inside = Hold()
    work = ledger.step("work", run=inside)

    @reactor(gates=[gate])
    def guarded(n: int) -> None:
        work()

    async with AsyncExitStack() as stack:
        runtimes = [await stack.enter_async_context(open_runtime(**each)) for each in STAGES]
        holders = []
        for n, holder in enumerate(runtimes):
            holders.append(asyncio.create_task(guarded.using(runtime=holder).run(n)))
            await inside.reached(n + 1)
            for other in runtimes:
                with pytest.raises(Busy):
                    await guarded.using(runtime=other).run(n)
        inside.release()
        assert {each.status for each in await asyncio.gather(*holders)} == {"completed"}
        assert inside.arrivals == len(STAGES)
        for n in range(len(STAGES)) if isinstance(gate, Period) else ():
            assert isinstance(await guarded.using(runtime=runtimes[n - 1]).run(n), Halted)


async def test_strict_refuses_a_run_in_the_clear(open_runtime):
    async with open_runtime():
        await plain.using(id="clear").start("")
    async with open_runtime(keys=[NEW], encrypt="strict") as runtime:
        assert (await plain.run("")).unwrap() == "n"
        with pytest.raises(IncompatibleRun, match="must be encrypted, but is not"):
            await runtime.advance("clear")
    async with open_runtime(reactors=[plain]) as runtime:
        assert (await runtime.advance("clear")).unwrap() == "n"


async def test_a_forgotten_stamp_is_read_again_even_through_an_outage(
    open_runtime, ledger, store, monkeypatch
):
    monkeypatch.setattr(encrypting, "_MOST_LEASES", 0)
    a, b = ledger.steps("a b")

    @reactor
    def saga(n: int) -> int:
        return b(a(n))

    runtime, failures = open_runtime(keys=[NEW]), [Unreachable("cut")] * 3
    execute = store_of(runtime).execute

    async def failing_at_first(batch, lane, timeout):
        now, replies = await execute(batch, lane, timeout)
        if failures and lane == "write" and isinstance(batch[0], ops.Read):
            replies[0] = failures.pop()
        return now, replies

    store_of(runtime).execute = failing_at_first
    async with runtime:
        outcomes = await asyncio.gather(*(saga.run(n) for n in range(1, 6)))
        for n, outcome in enumerate(outcomes, 1):
            report = await runtime.get(outcome.run_id).inspect()
            assert (report.problem, report.outcome.value) == ("", n)
    assert not failures


async def test_release_0_1_0_leaves_an_encrypted_run_alone(
    processes, tmp_path, redis_url, namespace
):
    async with Runtime(redis_url, namespace=namespace, keys=[NEW], encrypt=False):
        clear = (await plain.start("")).id
    async with (
        Runtime(redis_url, namespace=namespace, keys=[NEW]) as runtime,
        driving(redis_url, namespace) as store,
    ):
        run = await plain.start("")
        before = await chunks_of(store, run.id, "main")
        old = source_of(FIRST, tmp_path / "old")
        command = ("-m", "tests.compatibility.mixed_worker", redis_url, namespace)
        await processes.python(*command, env=old)
        assert (await runtime.get(clear).result(timeout=60)).value == "o"
        assert "format 2" in await note_of(runtime, run.id)
        assert await chunks_of(store, run.id, "main") == before
        async with Worker(runtime):
            assert (await run.result(timeout=60)).value == "n"


async def test_an_owner_without_the_key_hands_over_when_encrypted_mail_comes(open_runtime, ledger):
    hold = Hold()
    work = ledger.step("work", run=hold)

    @reactor
    def saga() -> str:
        return join(work(), interrupt("more", str))

    async with open_runtime() as keyless, open_runtime(keys=[NEW], reactors=[saga]) as keyed:
        caller = asyncio.create_task(saga.using(id="r", runtime=keyless).run())
        await hold.reached()
        await keyed.get("r").send("more", "mail")
        hold.release()
        with pytest.raises(IncompatibleRun, match=id_of(NEW)):
            await caller
        assert (await keyed.advance("r")).unwrap() == "work mail"
    assert ledger.events == ["run work"]
