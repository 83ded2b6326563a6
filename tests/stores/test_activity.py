from asyncreactor.stores.activity import KEPT, PERIOD, Activity
from tests.support.store_clock import StoreClock


async def test_counts_are_forgotten_after_a_day(store, url, monkeypatch):
    async def started():
        return [period[1] for period in await store.once(Activity(0, 0, PERIOD))]

    if url.startswith("redis"):
        store.store.partitions = 1  # So that every run counts in the first one.
    clock = StoreClock(url, monkeypatch)
    await store.begin("first")
    await clock.skip(3600)
    await store.begin("second")
    await store.tidy()
    assert await started() == [1, 1]

    await clock.skip((KEPT + 2 * PERIOD) // 1000 - 3600)
    await store.begin("third")
    await store.begin("fourth")
    await store.tidy()
    assert await started() == [1, 2]
