"""Calls the user's code: in its own context, and where an abort can find it."""

import asyncio
import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from asyncreactor.definition.functions import Function
from asyncreactor.errors import StoreUnavailable
from asyncreactor.execution.activity import Activity
from asyncreactor.execution.context import CURRENT, StepContext
from asyncreactor.execution.execution import INTERRUPTIONS, Cut, Execution
from asyncreactor.link.log import bind


def invoke(
    activity: Activity[Any],
    kind: str,
    attempt: int,
    arguments: dict[str, Any],
    call: Callable[[dict[str, Any]], Coroutine[Any, Any, Any]],
) -> Awaitable[Any]:
    x = activity.x
    step = StepContext(
        x.run_id, activity.path, attempt, activity.index, x.host.state, x.run.opened.nonce, kind
    )
    if x.instruments:
        call = partial(_instrumented, activity, step, call)
    return _drive(x, x.context.copy(), step, call, arguments)


def caller(x: Execution, function: Function) -> Callable[[dict[str, Any]], Any]:
    return function.call if function.is_async else partial(_in_thread, x, function)


async def _instrumented(
    activity: Activity[Any],
    step: StepContext,
    call: Callable[[dict[str, Any]], Coroutine[Any, Any, Any]],
    arguments: dict[str, Any],
) -> Any:
    def mask(error: BaseException) -> BaseException:
        return activity.describe(error).rebuild()

    proceed: Callable[[], Awaitable[Any]] = partial(call, arguments)
    for instrument in reversed(activity.x.instruments):
        proceed = partial(instrument._around, step, arguments, proceed, mask)
    return await proceed()


def _begin(step: StepContext, call: Callable[[Any], Any], arguments: dict[str, Any]) -> Any:
    CURRENT.set(step)
    bind(path=step.path)
    return call(arguments)


@types.coroutine
def _drive(
    x: Execution,
    context: Context,
    step: StepContext,
    call: Callable[[Any], Any],
    arguments: dict[str, Any],
) -> Generator[Any, Any, Any]:
    """Await a body in `context`. A task of its own would do that too, at three times the cost."""
    body = context.run(_begin, step, call, arguments)
    task = None
    try:
        waiting = context.run(body.send, None)
        task = asyncio.current_task()
        assert task is not None
        x.bodies.add(task)
        if x.cut:
            task.cancel()
        while True:
            try:
                yield waiting
            except BaseException as error:
                x.cut |= isinstance(error, GeneratorExit)  # The loop was abandoned.
                waiting = context.run(body.throw, error)
            else:
                waiting = context.run(body.send, None)
    except StopIteration as stop:
        return stop.value
    finally:
        if task is not None:
            x.bodies.discard(task)


async def _in_thread(x: Execution, function: Function, arguments: dict[str, Any]) -> Any:
    def work() -> tuple[Any, BaseException | None]:
        try:
            return (None, Cut()) if x.cut else (function.call(arguments), None)
        except BaseException as error:
            return None, error

    running = asyncio.get_running_loop().run_in_executor(x.host.threads, copy_context().run, work)
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as cancellation:
            # A thread cannot be cancelled, so the run is kept until it ends.
            if x.host.closed:
                raise
            x.trouble(cancellation)
    result, error = running.result()
    if error is not None:
        raise error
    if not inspect.isawaitable(result):
        return result
    # A lambda or a plain wrapper has only handed over the work, which is still to be done.
    if x.cut:
        if inspect.iscoroutine(result):
            result.close()
        raise Cut
    return await result


def pass_on_trouble(x: Execution, error: BaseException) -> None:
    """Raise what came out of a body, if it is not that body's failure."""
    if x.cut:
        raise Cut  # Whatever it raises now may be its answer to being cancelled.
    leaf = error.subgroup(INTERRUPTIONS) if isinstance(error, BaseExceptionGroup) else error
    while isinstance(leaf, BaseExceptionGroup):
        leaf = leaf.exceptions[0]
    if isinstance(leaf, INTERRUPTIONS):
        x.supervisor.abort(leaf)
        raise Cut
    if isinstance(error, StoreUnavailable) and error.run_id is None and not x.link.reachable:
        raise error  # It was reading a page of this run.
