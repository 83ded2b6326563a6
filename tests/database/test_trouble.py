"""Processes that die or freeze, and a database that goes away."""

import asyncio
import contextlib

import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import async_sessionmaker
from sqlalchemy.orm import Session
from sqlalchemy.util import await_only

from asyncreactor import (
    Fail,
    IncompatibleRun,
    InvalidState,
    LeaseLost,
    OrderedLock,
    Period,
    StoreUnavailable,
    Worker,
    current_step,
    reactor,
    step,
    switch,
)
from asyncreactor.database import blockers
from asyncreactor.stores import ops
from tests.database.books import with_driver, write
from tests.database.helpers import crash_after, drain, frozen_at, on_postgres, once, only
from tests.gates.harness import line, queued
from tests.support.ledger import Hold, times
from tests.support.postgres_server import PgBouncer
from tests.support.proxy import Proxy
from tests.support.sagas import RUN_ID, cancel, chain, launch
from tests.support.taps import Tap
from tests.support.waiting import eventually, reaches

UNPREPARED = {"prepare_threshold": None}


async def abort_after(call, books, open_runtime, saga):
    """Cancel the caller when this call has committed, and before the run has heard of it."""

    class Interrupted(Session):
        pass

    def abort():
        task.cancel()
        await_only(asyncio.Event().wait())

    event.listen(Interrupted, "after_commit", lambda _: call in books.calls and abort())
    sessions = async_sessionmaker(books.engine, sync_session_class=Interrupted)
    async with open_runtime(database=sessions):
        await asyncio.wait([task := launch(saga)])


async def test_a_repeat_finds_the_stored_result(open_runtime, books):
    saga = chain(books.step("a"))
    await crash_after("+a", books, open_runtime, saga)
    async with open_runtime(reactors=[saga]) as heir, Worker(heir):
        assert (await heir.get(RUN_ID).result()).unwrap() == "a"
    assert books.calls == await books.entries() == ["+a"]


async def test_an_abort_takes_the_writes_back(runtime, books):
    task = launch(chain(books.step("a"), books.step("b", run=(hold := Hold()))))
    await hold.reached()
    await cancel(task)
    assert (await runtime.get(RUN_ID).undo()).rollback_failures == ()
    assert await books.entries() == ["+a", "-a"]


async def test_runs_that_are_cancelled_at_any_moment_are_undone_exactly(runtime, books):
    saga = chain(books.step("a"), books.step("b"))
    for number in range(25):
        await books.empty()
        task = launch(saga, id=f"run-{number}")
        await eventually(lambda: books.calls, interval=0)
        for _ in range(number):
            await asyncio.sleep(0.0002)
        task.cancel()
        await asyncio.wait([task])
        assert (await runtime.get(f"run-{number}").undo()).rollback_failures == ()
        assert await books.entries() in ([], ["+a", "-a"], ["+a", "+b", "-b", "-a"])


async def test_a_pivot_that_committed_unheard_forbids_the_rollback(open_runtime, books):
    pivot = books.step("p", undoes=False).options(pivot=True)
    saga = chain(books.step("a"), pivot, books.step("z"))
    await crash_after("+p", books, open_runtime, saga)
    async with open_runtime(reactors=[saga]) as heir:
        with pytest.raises(InvalidState, match="pivot"):
            await heir.get(RUN_ID).undo()
        (await launch(saga)).unwrap()
    assert await books.entries() == ["+a", "+p", "+z"]


@once
@pytest.mark.parametrize("on_abort", ["keep", "undo"])
async def test_a_run_aborted_while_its_pivot_commits_stays_aborted(open_runtime, books, on_abort):
    pivot = books.step("p", undoes=False).options(pivot=True)
    saga = chain(books.step("a"), pivot, books.step("z"), on_abort=on_abort)
    await abort_after("+p", books, open_runtime, saga)
    async with open_runtime(reactors=[saga]) as heir:
        run = heir.get(RUN_ID)
        await drain(heir)
        with pytest.raises(InvalidState, match="pivot"):
            await run.undo()
        assert (await run.status(), await books.entries()) == ("aborted", ["+a", "+p"])
        (await run.recover()).unwrap()
    assert await books.entries() == ["+a", "+p", "+z"]


@once
@pytest.mark.parametrize(
    ("pivot", "verb"), [(False, "recover"), (True, "recover"), (False, "undo")]
)
async def test_a_period_is_marked_for_a_result_that_is_found(open_runtime, books, pivot, verb):
    bonus = books.step("a", undoes=False, gates=[Period("bonus", every="year")])
    saga = chain(bonus.options(pivot=pivot))
    await crash_after("+a", books, open_runtime, saga)
    async with open_runtime(reactors=[saga]) as heir:
        await getattr(heir.get(RUN_ID), verb)()
        (await launch(saga, id="another")).unwrap()
    assert await books.entries() == ["+a"]


@once
@pytest.mark.parametrize("verb", ["recover", "undo"])
@pytest.mark.parametrize("path", ["a", "a[0]"])
async def test_an_abort_during_the_commit_lets_no_rival_into_the_period(
    open_runtime, books, verb, path
):
    bonus = books.step("a", gates=[Period("bonus", every="year")])
    saga = chain(bonus if path == "a" else lambda after: bonus.map([1]))
    await abort_after(f"+{path}", books, open_runtime, saga)
    async with open_runtime(reactors=[saga]) as heir:
        rival = launch(saga, id="rival")
        await queued(heir, "bonus")
        await getattr(heir.get(RUN_ID), verb)()
        (await rival).unwrap()
    assert await books.entries() == [sign + path for sign in {"recover": "+", "undo": "+-"}[verb]]


@once
async def test_cancelling_a_run_that_was_aborted_in_its_commit_frees_the_period(
    open_runtime, books
):
    saga = chain(books.step("a", gates=[Period("bonus", every="year")]))
    await abort_after("+a", books, open_runtime, saga)
    async with open_runtime(reactors=[saga]) as heir:
        assert await line(heir, "bonus") == (1, 0)
        await heir.get(RUN_ID).cancel()
        assert (await launch(saga, id="next")).unwrap() == "a"


@once
async def test_an_abort_before_the_commit_frees_the_period(runtime, books):
    hold = Hold()
    saga = chain(books.step("a", run=times(1, hold), gates=[Period("bonus", every="year", wait=0)]))
    task = launch(saga)
    await hold.reached()
    await cancel(task)
    assert (await launch(saga, id="rival")).unwrap() == "a"
    assert (await runtime.get(RUN_ID).recover()).status == "failed"
    assert await books.entries() == ["+a"]


@once
@pytest.mark.parametrize("place", ["top", "child", "branch", "first choice", "fallback"])
async def test_a_pivot_that_is_found_leaves_its_ordered_lock(open_runtime, books, place):
    gates = [OrderedLock("account")]
    pivot = books.step("p", gates=gates).options(pivot=True)
    other = books.step("other", run=Fail("no"))
    node = {
        "top": pivot,
        "child": chain(pivot, name="kid"),
        "branch": lambda after: switch(1, {1: pivot}),
        "first choice": lambda after: pivot.fallback(other)(),
        "fallback": lambda after: other.fallback(pivot)(),
    }[place]
    saga = chain(node, books.step("z", gates=gates))
    await crash_after("+p", books, open_runtime, saga)
    async with open_runtime(), asyncio.timeout(20):
        (await launch(saga)).unwrap()
    assert await books.entries() == ["+p", "+z"]


@on_postgres
@pytest.mark.parametrize(
    ("undo", "wanted"), [(False, ["+a", "+b"]), (True, ["+a", "-a"])], ids=["recover", "undo"]
)
async def test_an_owner_that_froze_in_its_transaction_never_commits(
    open_runtime, books, logs, undo, wanted
):
    saga = chain(books.step("a"), books.step("b", run=times(1, hold := Hold())))
    async with frozen_at(hold, open_runtime, saga) as frozen, open_runtime(reactors=[saga]) as heir:
        await (heir.get(RUN_ID).undo() if undo else launch(saga, runtime=heir))
        assert await books.entries() == wanted
    assert isinstance(frozen.exception(), LeaseLost)
    assert await books.entries() == wanted
    assert "transaction_evicted" in [entry["event"] for entry in logs]


@on_postgres
async def test_an_owner_that_froze_in_an_undo_never_commits(open_runtime, books):
    saga = chain(books.step("a", undo=times(1, hold := Hold())), books.step("b", run=Fail("no")))
    async with frozen_at(hold, open_runtime, saga), open_runtime() as heir:
        await launch(saga, runtime=heir)
    assert await books.entries() == ["+a", "-a"]


@pytest.mark.parametrize(("undo", "wanted"), [(False, ["+a"]), (True, [])], ids=["recover", "undo"])
async def test_an_owner_that_froze_before_its_transaction_never_commits(
    open_runtime, books, undo, wanted
):
    saga, hold = chain(books.step("a")), Hold()
    async with open_runtime(lease_ttl=600) as frozen, open_runtime(reactors=[saga]) as heir:
        tap = Tap(frozen)
        tap.after = lambda op, reply: hold() if isinstance(op, ops.Commit) else asyncio.sleep(0)
        task = launch(saga, runtime=frozen)
        await hold.reached()
        await tap.lapse()
        await (heir.get(RUN_ID).undo() if undo else launch(saga, runtime=heir))
        hold.release()
        with pytest.raises(LeaseLost):
            await task
    assert books.calls == await books.entries() == wanted


@pytest.fixture
async def proxy(application_url):
    async with Proxy(application_url) as started:
        yield started


@pytest.fixture
def distant(proxy, make_engine, books):
    driver = books.engine.dialect.driver
    plain = {"ssl": False} if driver == "asyncpg" else {"sslmode": "disable"}
    return make_engine(with_driver(proxy.url, driver), connect_args=plain)


@on_postgres
async def test_a_commit_whose_reply_is_lost_counts_once(open_runtime, books, proxy, distant):
    def lose_it():
        proxy.drop_reply(b"COMMIT")

    saga = chain(books.step("a", run=lose_it, undo=lose_it), books.step("b", run=Fail("no")))
    async with open_runtime(database=distant):
        outcome = await saga.run()
    assert (outcome.step, outcome.rollback_failures, len(proxy.dropped)) == ("b", (), 2)
    assert (books.calls, await books.entries()) == (["+a", "+b", "-a"], ["+a", "-a"])


@on_postgres
@pytest.mark.parametrize("more", [False, True], ids=["after the body", "in the body"])
async def test_an_outage_fails_no_step(open_runtime, books, proxy, distant, more):
    async def cut():
        proxy.cut()
        asyncio.get_running_loop().call_later(0.1, proxy.restore)
        if more:
            await current_step().session.execute(text("SELECT 1"))

    async with open_runtime(database=distant):
        (await chain(books.step("a", run=times(1, cut))).run()).unwrap()
    assert (books.calls, await books.entries()) == (["+a", "+a"], ["+a"])


@on_postgres
async def test_a_long_outage_leaves_the_run_to_a_worker(open_runtime, books, proxy, distant):
    saga = chain(books.step("a"), books.step("b", run=times(1, proxy.cut)))
    async with open_runtime(database=distant, lease_ttl=1.5):
        with pytest.raises((StoreUnavailable, LeaseLost)):
            await launch(saga)
    async with open_runtime(reactors=[saga]) as heir, Worker(heir):
        (await heir.get(RUN_ID).result()).unwrap()
    assert await books.entries() == ["+a", "+b"]


@pytest.mark.long
@on_postgres
async def test_a_body_that_always_loses_its_connection_fails_in_the_end(runtime, books):
    def hang_up():
        return current_step().session.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    outcome = await chain(books.step("a"), books.step("b", run=hang_up)).run()
    assert (outcome.step, await books.entries()) == ("b", ["+a", "-a"])


@pytest.fixture
def bouncer(application_url):
    with PgBouncer(application_url) as started:
        yield started


@only("postgres-psycopg")
async def test_a_takeover_works_through_pgbouncer(bouncer, open_runtime, books, make_engine):
    saga = chain(books.step("a"), books.step("b", run=times(1, hold := Hold())))
    engine = make_engine(with_driver(bouncer.url, "psycopg"), connect_args=UNPREPARED)
    async with (
        frozen_at(hold, open_runtime, saga, database=engine),
        open_runtime(database=engine) as heir,
    ):
        (await launch(saga, runtime=heir)).unwrap()
    assert await books.entries() == ["+a", "+b"]


@once
async def test_a_process_without_the_database_leaves_the_run_waiting(open_runtime, books, logs):
    saga = chain(books.step("a"))
    async with open_runtime(database=None, reactors=[saga]) as lacking, Worker(lacking):
        with pytest.raises(InvalidState, match=r"`a` is transactional.*database="):
            await saga.run()
        await saga.using(id=RUN_ID).start()
        await eventually(lambda: [e for e in logs if e["event"] == "run_incompatible"])
    async with open_runtime(reactors=[saga]) as heir, Worker(heir):
        await reaches(heir.get(RUN_ID), "completed")
    assert await books.entries() == ["+a"]


@once
async def test_a_step_that_was_cut_off_must_stay_transactional(open_runtime, books):
    @step(name="a")
    async def no_longer(value=None): ...

    await crash_after("+a", books, open_runtime, chain(books.step("a")))
    async with open_runtime(reactors=[chain(no_longer)]) as heir:
        with pytest.raises(IncompatibleRun, match="is no longer transactional"):
            await heir.get(RUN_ID).undo()


LOCK = text("SELECT pg_advisory_xact_lock(17)")


@on_postgres
async def test_steps_that_wait_for_a_frozen_one_end_its_transaction(
    open_runtime, namespace, books, make_engine, logs
):
    """They have the only connection, and nobody takes the frozen run over."""
    hold = Hold()

    async def lock():
        await current_step().session.execute(LOCK)

    async def lock_and_freeze():
        await lock()
        await hold()

    async with frozen_at(hold, open_runtime, chain(books.step("a", run=lock_and_freeze))):
        engine = make_engine(pool_size=1, max_overflow=0)
        saga = chain(books.step("b", run=lock))
        elsewhere = {"database": engine, "namespace": f"{namespace}-2", "lease_ttl": 0.6}
        async with open_runtime(**elsewhere) as other, Worker(other):
            await reaches(await saga.using(runtime=other).start(), "completed")
        assert await books.entries() == ["+b"]
    assert "transaction_evicted" in [entry["event"] for entry in logs]


@once
async def test_only_a_step_that_is_in_the_way_is_ended(runtime, books):
    async def lock():
        await current_step().session.execute(LOCK)

    async def somebody_waits():
        return await books.query("SELECT 1 FROM pg_locks WHERE objid = 17 AND NOT granted")

    idle = launch(chain(books.step("a", run=(hold := Hold()))))
    await hold.reached()
    async with books.engine.begin() as application:
        await application.execute(LOCK)
        waiting = asyncio.create_task(chain(books.step("b", run=lock)).run())
        await eventually(somebody_waits)
        assert await blockers.end_idle(runtime._application.database, 0) == 0
    hold.release()
    await asyncio.gather(idle, waiting)
    assert books.calls == await books.entries() == ["+a", "+b"]


@on_postgres
@pytest.mark.parametrize("nested", [False, True], ids=["statement", "savepoint"])
async def test_a_lost_connection_fails_no_step_that_catches_the_error(runtime, books, nested):
    async def lose_it():
        session = current_step().session
        with contextlib.suppress(DBAPIError):
            async with session.begin_nested() if nested else contextlib.nullcontext():
                await session.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    (await chain(books.step("a", run=times(1, lose_it))).run()).unwrap()
    assert (books.calls, await books.entries()) == (["+a", "+a"], ["+a"])


async def test_a_full_disk_fails_no_step(runtime, books):
    async def fill_it():
        session = current_step().session
        if books.engine.dialect.name == "postgresql":
            await session.execute(text("DO $$ BEGIN RAISE disk_full; END $$"))
        await session.execute(text("PRAGMA max_page_count = 100"))
        await session.execute(text("INSERT INTO entries (entry) VALUES (zeroblob(1000000))"))

    (await chain(books.step("a", run=times(1, fill_it))).run()).unwrap()
    assert (books.calls, await books.entries()) == (["+a", "+a"], ["+a"])


@once
async def test_a_result_is_found_although_a_gate_that_was_added_has_no_key(open_runtime, books):
    await crash_after("+a", books, open_runtime, chain(books.step("a")))
    edited = chain(books.step("a", gates=[OrderedLock(lambda value: value.tenant)]))
    async with open_runtime():
        (await launch(edited)).unwrap()
    assert await books.entries() == ["+a"]


@once
@pytest.mark.parametrize("is_fallback", [False, True])
async def test_a_choice_that_is_found_committed_reaches_undo_all(
    open_runtime, books, ledger, is_fallback
):
    async def undo_all(results):
        ledger.record(f"undo_all {[result async for result in results]}")

    async def fail_meanwhile():
        await hold.reached()
        raise Fail("no")

    pay = books.step("pay", undoes=False, run=(hold := Hold()))
    other = ledger.step("other", run=Fail("no"))

    @reactor
    def saga():
        (other.fallback(pay) if is_fallback else pay.fallback(other)).map([7], undo_all=undo_all)
        ledger.step("beside", run=fail_meanwhile)()

    async with open_runtime() as doomed:
        tap, task = Tap(doomed), launch(saga, runtime=doomed)
        await ledger.saw("run beside")
        await reaches(doomed.get(RUN_ID), "rolling_back")

        async def die(op):
            if isinstance(op, ops.Commit):
                tap.die()

        tap.before = die
        hold.release()
        with pytest.raises(LeaseLost):
            await task
        await tap.lapse()
    async with open_runtime():
        assert (await launch(saga)).rollback_failures == ()
    assert (await books.entries(), ledger.events[-1]) == (["+pay[0]"], "undo_all [7]")


@once
async def test_a_cut_off_step_is_not_given_up_for_a_spawned_result_that_it_now_reads(
    open_runtime, books, ledger
):
    check = ledger.step("check", hooks=[]).options(wait=0)

    @step(transactional=True)
    async def pay(checked=None) -> None:
        books.calls.append("+pay")
        await write("+pay")

    @pay.undo
    async def refund(result):
        await write("-pay")

    @reactor(name="saga")
    def before():
        pay.options(after=[check.spawn()])()

    @reactor(name="saga")
    def edited():
        pay(check.spawn())

    await crash_after("+pay", books, open_runtime, before)
    async with open_runtime():
        with pytest.raises(IncompatibleRun, match="`pay` has begun, and now reads `check`"):
            await launch(edited)
        (await launch(before)).unwrap()
    assert await books.entries() == ["+pay"]
