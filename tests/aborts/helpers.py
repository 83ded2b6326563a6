"""Shapes and moves that the abort tests repeat."""

import asyncio

import pytest

from asyncreactor import reactor


def chain(*steps, name="saga", **options):
    """A reactor that runs these steps one after another."""

    @reactor(name=name, **options)
    def saga():
        ref = steps[0]()
        for following in steps[1:]:
            ref = following(ref)
        return ref

    return saga


def launch(saga, *arguments, id="run-1", runtime=None):
    """Call `run` in a task of its own."""
    return asyncio.create_task(saga.using(id=id, runtime=runtime).run(*arguments))


async def cancel(task):
    """Cancel a task, and check that it ends by cancellation within the promised five seconds."""
    task.cancel()
    await asyncio.wait([task], timeout=5)
    assert task.done()
    with pytest.raises(asyncio.CancelledError):
        task.result()


async def abort_at(hold, saga, *arguments, id="run-1", runtime=None, arrivals=1):
    """Start a run, and cancel its caller once `hold` is reached."""
    task = launch(saga, *arguments, id=id, runtime=runtime)
    await hold.reached(arrivals)
    await cancel(task)


async def still_waiting(task, seconds=0.2):
    """Whether the task is still blocked after a fair chance to finish."""
    await asyncio.wait([task], timeout=seconds)
    return not task.done()


def warnings_about(logs, run_id):
    return [e for e in logs if e["log_level"] in {"warning", "error"} and e.get("run_id") == run_id]
