"""Finding the runtime, and reading outcomes and runs."""

import asyncio
import contextvars

import pytest

from asyncreactor import (
    Failure,
    Halt,
    InvalidState,
    ReactorError,
    RunFailed,
    RunNotFound,
    Runtime,
    Status,
    Success,
    step,
)
from tests.running.harness import chain, reach
from tests.support.ledger import Hold
from tests.support.sagas import RUN_ID, launch


@step
async def answer() -> int:
    return 42


flow = chain(answer)


async def test_without_a_runtime_the_error_shows_the_line_to_add():
    async with Runtime("memory://"):
        pass
    with pytest.raises(ReactorError, match=r"async with Runtime\("):
        await flow.run()


async def test_the_runtime_is_found_from_a_task_with_an_unrelated_context(runtime):
    outcome = await asyncio.create_task(flow.run(), context=contextvars.Context())
    assert await runtime.get(outcome.run_id).status() is Status("completed")


async def test_with_two_runtimes_using_chooses():
    async with Runtime("memory://") as one, Runtime("memory://") as two:
        with pytest.raises(ReactorError, match=r"using\(runtime="):
            await flow.run()
        await launch(flow, runtime=one)
        assert await one.get(RUN_ID).value("answer") == 42
        with pytest.raises(RunNotFound, match=RUN_ID):
            await two.get(RUN_ID).status()


async def test_namespaces_share_nothing(runtime, url, namespace):
    await launch(flow)
    async with Runtime(url, namespace=f"{namespace}-other") as other:
        with pytest.raises(RunNotFound):
            await other.get(RUN_ID).status()


async def test_the_default_store_is_the_variable_or_else_a_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Runtime():
        await launch(flow)
    assert list((tmp_path / ".asyncreactor").iterdir())
    async with Runtime() as again:
        assert await again.get(RUN_ID).status() == "completed"

    monkeypatch.setenv("ASYNCREACTOR_URL", "sqlite:///chosen.db")
    async with Runtime() as chosen:
        assert [summary async for summary in chosen.list()] == []
    assert (tmp_path / "chosen.db").exists()


async def test_an_unknown_scheme_is_named():
    with pytest.raises((ReactorError, ValueError), match="postgres"):
        async with Runtime("postgres:///runs"):
            pass


async def test_an_error_in_the_body_comes_out_unwrapped(open_runtime):
    with pytest.raises(KeyError):
        async with open_runtime():
            await flow.run()
            raise KeyError


async def test_outcomes_match_and_are_frozen(runtime, ledger):
    def describe(outcome):
        match outcome:
            case Success(value):
                return value
            case Failure(step=name, error=ValueError(), rollback_failures=()):
                return name

    success = await flow.run()
    failure = await chain(ledger.step("a", run=ValueError()), name="failing").run()
    assert (describe(success), success.status) == (42, "completed")
    assert (describe(failure), failure.status) == ("a", "failed")
    with pytest.raises(AttributeError):
        success.value = 0


async def test_unwrapping_a_halt_gives_its_reason(runtime, ledger):
    outcome = await chain(ledger.step("a", run=Halt("duplicate"))).run()
    with pytest.raises(RunFailed, match="duplicate"):
        outcome.unwrap()


async def test_a_handle_follows_a_run_through_its_states(runtime, ledger):
    forward, back = Hold(then=ValueError()), Hold()
    task = launch(chain(ledger.step("a", undo=back), ledger.step("b", run=forward)))
    run = runtime.get(RUN_ID)
    await reach(forward, task)
    assert (run.id, await run.status(), await run.value("a")) == (RUN_ID, "running", "a")
    with pytest.raises(ReactorError, match="b"):
        await run.value("b")
    forward.release()
    await reach(back, task)
    assert await run.status() == "rolling_back"
    back.release()
    assert (await run.result()).path == (await task).path == "b"


@pytest.mark.parametrize("method", ["status", "result", "inspect", "undo", "cancel", "recover"])
async def test_an_unknown_run_is_not_found(runtime, method):
    with pytest.raises(RunNotFound, match="nobody"):
        await getattr(runtime.get("nobody"), method)()


async def test_listing_filters_by_status_and_reactor(runtime, ledger):
    failing = chain(ledger.step("a", run=ValueError()), name="failing")
    for run_id, which in [("1", flow), ("2", failing), ("3", flow)]:
        await launch(which, id=run_id)

    async def ids(**filters):
        return sorted([summary.id async for summary in runtime.list(**filters)])

    assert await ids() == ["1", "2", "3"]
    assert await ids(status=Status("failed")) == ["2"]
    assert await ids(reactor="chain") == ["1", "3"]
    assert await ids(reactor="chain", status="failed") == []


async def test_a_step_may_run_another_saga(runtime):
    @step
    async def delegate() -> int:
        return (await flow.run()).unwrap()

    assert (await chain(delegate, name="outer").run()).unwrap() == 42


async def test_use_from_another_event_loop_is_refused(runtime, ledger):
    flow = chain(ledger.step("a"))
    for call in (flow.using(runtime=runtime).run, runtime.get("any").status):
        with pytest.raises(InvalidState, match="another event loop"):
            await asyncio.to_thread(asyncio.run, asyncio.wait_for(call(), 10))
    assert ledger.events == []
