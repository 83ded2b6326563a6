"""What `doctor` and the dashboard say of the outbox."""

import asyncio
import json

import pytest

from asyncreactor.cli import _store
from asyncreactor.cli._store import Where
from asyncreactor.cli.doctor import doctor
from asyncreactor.dashboard.views import overview
from asyncreactor.database.outbox import Outbox
from tests.dashboard.helpers import client_of, with_every_action
from tests.database.helpers import drain, once
from tests.support.sagas import chain


@pytest.fixture
def examine(capsys):
    async def examine(**options):
        code = await doctor(as_json=True, **options)
        [found] = [f for f in json.loads(capsys.readouterr().out) if f["check"] == "outbox"]
        return code, found["level"], found["detail"]

    return examine


async def test_starts_that_nobody_carries_become_a_problem(
    open_runtime, books, url, namespace, database_url, examine, monkeypatch
):
    saga = chain(books.step("a"))
    by_url = {"database": database_url, "where": Where(url=url, namespace=namespace)}
    monkeypatch.setattr(_store, "load_runtime", lambda name: open_runtime())
    async with open_runtime() as runtime:
        async with books.engine.begin() as connection:
            for name in ("100%\0", "later"):
                await saga.using(id=name, session=connection).start()
        code, level, detail = await examine(**by_url)
        assert (code, level, detail.partition(",")[0]) == (0, "ok", "2 starts waiting")

        await books.query("UPDATE asyncreactor_outbox SET written = written - 61000")
        for options in (by_url, {"where": Where(app="shop:runtime")}):
            code, level, detail = await examine(**options)
            assert (code, level) == (3, "problem")
            assert r"The oldest is '100%\x00'. Run a worker that has database=" in detail

        await drain(runtime)
        assert await examine(**by_url) == (0, "ok", "no start is waiting")


@once
async def test_a_database_with_no_outbox_is_a_problem(url, namespace, examine, tmp_path):
    where = Where(url=url, namespace=namespace)
    code, level, detail = await examine(database=f"sqlite:///{tmp_path / 'other.db'}", where=where)
    assert (code, level) == (3, "problem")
    assert "no such table" in detail


async def on_the_dashboard(runtime):
    async with client_of(with_every_action(runtime)) as client:
        findings = (await client.get("/api/overview")).json()["findings"]
    [found] = [each for each in findings if each["check"] == "outbox"]
    return found["level"], found["detail"]


@once
async def test_the_dashboard_shows_starts_that_nobody_carries(runtime, books):
    async with books.engine.begin() as connection:
        await chain(books.step("a")).using(id="order-7", session=connection).start()
    await books.query("UPDATE asyncreactor_outbox SET written = written - 61000")
    level, detail = await on_the_dashboard(runtime)
    assert level == "problem"
    assert "The oldest is 'order-7'" in detail


@once
async def test_the_dashboard_does_not_hang_with_the_database(runtime, monkeypatch):
    monkeypatch.setattr(overview, "_OUTBOX_PATIENCE", 0.01)
    monkeypatch.setattr(Outbox, "backlog", lambda self: asyncio.Event().wait())
    assert await on_the_dashboard(runtime) == ("problem", "its database does not answer")
