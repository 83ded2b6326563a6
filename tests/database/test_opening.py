"""What `database=` and `transactional=True` take, and how the tables come to be."""

import asyncio
import subprocess
import sys
import uuid

import pytest
from sqlalchemy import create_engine

from asyncreactor import DefinitionError, Runtime, StoreUnavailable, step
from asyncreactor.cli import main
from tests.database.books import Books, create_entries, with_driver
from tests.database.helpers import once, only
from tests.support.postgres_server import new_database, query
from tests.support.sagas import chain
from tests.support.servers import HOST, free_port


def test_a_transactional_step_and_its_hooks_must_be_async():
    async def stream():
        yield 1

    async def body(item=None): ...

    with pytest.raises(DefinitionError, match="Make it `async def`"):
        step(name="plain", transactional=True)(lambda: None)
    with pytest.raises(DefinitionError, match="is a stream"):
        step(transactional=True)(stream)
    with pytest.raises(DefinitionError, match="Make it `async def`"):
        step(transactional=True)(body).undo(lambda result: None)
    with pytest.raises(DefinitionError, match="Make it `async def`"):
        chain(lambda after: step(transactional=True)(body).map([], undo_all=lambda results: None))


@once
async def test_what_is_no_async_engine_is_refused(make_engine):
    for wrong in (create_engine("sqlite://"), "sqlite+aiosqlite:///shop.db"):
        with pytest.raises(DefinitionError, match="takes a SQLAlchemy AsyncEngine"):
            Runtime(database=wrong)
    with pytest.raises(DefinitionError, match="one connection for everybody"):
        Runtime(database=make_engine("sqlite+aiosqlite://"))


async def test_an_engine_in_autocommit_is_refused(open_runtime, books, make_engine):
    with pytest.raises(DefinitionError, match="autocommit"):
        async with open_runtime(database=make_engine(isolation_level="AUTOCOMMIT")):
            pass
    assert await books.step_rows() == []


@once
async def test_a_database_that_is_down_is_named_without_its_password(open_runtime, make_engine):
    engine = make_engine(f"postgresql+asyncpg://shop:hunter2@{HOST}:{free_port()}/shop")
    with pytest.raises(StoreUnavailable, match="cannot open the application's database") as raised:
        async with open_runtime(database=engine):
            pass
    assert "hunter2" not in str(raised.value)


@pytest.fixture
def empty_database(postgres_server_url):
    return new_database(postgres_server_url)


@once
async def test_runtimes_that_open_at_once_make_the_tables(
    open_runtime, make_engine, empty_database
):
    async def open_one():
        async with open_runtime(database=make_engine(with_driver(empty_database, "asyncpg"))):
            pass

    await asyncio.gather(*(open_one() for _ in range(4)))
    assert query(empty_database, "SELECT count(*) FROM asyncreactor_outbox") == [(0,)]


def migrate(*options):
    with pytest.raises(SystemExit) as ended:
        main(["migrate", *options])
    return ended.value.code or 0


@only("sqlite-asyncpg")
@pytest.mark.parametrize("printed", [False, True], ids=["applied", "printed"])
async def test_a_role_that_cannot_create_tables_is_told_what_to_run(
    open_runtime, make_engine, empty_database, capsys, printed
):
    role = f"Shop-{uuid.uuid4().hex[:8]}"
    query(empty_database, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    query(empty_database, f"CREATE ROLE \"{role}\" LOGIN PASSWORD 'pw'")
    query(empty_database, create_entries("postgresql"))
    query(empty_database, "GRANT ALL ON entries, entries_number_seq TO PUBLIC")
    books = Books(make_engine(f"postgresql+asyncpg://{role}:pw@{empty_database.split('@')[-1]}"))

    async def work():
        async with open_runtime(database=books.engine), books.engine.begin() as connection:
            await (saga := chain(books.step("a"))).using(session=connection).start()
            return (await saga.run()).unwrap()

    for options in ((), ("--grant", role)):
        with pytest.raises(StoreUnavailable, match="asyncreactor migrate --database"):
            await work()
        options += ("--database", with_driver(empty_database, "asyncpg"), *["--print"] * printed)
        assert await asyncio.to_thread(migrate, *options) == 0
        if printed:
            query(empty_database, capsys.readouterr().out)
    assert await work() == "a"


def test_migrate_makes_the_tables_in_sqlite(tmp_path, capsys):
    url = f"sqlite:///{tmp_path / 'shop.db'}"
    assert migrate("--database", url, "--grant", "shop") == 2
    assert migrate("--database", "mysql://shop:hunter2@db/shop") == 2
    assert "hunter2" not in capsys.readouterr().err
    assert migrate("--database", url) == migrate("--database", url) == 0
    with create_engine(url).connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM asyncreactor_steps").all() == []


def test_sqlalchemy_is_needed_only_with_a_database():
    program = """if True:
        import sys
        sys.modules["sqlalchemy"] = None
        import asyncreactor, asyncreactor.cli, asyncreactor.testing
        asyncreactor.Runtime(database=object())"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.endswith("Install asyncreactor[sql].\n")
