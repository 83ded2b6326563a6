"""Release 0.1.0 and this one share a store."""

import pytest

from asyncreactor import Runtime, Worker
from tests.compatibility.mixed_worker import edited, plain
from tests.compatibility.paused_reader import asks
from tests.compatibility.releases import FIRST, source_of
from tests.support.waiting import eventually


@pytest.mark.parametrize("writer", ["old", "new"])
async def test_each_reads_the_values_of_the_other(processes, tmp_path, sqlite_url, writer):
    old = source_of(FIRST, tmp_path / "old")
    for verb in ("write", "read"):
        is_old = (writer == "old") == (verb == "write")
        command = ("-m", "tests.compatibility.exchange", verb, sqlite_url, "shared")
        child = await processes.python(*command, env=old if is_old else None)
        assert await child.wait(timeout=60) == 0
        assert (str(tmp_path) in child.output) == is_old


async def test_an_old_worker_runs_old_style_runs_and_leaves_the_others_waiting(
    processes, tmp_path, redis_url, namespace
):
    async with Runtime(redis_url, namespace=namespace) as runtime:
        new_style, old_style = await edited.start(""), await plain.start("")
        old = source_of(FIRST, tmp_path / "old")
        await processes.python(
            "-m", "tests.compatibility.mixed_worker", redis_url, namespace, env=old
        )
        assert (await old_style.result(timeout=60)).value == "o"

        async def was_passed_over():
            return "format 2" in (await new_style.inspect()).summary.note

        await eventually(was_passed_over)
        assert [entry.event for entry in (await new_style.inspect()).timeline] == ["created"]
        async with Worker(runtime):
            assert (await new_style.result(timeout=60)).value == "nnn"
            both = [await plain.start("") for _ in range(20)]
            assert {(await run.result(timeout=60)).value for run in both} <= {"o", "n"}


@pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)
async def test_it_reads_and_resumes_a_pause_that_has_details(
    processes, tmp_path, runtime, url, namespace
):
    outcome = await asks.run("order-1")
    assert list(outcome.deadlines) == list(outcome.correlation_ids) == ["pay"]
    program = (
        "import asyncio, sys; from tests.compatibility.paused_reader import main; "
        "asyncio.run(main(*sys.argv[1:]))"
    )
    old = source_of(FIRST, tmp_path / "old")
    child = await processes.python("-c", program, url, namespace, "order-1", env=old)
    assert await child.wait(timeout=60) == 0, child.output
    assert (await runtime.get(outcome.run_id).result()).unwrap() == 5
