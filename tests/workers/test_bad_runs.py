"""A run that a worker cannot read affects that run alone, says why, and is not lost."""

import pytest
import redis

from asyncreactor import IncompatibleRun, Success, reactor
from asyncreactor.journal import records
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, chain, warnings_about
from tests.support.sql_stores import execute, is_sql
from tests.support.waiting import eventually
from tests.workers.helpers import launch, let_workers_look, note_on, outcome_of, start, summary_of


@pytest.fixture
def swap(url, namespace):
    """Replaces one stored chunk of the run with `change(chunk)`, and returns the old one."""

    def in_sql(log, number, change):
        where = "run = (SELECT number FROM runs WHERE id = ?) AND log = ? AND n = ?"
        place = RUN_ID, log, number
        [(old,)] = execute(url, f"SELECT data FROM chunks WHERE {where}", *place)
        execute(url, f"UPDATE chunks SET data = ? WHERE {where}", change(old), *place)
        return old

    def in_redis(log, number, change):
        with redis.Redis.from_url(url) as server:
            (key,) = server.scan_iter(f"{namespace}:*:run:{RUN_ID}", count=10_000)
            old = server.hget(key, f"{number}#{log}")
            server.hset(key, f"{number}#{log}", change(old))
        return old

    return in_sql if is_sql(url) else in_redis


async def test_an_unknown_reactor_is_reported_once_and_waits(client, fleet, ledger, logs):
    saga = chain(ledger.step("a"))
    run = await start(client, saga)
    await fleet.worker(concurrency=1)
    assert "saga" in await note_on(client)
    assert [summary.id async for summary in client.list(attention=True)] == [RUN_ID]

    first_offer = (await summary_of(client)).due

    async def offered_again():
        summary = await summary_of(client)
        return summary.due != first_offer and not summary.live

    await eventually(offered_again)
    await let_workers_look(client)
    assert len(warnings_about(logs)) == 1
    await fleet.worker(saga)
    assert isinstance(await outcome_of(run), Success)


async def test_a_run_that_nobody_can_take_can_be_cancelled(client, fleet, ledger):
    run = await start(client, chain(ledger.step("a")))
    await fleet.worker()
    await note_on(client)
    await run.cancel()

    assert (await outcome_of(run)).status == "cancelled"
    await let_workers_look(client)
    summary = await summary_of(client)
    assert (summary.note, summary.attention, summary.due) == ("", False, None)


async def test_a_newer_format_waits_for_a_newer_release(client, fleet, ledger, monkeypatch):
    saga = chain(ledger.step("a"))
    with monkeypatch.context() as newer:
        newer.setattr(saga._plan, "format", records.FORMAT + 1)
        run = await start(client, saga)
    await fleet.worker(saga, concurrency=1)

    assert f"format {records.FORMAT + 1}" in await note_on(client)
    with pytest.raises(IncompatibleRun, match="format"):
        await run.undo()
    await let_workers_look(client)
    assert (await run.status(), ledger.events) == ("pending", [])

    monkeypatch.setattr(records, "FORMAT", records.FORMAT + 1)
    assert isinstance(await outcome_of(run), Success)


DAMAGE = {
    "garbage": lambda chunk: b"\xc1 not a record",
    "truncated": lambda chunk: chunk[: len(chunk) // 2],
    "one bit": lambda chunk: chunk[:-6] + bytes([chunk[-6] ^ 1]) + chunk[-5:],
}


@pytest.mark.parametrize(
    ("log", "number", "damage"),
    [
        ("main", 0, "garbage"),
        ("main", 1, "truncated"),
        ("main", 1, "one bit"),
        ("inputs", 0, "one bit"),
        ("e#0", 0, "garbage"),
        ("e#1", 0, "one bit"),
        ("e@2", 0, "truncated"),
    ],
)
async def test_a_damaged_journal_waits_to_be_restored(
    client, fleet, ledger, swap, log, number, damage
):
    hold = Hold()
    e = ledger.step("e", run=lambda: hold() if len(ledger.events) == 4 else None)

    @reactor
    def saga(items: list[int]):
        return e.map(items, concurrency=1, batch_size=2)

    run = await start(client, saga, list(range(6)))
    await fleet.crash_at(hold, saga)
    intact = swap(log, number, DAMAGE[damage])
    await fleet.worker(saga, concurrency=1)

    assert "damaged" in await note_on(client)
    await let_workers_look(client)
    assert await run.status() == "running"
    assert not [event for event in ledger.events if not event.startswith("run")]

    swap(log, number, lambda _: intact)
    assert (await outcome_of(run)).value == list(range(6))
    assert len(ledger.events) == 7


async def test_a_run_whose_record_is_garbage_stops_no_other(client, fleet, ledger, url, namespace):
    saga = chain(ledger.step("a"))
    broken = await start(client, saga)
    others = [await start(client, saga, id=f"other-{n}") for n in range(40)]
    if is_sql(url):
        execute(url, "UPDATE runs SET state = ? WHERE id = ?", b"\xc1", RUN_ID)
    else:
        with redis.Redis.from_url(url) as server:
            (key,) = server.scan_iter(f"{namespace}:*:run:{RUN_ID}", count=10_000)
            server.set(key, "not a run")
    await fleet.worker(saga)

    assert {(await outcome_of(run)).status for run in others} == {"completed"}
    with pytest.raises(IncompatibleRun, match="damaged"):
        await broken.status()
    assert isinstance(await launch(client, saga, id="later"), Success)
