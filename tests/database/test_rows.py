"""Rows go when their runs do, and not before."""

from asyncreactor import FOREVER, Fail, interrupt
from tests.database.helpers import drain, once
from tests.support.ledger import times
from tests.support.sagas import RUN_ID, chain, launch
from tests.support.waiting import eventually


async def test_a_sweep_takes_only_the_rows_of_runs_that_expired(open_runtime, books):
    paused = chain(books.step("paused"), lambda after: interrupt("ask", after=after), name="asks")
    kept = chain(books.step("kept"), name="kept", retention=FOREVER)
    stuck = chain(books.step("stuck", undo=OSError()), books.step("z", run=Fail("no")), name="bad")
    short = chain(books.step("short"), books.step("z", run=Fail("no")))
    async with open_runtime(retention=0.05):
        for saga in (paused, kept, stuck):
            await saga.run()
        await short.run()
        assert "undo short" in await books.step_rows()

        async def swept():
            return not [row for row in await books.step_rows() if "short" in row]

        await eventually(swept)
    assert await books.step_rows() == ["step kept", "step paused", "step stuck"]


async def test_delete_takes_a_runs_rows_and_retry_gives_it_new_ones(runtime, books):
    await launch(chain(books.step("a"), books.step("b", run=times(1, Fail("no")))))
    await (run := runtime.get(RUN_ID)).retry()
    assert await books.step_rows() == []
    await drain(runtime)
    assert await books.entries() == ["+a", "-a", "+a", "+b"]
    assert await books.step_rows() == ["step a", "step b"]
    await run.delete()
    assert await books.step_rows() == []


@once
async def test_a_final_loop_keeps_only_the_rows_of_its_latest_turns(runtime, books):
    turn = books.step("t", undoes=False)
    (await chain(lambda after: turn.loop(0, max_turns=300, final=True)).run()).unwrap()
    assert len(set(await books.entries())) == 300
    assert 100 <= len(await books.step_rows()) <= 200
