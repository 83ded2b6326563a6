"""Building, launching and cancelling a saga. Child processes use it, so it imports no pytest."""

import asyncio

from asyncreactor import reactor

RUN_ID = "run-1"


def chain(*nodes, name="saga", **options):
    """A reactor that runs these one after another. A plain function is given `after=`."""

    @reactor(name=name, **options)
    def saga():
        after = []
        for node in nodes:
            after = [node.options(after=after)() if hasattr(node, "options") else node(after=after)]
        return after[0]

    return saga


def launch(saga, *arguments, id=RUN_ID, runtime=None):
    """Call `run` in a task of its own."""
    return asyncio.create_task(saga.using(id=id, runtime=runtime).run(*arguments))


async def cancel(task, timeout=None):
    """Cancel a task, and check that it ends by cancellation."""
    task.cancel()
    await asyncio.wait([task], timeout=timeout)
    assert task.cancelled(), task


async def still_waiting(task, seconds=0.2):
    """Whether the task is still blocked after a fair chance to finish."""
    await asyncio.wait([task], timeout=seconds)
    return not task.done()


def warnings_about(logs, id=RUN_ID):
    return [e for e in logs if e["log_level"] in {"warning", "error"} and e.get("run_id") == id]
