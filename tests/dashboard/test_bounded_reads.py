"""A page reads only a small part of a large store, or of a large map."""

from collections.abc import AsyncIterator

import pytest

from asyncreactor import reactor, step
from asyncreactor.stores import finding, ops
from tests.dashboard.helpers import text_of
from tests.support.taps import Meter


@step
async def people(count: int) -> AsyncIterator[int]:
    for person in range(count):
        yield person


@step
async def pay(person: int) -> str:
    if person % 1500 == 7:
        raise ValueError(f"person {person} has no account")
    return f"payment-{person}"


@reactor
def payout(count: int) -> None:
    pay.map(people(count), concurrency=200, atomic=False)


@pytest.fixture
def read(client, runtime):
    """Gets a page, and gives its text and the number of bytes that the store sent for it."""
    meter = Meter(runtime)

    async def read(target):
        meter.take()
        page = await client.get(target)
        assert page.status_code == 200
        return text_of(page), meter.take()[1]

    return read


async def store_runs(store, count):
    """Runs with no journal, which a list does not read. Real ones are slower to make."""
    opening = ops.Opening(1, "filler", "default", 60_000)
    release = ops.Release(0, ops.NEVER, ops.NEVER)
    for first in range(0, count, 1000):
        labels = finding.indexed({"shop": "lisbon"}) if first % 5000 == 0 else None
        batch = [
            ops.Commit(
                f"filler-{number}", "a.1", 1, [], "completed", opening, release, labels=labels
            )
            for number in range(first, first + 1000)
        ]
        assert set(await store.batch(*batch, timeout=60)) == {ops.OK}


async def test_pages_read_little_of_a_full_store(client, store, read):
    await payout.using(id="big", labels={"month": "may"}).run(10_000)
    await store_runs(store, 100_000)
    cursor = (await client.get("/api/runs")).json()["next"]

    for target, expected in [
        ("/", "Completed100,001"),
        ("/runs", "filler-"),
        (f"/runs?cursor={cursor}", "filler-"),
        ("/runs?reactor=payout", "big"),
        ("/runs?status=failed", "No run matches"),
        ("/runs?q=may", "big"),
        ("/runs?q=lisbon", "filler-"),
        ("/runs?q=lisbon&reactor=payout", "No run matches"),
        ("/runs?q=filler-50", "filler-50"),
        ("/bulk?action=delete", "More runs match"),
        ("/schedules", "no schedules"),
        ("/gates", "No lock"),
        ("/runs/big?path=pay&state=failed", "person 9007 has no account"),
        ("/runs/filler-1", "Not all of this run can be read"),
        ("/runs/big", "9,993 of 10,000 completed, 7 failed"),
        ("/runs/big?path=pay&offset=9970", "payment-9999"),
    ]:
        text, size = await read(target)
        assert expected in text
        # These two read the journals of a hundred runs, and seven pages of a map.
        assert 0 < size < (120_000 if "/bulk" in target or "state=" in target else 50_000), target
