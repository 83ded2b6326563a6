"""Runs and rows that format 2 left in an application's database are finished, each write once."""

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from asyncreactor import Runtime, Worker
from tests.compatibility import dumps
from tests.compatibility import sagas as s
from tests.compatibility.transactional_sagas import transfer
from tests.support.servers import RedisServer

FORMAT = "2_transactional"


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def url(request, tmp_path):
    """Values are bound to their namespace, so this cannot share a Redis with other tests."""
    if request.param != "redis":
        yield request.getfixturevalue(f"{request.param}_url")
    else:
        with RedisServer(tmp_path) as server:
            yield server.url


@pytest.fixture
async def engine(url, tmp_path):
    dumps.restore(url, dumps.NAMESPACE, format=FORMAT)
    with dumps.sqlite_file(path := str(tmp_path / "application.db")) as db:
        db.executescript(dumps.application_file(url, FORMAT).read_text(encoding="utf-8"))
    yield (engine := create_async_engine(f"sqlite+aiosqlite:///{path}"))
    await engine.dispose()


async def test_results_are_found_and_starts_are_carried(url, engine):
    world = s.World()
    options = {"keys": [dumps.KEY], "reactors": [transfer], "state": world, "database": engine}
    ids = ["unheard", "unheard-sealed", "queued", "queued-sealed", "cut-off"]
    async with Runtime(url, namespace=dumps.NAMESPACE, **options) as runtime, Worker(runtime):
        assert [(await runtime.get(each).result()).unwrap() for each in ids] == [12] * 5
        assert (await runtime.get("undo-unheard").result()).rollback_failures == ()
    assert world.of("unheard") == world.of("unheard-sealed") == ["run b"]
    assert world.of("undo-unheard") == []
    async with engine.connect() as connection:
        entries = await connection.execute(text("SELECT * FROM entries"))
    wanted = [(each, entry) for each in ids for entry in ("run a", "run b")]
    assert sorted(entries) == sorted([*wanted, *(("undo-unheard", e) for e in ("run a", "undo a"))])
