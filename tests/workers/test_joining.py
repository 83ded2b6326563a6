"""A repeated request that joins a run which belongs to the workers."""

from asyncreactor import Worker
from tests.running.harness import chain
from tests.support.ledger import Hold, times
from tests.support.sagas import RUN_ID, cancel, launch


async def test_a_joiner_that_is_cancelled_hands_a_started_run_back(runtime, ledger):
    hold = Hold()
    saga = chain(*ledger.steps("a b", b=times(1, hold)))
    run = await saga.using(id=RUN_ID).start()
    joiner = launch(saga)
    await hold.reached()
    await cancel(joiner)
    assert await run.status() == "running"

    async with Worker(runtime):
        assert (await run.result()).status == "completed"
    assert ledger.events == ["run a", "run b", "run b"]
