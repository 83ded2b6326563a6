"""Runs that are started in the application's transaction."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker

from asyncreactor import (
    DefinitionError,
    Fail,
    InvalidInput,
    InvalidState,
    OrderedLock,
    RunConflict,
    RunNotFound,
    Worker,
    current_step,
    interrupt,
    reactor,
    step,
)
from asyncreactor.stores import ops
from tests.database.books import write
from tests.database.helpers import drain, is_gone, on_postgres, once
from tests.support.ledger import Hold
from tests.support.sagas import chain
from tests.support.taps import Tap
from tests.support.waiting import eventually


@pytest.fixture
def begin(books):
    """Gives a session in a transaction, as the application's own sessionmaker would."""
    return async_sessionmaker(books.engine).begin


@pytest.fixture
def fulfil(books):
    ship = books.step("ship")

    @reactor
    def fulfil(number: int):
        return ship(number)

    return fulfil


async def emptied(books):
    async def is_empty():
        return not await books.outbox()

    await eventually(is_empty)


async def test_a_run_exists_if_and_only_if_its_transaction_commits(
    open_runtime, books, begin, fulfil
):
    async with open_runtime():
        async with begin() as session:
            await fulfil.using(id="rolled back", session=session).start(1)
            await session.rollback()
        async with begin() as session:
            await write("order", session)
            await fulfil.using(id="kept", session=session).start(2)
            savepoint = await session.begin_nested()
            await fulfil.using(id="in a savepoint", session=session).start(3)
            await savepoint.rollback()
    async with open_runtime(reactors=[fulfil]) as service, Worker(service):
        await emptied(books)
        assert (await service.get("kept").result()).unwrap() == 2
        assert [run.id async for run in service.list()] == ["kept"]
    assert await books.entries() == ["order", "+ship"]


async def test_a_handle_finds_its_run_from_the_commit_on(runtime, books, fulfil):
    async with books.engine.begin() as connection:
        run = await fulfil.using(session=connection, labels={"shop": "lisbon"}).start(1)
        with pytest.raises(RunNotFound):
            await run.status()
    assert await run.status() == "pending"
    assert [each.id async for each in runtime.list(labels={"shop": "lisbon"})] == [run.id]
    assert await books.outbox() == []


@once
async def test_each_method_of_a_handle_reaches_a_run_in_the_outbox(runtime, books, begin):
    @reactor
    def ask():
        return interrupt("answer", int, early=True)

    async def fresh():
        async with begin() as session:
            return await ask.using(session=session).start()

    assert (await (await fresh()).inspect()).summary.status == "pending"
    await (run := await fresh()).cancel()
    assert await run.status() == "cancelled"
    assert (await (await fresh()).undo()).status == "cancelled"
    await (run := await fresh()).resume("answer", 7)
    async with Worker(runtime):
        assert (await run.result()).unwrap() == 7


async def test_a_service_without_the_code_starts_a_run_by_name(open_runtime, begin, fulfil):
    async with open_runtime() as gateway, begin() as session:
        await gateway.start("fulfil", {"number": 7}, id="by\0name%00", session=session)
    async with open_runtime(reactors=[fulfil]) as service:
        await drain(service)
        assert (await service.get("by\0name%00").result()).unwrap() == 7


async def test_a_repeat_joins_and_other_inputs_conflict(runtime, books, begin, fulfil):
    async def start(number):
        async with begin() as session:
            return await fulfil.using(id="order", session=session).start(number)

    for _where in ("in the outbox", "in the store"):
        await start(1)
        await start(1)
        with pytest.raises(RunConflict, match="another value for `number`"):
            await start(2)
        await drain(runtime)
        await emptied(books)
    assert await books.entries() == ["+ship"]


@on_postgres
async def test_transactions_that_start_one_id_at_once_make_one_run(runtime, books, begin, fulfil):
    async def start():
        async with begin() as session:
            await fulfil.using(id="order", session=session).start(1)

    async with Worker(runtime):
        await asyncio.gather(*(start() for _ in range(10)))
        await emptied(books)
        await runtime.get("order").result()
    assert await books.entries() == ["+ship"]


@once
async def test_an_id_that_is_taken_meanwhile_is_logged(runtime, books, begin, fulfil, logs):
    async with begin() as session:
        await fulfil.using(id="order", session=session).start(1)
        await fulfil.using(id="order").start(2)
    await drain(runtime)
    assert (await runtime.get("order").result()).unwrap() == 2
    assert [e["run_id"] for e in logs if e["event"] == "outbox_conflict"] == ["order"]


@once
async def test_a_start_needs_no_store(runtime, books, begin, fulfil):
    (tap := Tap(runtime)).severed = True
    async with begin() as session:
        run = await fulfil.using(id="order", session=session).start(1)
    tap.severed = False
    async with Worker(runtime):
        assert (await run.result()).unwrap() == 1


async def test_a_transactional_step_starts_a_run_with_its_writes(runtime, books, fulfil):
    def start():
        return fulfil.using(session=current_step().session).start(len(books.calls))

    async def start_and_fail():
        await start()
        raise Fail("no")

    await chain(books.step("a", run=start), books.step("b", run=start_and_fail)).run()
    await drain(runtime)
    assert await books.entries() == ["+a", "-a", "+ship"]


async def test_workers_keep_the_order_of_an_ordered_lock(open_runtime, books, begin):
    @step(transactional=True)
    async def record(number: int) -> None:
        await write(str(number))

    @reactor(gates=[OrderedLock("account")])
    def transfer(number: int):
        return record(number)

    async with AsyncExitStack() as stack:
        for _ in range(3):
            runtime = await stack.enter_async_context(open_runtime(reactors=[transfer]))
            await stack.enter_async_context(Worker(runtime))
        for number in range(20):
            async with begin() as session:
                run = await transfer.using(session=session, runtime=runtime).start(number)
        await run.result()
    assert await books.entries() == [str(number) for number in range(20)]


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_carrier_that_stalls_makes_no_second_run(open_runtime, books, begin, moment):
    """Another worker carries the run, which ends and expires before the first wakes."""
    saga, hold = chain(books.step("a"), retention=0.001), Hold()

    async def stall(op, reply=None):
        if isinstance(op, ops.Commit) and op.opening:
            await hold()

    async with open_runtime(lease_ttl=1) as slow:
        async with begin() as session:
            run = await saga.using(session=session).start()
        setattr(Tap(slow), moment, stall)
        asking = asyncio.create_task(run.status())
        await hold.reached()
        async with open_runtime(reactors=[saga]) as service, Worker(service):
            await emptied(books)
            await eventually(lambda: is_gone(service.get(run.id)))
            hold.release()
            await asyncio.gather(asking, return_exceptions=True)
            assert await is_gone(service.get(run.id))
    assert await books.entries() == ["+a"]


@once
async def test_a_damaged_row_holds_up_no_other(runtime, books, begin, fulfil, logs):
    async with begin() as session:
        for name in ("damaged", "sound"):
            await fulfil.using(id=name, session=session).start(1)
    await books.query("UPDATE asyncreactor_outbox SET request = 'x' WHERE run_id = 'damaged'")
    await drain(runtime)
    assert (await books.outbox(), await books.entries()) == (["damaged"], ["+ship"])
    assert [e["run_id"] for e in logs if e["event"] == "run_incompatible"] == ["damaged"]


@once
async def test_a_namespace_carries_only_its_own(open_runtime, namespace, books, begin, fulfil):
    async with open_runtime(), begin() as session:
        await fulfil.using(id="order", session=session).start(1)
    async with open_runtime(namespace=f"{namespace}-2", reactors=[fulfil]) as other:
        await drain(other)
    assert await books.outbox() == ["order"]


@once
async def test_mistakes_are_refused_and_store_nothing(open_runtime, books, begin, fulfil):
    async with begin() as session:
        async with open_runtime():
            with pytest.raises(InvalidInput, match="number"):
                await fulfil.using(session=session).start("many")
            with pytest.raises(DefinitionError, match=r"Use start\(\)"):
                await fulfil.using(session=session).run(1)
            with pytest.raises(DefinitionError, match="not a Session"):
                await fulfil.using(session=session.sync_session).start(1)
            with pytest.raises(DefinitionError, match="in a reactor's body"):
                reactor(name="outer")(lambda: fulfil.using(session=session).spawn(1))
        async with open_runtime(database=None):
            with pytest.raises(InvalidState, match=r"Runtime\(database="):
                await fulfil.using(session=session).start(1)
    assert await books.outbox() == []


@on_postgres
async def test_a_session_with_no_transaction_is_refused(runtime, books, make_engine, fulfil):
    async with AsyncSession(make_engine(isolation_level="AUTOCOMMIT")) as session:
        with pytest.raises(DefinitionError, match="autocommit"):
            await fulfil.using(session=session).start(1)
    assert await books.outbox() == []
