"""Transactional steps and hooks, while nothing breaks."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal

import pytest
from sqlalchemy import event, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from asyncreactor import (
    Fail,
    Halt,
    InvalidInput,
    InvalidState,
    Retry,
    RetryAfter,
    Skip,
    current_step,
    first,
    reactor,
    step,
)
from tests.database.books import write
from tests.database.helpers import on_postgres, once
from tests.support.ledger import Hold, times
from tests.support.sagas import RUN_ID, chain, launch


class Base(DeclarativeBase):
    pass


class Entry(Base):
    __tablename__ = "entries"
    number: Mapped[int] = mapped_column(primary_key=True)
    entry: Mapped[str]


@dataclass
class Receipt:
    number: int
    amount: Decimal


async def test_models_are_flushed_and_the_result_keeps_its_type(runtime, books):
    @step(transactional=True)
    async def book() -> Receipt:
        current_step().session.add(Entry(entry="added"))
        return Receipt(await write("written"), Decimal("1.50"))

    receipt = (await chain(book).run()).unwrap()
    assert sorted(await books.entries()) == ["added", "written"]
    assert await books.query("SELECT number FROM entries WHERE entry = 'written'") == [
        receipt.number
    ]
    assert receipt.amount == Decimal("1.50")


async def test_a_step_that_fails_leaves_nothing_and_needs_no_compensate(runtime, books):
    outcome = await chain(books.step("a"), books.step("b"), books.step("c", run=Fail("no"))).run()
    assert (outcome.step, outcome.rollback_failures) == ("c", ())
    assert await books.entries() == ["+a", "+b", "-b", "-a"]


async def test_a_compensate_has_a_transaction_of_its_own(runtime, books):
    await chain(books.step("a", run=Fail("no"), compensate=lambda: None)).run()
    assert await books.entries() == ["!a"]


@pytest.mark.parametrize("error", [ValueError("again"), RetryAfter(0)], ids=["retry", "poll"])
async def test_only_the_last_attempt_is_kept(runtime, books, error):
    flaky = books.step("a", run=times(2, error), retry=Retry(attempts=3, delay=0))
    (await chain(flaky).run()).unwrap()
    assert (books.calls, await books.entries()) == (["+a"] * 3, ["+a"])


@pytest.mark.parametrize(("signal", "status"), [(Skip(), "completed"), (Halt("no"), "halted")])
async def test_a_skip_or_a_halt_takes_its_writes_back(runtime, books, signal, status):
    outcome = await chain(books.step("a"), books.step("b", run=signal)).run()
    assert (outcome.status, await books.entries()) == (status, ["+a"])


async def test_a_result_that_cannot_be_stored_takes_its_writes_back(runtime, books):
    @step(transactional=True, retry=Retry(attempts=3, delay=0))
    async def book() -> int:
        books.calls.append(await write("+book"))
        return "text"

    book.undo(take_back)
    outcome = await chain(book).run()
    assert (type(outcome.error), outcome.rollback_failures) == (InvalidInput, ())
    assert (len(books.calls), await books.entries()) == (1, [])


async def take_back(result):
    await write("undone")


async def test_a_step_that_times_out_has_a_known_outcome(runtime, books):
    outcome = await chain(books.step("a"), books.step("b", run=Hold(), timeout=0.2)).run()
    assert (type(outcome.error), outcome.rollback_failures) == (TimeoutError, ())
    assert await books.entries() == ["+a", "-a"]


@on_postgres
async def test_a_timeout_ends_a_statement_in_flight(runtime, books):
    def sleep():
        return current_step().session.execute(text("SELECT pg_sleep(60)"))

    outcome = await chain(books.step("a"), books.step("b", run=sleep, timeout=0.2)).run()
    assert (type(outcome.error), outcome.rollback_failures) == (TimeoutError, ())
    assert await books.entries() == ["+a", "-a"]


async def test_a_cancelled_loser_has_a_known_outcome(runtime, books, ledger):
    hold = Hold()
    slow, quick = books.step("slow", run=hold, cancellable=True), ledger.step("q", run=hold.reached)

    @reactor
    def race():
        return first(slow(), quick())

    outcome = await race.run()
    assert (outcome.unwrap(), hold.cancellations, await books.entries()) == ("q", 1, [])
    assert not (await runtime.get(outcome.run_id).inspect()).rollback_failures


async def test_a_hook_that_fails_leaves_nothing_until_it_is_repaired(runtime, books):
    saga = chain(books.step("a", undo=times(1, OSError())), books.step("b", run=Fail("no")))
    outcome = await launch(saga)
    assert [failure.path for failure in outcome.rollback_failures] == ["a"]
    assert await books.entries() == ["+a"]
    await runtime.get(RUN_ID).repair()
    await runtime.get(RUN_ID).undo()
    assert await books.entries() == ["+a", "-a"]


async def test_a_held_run_recovers_and_is_undone(runtime, books):
    saga = chain(books.step("a"), books.step("b", run=times(1, Fail("no"))), on_failure="hold")
    assert (await launch(saga)).status == "aborted"
    (await runtime.get(RUN_ID).recover()).unwrap()
    await runtime.get(RUN_ID).undo()
    assert await books.entries() == ["+a", "+b", "-b", "-a"]


def _execute(sql):
    return lambda session: session.execute(text(sql))


async def _commit_the_connection(session):
    await (await session.connection()).commit()


async def _commit_quietly(session):
    with pytest.raises(InvalidState):
        await session.commit()


async def _roll_back_and_go_on(session):
    await session.rollback()
    await write("afterwards")


async def _close_and_go_on(session):
    async with session:
        pass
    await write("afterwards")


async def _begin(session):
    async with session.begin():
        await write("inside")


MISUSES = {
    "commit": (AsyncSession.commit, "tried to commit"),
    "connection": (_commit_the_connection, "tried to commit"),
    "caught": (_commit_quietly, "tried to commit"),
    "rollback": (AsyncSession.rollback, "rolled back or closed"),
    "rollback and more": (_roll_back_and_go_on, "rolled back or closed"),
    "close": (_close_and_go_on, "rolled back or closed"),
    "begin": (_begin, "tried to begin"),
    "sql commit": (_execute(" commit"), "tried to execute COMMIT"),
    "sql after a comment": (_execute("/* done */ -- now\n END"), "tried to execute END"),
    "sql script": (_execute("SELECT 1; COMMIT;"), "tried to execute COMMIT"),
    "sql rollback": (_execute("ROLLBACK"), "tried to execute ROLLBACK"),
}


async def test_a_step_or_hook_that_ends_its_transaction_is_told_so(runtime, books):
    for name, (misuse, complaint) in MISUSES.items():
        await books.empty()

        def action(misuse=misuse):
            return misuse(current_step().session)

        saga = chain(books.step("a", undo=action), books.step("b", run=action), name=name)
        outcome = await saga.run()
        assert isinstance(outcome.error, InvalidState), (name, outcome)
        assert "`b` is transactional" in str(outcome.error)
        assert complaint in str(outcome.error), name
        assert "the undo of `a` is transactional" in str(outcome.rollback_failures[0].error), name
        assert await books.entries() == ["+a"], name


async def test_a_savepoint_takes_back_only_its_part(runtime, books):
    async def try_something():
        with pytest.raises(DBAPIError):
            async with current_step().session.begin_nested():
                await write("dropped")
                await current_step().session.execute(text("SELECT * FROM nowhere"))
        async with current_step().session.begin_nested():
            await write("kept")

    (await chain(books.step("a", run=try_something)).run()).unwrap()
    assert await books.entries() == ["+a", "kept"]


@on_postgres
async def test_a_step_that_swallows_an_error_of_the_database_fails(runtime, books):
    async def swallow():
        with pytest.raises(DBAPIError):
            await current_step().session.execute(text("SELECT 1 / 0"))

    outcome = await chain(books.step("a", run=swallow)).run()
    assert "went on after one of its statements had failed" in str(outcome.error)
    assert await books.entries() == []


async def test_a_session_that_is_kept_past_its_step_writes_nothing(runtime, books):
    kept = []
    (await chain(books.step("a", run=lambda: kept.append(current_step().session))).run()).unwrap()
    with pytest.raises(Exception, match="closed"):
        await write("late", kept[0])
    assert await books.entries() == ["+a"]


@on_postgres
async def test_a_constraint_that_fails_at_the_commit_fails_the_step(runtime, books):
    async def violate():
        for sql in (
            "CREATE TABLE pairs (n INT UNIQUE DEFERRABLE INITIALLY DEFERRED)",
            "INSERT INTO pairs VALUES (1), (1)",
        ):
            await current_step().session.execute(text(sql))

    outcome = await chain(books.step("a"), books.step("b", run=violate)).run()
    assert (type(outcome.error).__name__, outcome.rollback_failures) == ("IntegrityError", ())
    assert await books.entries() == ["+a", "-a"]


async def test_a_listener_that_raises_after_the_commit_fails_nothing(open_runtime, books, logs):
    class Noisy(Session):
        pass

    event.listen(Noisy, "after_commit", lambda session: 1 / 0)
    async with open_runtime(database=async_sessionmaker(books.engine, sync_session_class=Noisy)):
        assert (await chain(books.step("a")).run()).unwrap() == "a"
    assert await books.entries() == ["+a"]
    assert "raised_after_commit" in [entry["event"] for entry in logs]


@on_postgres
async def test_serialization_failures_spend_no_attempt(open_runtime, books, make_engine):
    attempts, both = [], asyncio.Barrier(2)

    @step(transactional=True)
    async def append(item: list[int]) -> None:
        attempts.append((current_step().attempt, len(item)))
        item.append(0)
        seen = (await current_step().session.scalars(select(Entry))).all()
        if len(attempts) <= 2:
            await both.wait()
        await write(str(len(seen)))

    @reactor
    def saga():
        append.map([[] for _ in range(8)], concurrency=2)

    async with open_runtime(database=make_engine(isolation_level="SERIALIZABLE")):
        (await saga.run()).unwrap()
    assert await books.entries() == [str(n) for n in range(8)]
    assert len(attempts) > 8
    assert set(attempts) == {(1, 0)}


@on_postgres
async def test_a_deadlock_spends_no_attempt(runtime, books):
    both = asyncio.Barrier(2)

    async def cross():
        session, index = current_step().session, current_step().index
        await session.execute(text("SET LOCAL deadlock_timeout = 20"))
        await session.execute(text(f"SELECT pg_advisory_xact_lock({index})"))
        if len(books.calls) <= 2:
            await both.wait()
        await session.execute(text(f"SELECT pg_advisory_xact_lock({1 - index})"))

    (await chain(lambda after: books.step("e", run=cross).map([0, 1])).run()).unwrap()
    assert len(books.calls) > 2
    assert sorted(await books.entries()) == ["+e[0]", "+e[1]"]


async def test_a_crowd_queues_for_a_small_pool(open_runtime, books, make_engine):
    wide = chain(lambda after: books.step("e").map(list(range(60))))
    async with open_runtime(database=make_engine(pool_size=2, max_overflow=0, pool_timeout=0.05)):
        (await wide.run()).unwrap()
    assert sorted(await books.entries()) == sorted(f"+e[{n}]" for n in range(60))


@on_postgres
async def test_a_step_may_change_its_search_path(runtime, books):
    def wander():
        return current_step().session.execute(text("SET LOCAL search_path = pg_catalog"))

    (await chain(books.step("a", run=wander)).run()).unwrap()
    assert await books.entries() == ["+a"]


@once
async def test_only_a_transactional_step_has_a_session_and_it_has_no_checkpoint(runtime, books):
    @step
    async def plain():
        await write("plain")

    assert "`plain` has no session" in str((await chain(plain).run()).error)
    saving = books.step("a", run=lambda: current_step().checkpoint(1))
    assert "going on from a checkpoint" in str((await chain(saving, name="other").run()).error)
