"""Release 0.1.0 knows nothing of labels and lanes, and leaves them in order."""

import pytest

from asyncreactor import reactor, step
from tests.compatibility.releases import FIRST, source_of
from tests.managing.helpers import ids, work_off
from tests.support.footprint import footprint
from tests.support.sagas import chain
from tests.support.waiting import eventually

OLD = """
    import asyncio, sys
    from asyncreactor import IncompatibleRun, Runtime
    from asyncreactor.stores import make_store, ops

    async def main(url, namespace):
        async with Runtime(url, namespace=namespace) as runtime:
            print((await runtime.get("explained").inspect()).outcome.status)
            try:
                await runtime.advance("sleeper")
            except IncompatibleRun:
                print("left alone")
        store = make_store(url, namespace)
        await store.open()
        # As when it grants the run a gate, and then clears away what has expired.
        tidy = [ops.Tidy(n) for n in range(store.partitions)]
        await store.execute([ops.Nudge("sleeper", "", ["pending"]), *tidy], "write", 30)
        await store.close()

    asyncio.run(main(*sys.argv[1:]))
"""


@step
async def work() -> None: ...


@reactor(labels={"shop": "lisbon"}, fair="all", retention=0.05)
def saga() -> None:
    work()


@pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)
async def test_it_wakes_a_run_in_a_lane_and_expires_one_with_labels(
    processes, tmp_path, url, namespace, runtime, store
):
    await saga.using(id="brief").run()
    sleeper = await saga.using(id="sleeper", delay=3600, priority=2).start()
    await (await chain(work, name="plain").using(id="explained").start()).cancel(reason="why")
    await store.info()
    await store.passes(100)
    old = await processes.script(OLD, url, namespace, env=source_of(FIRST, tmp_path / "old"))
    assert await old.wait() == 0
    assert {"cancelled", "left alone"} <= set(old.output.splitlines())

    await store.tidy()
    assert await ids(runtime, attention=True) == ["sleeper"]
    await work_off(runtime)
    assert await ids(runtime, labels={"shop": "lisbon"}, attention=False) == ["sleeper"]
    await sleeper.cancel()

    async def no_index_is_left():
        await store.tidy()
        names = footprint(url, namespace)
        return not any(word in name for name in names for word in ("label", "lane", "turns"))

    await eventually(no_index_is_left)
