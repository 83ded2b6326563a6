"""`Sandbox`, `check_rollback` and `step_context`, with transactional steps."""

import pytest
from sqlalchemy.ext.asyncio import AsyncSession

from asyncreactor import sleep
from asyncreactor.testing import BrokenRollback, Sandbox, check_rollback, step_context
from tests.database.books import Books, create_entries
from tests.database.helpers import only
from tests.support.sagas import chain

pytestmark = only("sqlite-aiosqlite", "sqlite-asyncpg")


async def test_a_sandbox_carries_the_outbox_and_leaves_no_rows(books):
    saga = chain(books.step("a"), lambda after: sleep(3600, after=after), books.step("b"))
    async with Sandbox(database=books.engine) as sandbox:
        sandbox.fail("b", OSError())
        async with books.engine.begin() as connection:
            run = await saga.using(session=connection).start()
        await sandbox.drain()
        assert await books.entries() == ["+a"]
        await sandbox.skip(3600)
        assert (await run.status(), sandbox.undone) == ("failed", ["a"])
    assert (await books.entries(), await books.step_rows()) == (["+a", "-a"], [])


async def test_a_sandbox_takes_a_database_in_memory(make_engine):
    books = Books(make_engine("sqlite+aiosqlite://"))
    await books.query(create_entries("sqlite"))
    saga = chain(lambda after: books.step("e").map([0, 1, 2]), books.step("z", run=OSError()))
    async with Sandbox(database=books.engine):
        await saga.run()
    assert sorted(await books.entries()) == [f"{s}e[{n}]" for s in "+-" for n in range(3)]


async def test_a_sandbox_with_no_database_runs_stand_ins(books):
    async with Sandbox() as sandbox:
        sandbox.replace("a", lambda: "replaced")
        assert (await chain(books.step("a")).run()).unwrap() == "replaced"
        assert "Sandbox(database=" in str((await chain(books.step("b"), name="b").run()).error)


async def test_check_rollback_needs_no_compensate_and_finds_a_missing_undo(books):
    async def balanced():
        entries = await books.entries()
        return sorted(e[1:] for e in entries if "+" in e) == sorted(
            e[1:] for e in entries if "-" in e
        )

    options = {"invariant": balanced, "setup": books.empty, "database": books.engine}
    sound = chain(books.step("a"), lambda after: books.step("e").options(after=after).map([0, 1]))
    report = await check_rollback(sound, {}, **options)
    assert {trial.fault for trial in report.trials} == {"undo", "fail", "abort"}
    with pytest.raises(BrokenRollback, match="`a`"):
        await check_rollback(chain(books.step("a", undoes=False), books.step("b")), {}, **options)


async def test_a_body_can_be_called_with_a_session_of_the_tests_own(books):
    async with AsyncSession(books.engine) as session, session.begin():
        with step_context(session=session):
            await books.step("a").fn()
    assert await books.entries() == ["+a"]
