"""Closing a runtime aborts the runs that still use it."""

import asyncio

import anyio
import pytest

from asyncreactor import Aborted, Cancelled
from tests.aborts.helpers import cancel, chain
from tests.support.ledger import Hold
from tests.support.sagas import launch
from tests.support.waiting import library_tasks


@pytest.fixture
def hold():
    return Hold()


@pytest.fixture
def saga(ledger, hold):
    return chain(*ledger.steps("a b c", b=hold))


@pytest.fixture
def check_aborted(open_runtime, saga, ledger):
    """The run was stored as aborted, and its lease was given back."""

    async def check():
        assert library_tasks() == []
        assert ledger.drain() == ["run a", "run b"]
        async with open_runtime(reactors=[saga]) as later, asyncio.timeout(10):
            run = later.get("run-1")
            assert (await run.result()).interrupted == ("b",)
            assert isinstance(await run.undo(), Cancelled)
        assert ledger.drain() == ["compensate b", "undo a"]

    return check


async def test_leaving_the_block(open_runtime, saga, hold, check_aborted):
    async with open_runtime():
        task = launch(saga)
        await hold.reached()

    assert isinstance(await task, Aborted)
    await check_aborted()


async def test_an_error_in_the_block_comes_out_unwrapped(open_runtime, saga, hold, check_aborted):
    with pytest.raises(KeyError, match="in the body"):
        async with open_runtime():
            task = launch(saga)
            await hold.reached()
            raise KeyError("in the body")

    await asyncio.wait([task])
    await check_aborted()


async def test_cancelling_the_task_that_opened_it(open_runtime, saga, hold, check_aborted):
    async def host():
        async with open_runtime():
            await saga.using(id="run-1").run()

    task = asyncio.create_task(host())
    await hold.reached()
    await cancel(task)
    await check_aborted()


async def test_cancelling_an_anyio_scope_around_it(open_runtime, saga, hold, check_aborted):
    async def host():
        async with open_runtime():
            await saga.using(id="run-1").run()

    async with anyio.create_task_group() as group:
        group.start_soon(host)
        await hold.reached()
        group.cancel_scope.cancel()
    await check_aborted()


async def test_closing_from_another_task(open_runtime, saga, hold, check_aborted):
    runtime = await asyncio.create_task(open_runtime().__aenter__())
    task = launch(saga)
    await hold.reached()
    await asyncio.create_task(runtime.__aexit__(None, None, None))

    await asyncio.wait([task])
    await check_aborted()


async def test_other_runtimes_go_on(open_runtime, saga, hold):
    async with open_runtime() as staying:
        async with open_runtime() as leaving:
            kept = launch(saga, id="kept", runtime=staying)
            lost = launch(saga, id="lost", runtime=leaving)
            await hold.reached(2)
        hold.release()
        assert [(await task).status for task in (kept, lost)] == ["completed", "aborted"]
