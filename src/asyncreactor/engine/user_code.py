"""Calls steps and hooks: each in a context of its own, and where an abort can find it."""

import asyncio
import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol

from asyncreactor.basics.log import PATH
from asyncreactor.definition.functions import Function
from asyncreactor.engine.phase import Cut, RunPhase
from asyncreactor.engine.step_context import CURRENT, Instrument, StepContext
from asyncreactor.engine.tasks import RunTasks
from asyncreactor.values.failures import ErrorInfo

INTERRUPTIONS = (asyncio.CancelledError, KeyboardInterrupt, SystemExit, MemoryError)

Call = Callable[[dict[str, Any]], Coroutine[Any, Any, Any]]
Describe = Callable[[BaseException], ErrorInfo]


class Resources(Protocol):
    """What the runs of one runtime share."""

    @property
    def threads(self) -> Executor: ...

    state: Any
    runtime: Any
    closed: bool


class UserCode:
    def __init__(
        self,
        resources: Resources,
        phase: RunPhase,
        tasks: RunTasks,
        instruments: tuple[Instrument, ...],
    ) -> None:
        self._resources = resources
        self._phase = phase
        self._tasks = tasks
        self.instruments = instruments
        self._bodies: dict[asyncio.Task[Any], None] = {}
        self._at_database: dict[asyncio.Task[Any], None] = {}
        #: The paths of steps and hooks between their recorded start and their end.
        self.in_flight: dict[str, None] = {}
        #: Results that could not be stored, by path, for their undos.
        self.unstored: dict[str, Any] = {}
        #: For each cancellable step in flight, what cancels it if it is going to be rolled back.
        self.cancellable: dict[str, Callable[[], None]] = {}

    def cut_short(self) -> None:
        for look in self.cancellable.values():
            look()

    def caller(self, function: Function) -> Call:
        return function.call if function.is_async else partial(self._in_thread, function)

    def cancel(self, reason: str) -> None:
        already = self._phase.cancelled
        self._phase.cancel(reason)
        for task in () if already else self._bodies | self._at_database:
            task.cancel()

    @contextmanager
    def open_to_aborts(self) -> Iterator[None]:
        """The wait for a transaction, before and after its body, is cancelled as a body is."""
        task = asyncio.current_task()
        assert task is not None
        if self._phase.cancelled:
            raise Cut
        self._at_database[task] = None
        try:
            yield
        except asyncio.CancelledError as error:
            self.raise_if_interrupted(error)
        finally:
            del self._at_database[task]

    def raise_if_interrupted(self, error: BaseException) -> None:
        """Raise `Cut` if what came out of a body is not that body's failure."""
        if self._phase.cancelled:
            raise Cut  # Whatever it raises now may be its answer to being cancelled.
        leaf = error.subgroup(INTERRUPTIONS) if isinstance(error, BaseExceptionGroup) else error
        while isinstance(leaf, BaseExceptionGroup):
            leaf = leaf.exceptions[0]
        if isinstance(leaf, INTERRUPTIONS):
            self._tasks.trouble(leaf)
            raise Cut

    async def _instrumented(
        self, step: StepContext, call: Call, describe: Describe, arguments: dict[str, Any]
    ) -> Any:
        def mask(error: BaseException) -> BaseException:
            return describe(error).rebuild()

        proceed: Callable[[], Awaitable[Any]] = partial(call, arguments)
        for instrument in reversed(self.instruments):
            proceed = partial(instrument._around, step, arguments, proceed, mask)
        return await proceed()

    @types.coroutine
    def invoke(
        self, step: StepContext, call: Call, arguments: dict[str, Any], describe: Describe
    ) -> Generator[Any, Any, Any]:
        """Await a body in a copy of the run's context. A task would cost three times as much."""
        step.state, step._runtime = self._resources.state, self._resources.runtime
        if self.instruments:
            call = partial(self._instrumented, step, call, describe)
        context = self._tasks.context.copy()
        body = context.run(_begin, step, call, arguments)
        task = None
        try:
            waiting = context.run(body.send, None)
            task = asyncio.current_task()
            assert task is not None
            self._bodies[task] = None
            if self._phase.cancelled:
                task.cancel()
            while True:
                try:
                    yield waiting
                except BaseException as error:
                    if isinstance(error, GeneratorExit):
                        self._phase.abandon()
                    waiting = context.run(body.throw, error)
                else:
                    waiting = context.run(body.send, None)
        except StopIteration as stop:
            return stop.value
        finally:
            if task is not None:
                self._bodies.pop(task, None)

    async def _in_thread(self, function: Function, arguments: dict[str, Any]) -> Any:
        def work() -> tuple[Any, BaseException | None]:
            try:
                return (None, Cut()) if self._phase.cancelled else (function.call(arguments), None)
            except BaseException as error:
                return None, error

        loop = asyncio.get_running_loop()
        running = loop.run_in_executor(self._resources.threads, copy_context().run, work)
        while not running.done():
            try:
                await asyncio.wait([running])
            except asyncio.CancelledError as cancellation:
                # A thread cannot be cancelled, so the run is kept until it ends.
                if self._resources.closed:
                    raise
                self._tasks.trouble(cancellation)
        result, error = running.result()
        if error is not None:
            raise error
        if not inspect.isawaitable(result):
            return result
        # A lambda or a plain wrapper has only handed over the work, which is still to be done.
        if self._phase.cancelled:
            if inspect.iscoroutine(result):
                result.close()
            raise Cut
        return await result


def _begin(step: StepContext, call: Call, arguments: dict[str, Any]) -> Any:
    CURRENT.set(step)
    PATH.set(step.path)
    return call(arguments)
