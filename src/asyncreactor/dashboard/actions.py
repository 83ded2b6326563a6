"""Carries out an operator's actions, in tasks that outlive the request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from asyncreactor import InvalidState, Run
from asyncreactor.basics.log import log
from asyncreactor.dashboard.access import Action

ON_RUNS: tuple[Action, ...] = (
    *("undo", "recover", "cancel", "dismiss", "resume", "again"),
    *("repair", "retry", "delete", "send"),
)
IN_BULK: tuple[Action, ...] = ("recover", "repair", "undo", "cancel", "retry", "dismiss", "delete")

#: Seconds for which a request waits for its action, which then goes on without it.
PATIENCE = 2.0
_AT_ONCE = 10
_MOST_FAILURES_KEPT = 1000


@dataclass(frozen=True, kw_only=True, slots=True)
class Order:
    """What an operator asked for. `once` is the same in each repeat of one `send`."""

    action: Action
    revision: str | None = None
    once: str | None = None
    reason: str | None = None
    force: bool = False
    #: An interrupt's path, or for `send` its name.
    target: str = ""
    payload: object = None


@dataclass(frozen=True, slots=True)
class LateFailure:
    """Of an action that had outlived its request."""

    action: Action
    at: datetime
    problem: str


class Actions:
    def __init__(self) -> None:
        # The loop keeps no task alive. These end, at the latest, when their runtime closes.
        self._tasks: dict[asyncio.Task[Any], str] = {}
        self._unattended: set[asyncio.Task[Any]] = set()
        #: By run id, until the next action on that run.
        self.late_failures: dict[str, LateFailure] = {}

    def under_way(self, run_id: str) -> bool:
        return run_id in self._tasks.values()

    async def take(self, orders: list[tuple[Run[Any], Order]]) -> list["asyncio.Task[Any]"]:
        """Start them, and wait a little. Cancelling this does not cancel them."""
        room = asyncio.Semaphore(_AT_ONCE)
        tasks = [self._start(run, order, room) for run, order in orders]
        # Nothing but the reply tells the operator the new run's id.
        patient = any(order.action == "again" for _, order in orders)
        try:
            await asyncio.wait(tasks, timeout=None if patient else PATIENCE)
        finally:
            self._unattended.update(task for task in tasks if not task.done())
        return tasks

    def _start(self, run: Run[Any], order: Order, room: asyncio.Semaphore) -> "asyncio.Task[Any]":
        log(logging.INFO, "dashboard_action", run_id=run.id, action=order.action)
        name = f"asyncreactor.dashboard.{order.action}"
        task = asyncio.create_task(_contain(_call(run, order), room), name=name)
        self._tasks[task] = run.id
        self.late_failures.pop(run.id, None)
        task.add_done_callback(partial(self._forget, order.action))
        return task

    def _forget(self, action: Action, task: "asyncio.Task[Any]") -> None:
        run_id = self._tasks.pop(task)
        if not task.cancelled() and (error := task.exception()):
            problem = f"{type(error).__name__}: {error}"
            fields = {"run_id": run_id, "action": action, "problem": problem}
            log(logging.WARNING, "dashboard_action_failed", **fields)
            if task in self._unattended:
                self.late_failures[run_id] = LateFailure(action, datetime.now(UTC), str(error))
                if len(self.late_failures) > _MOST_FAILURES_KEPT:
                    del self.late_failures[next(iter(self.late_failures))]
        self._unattended.discard(task)


def _call(run: Run[Any], order: Order) -> Callable[[], Awaitable[object]]:
    calls: dict[Action, Callable[..., Awaitable[object]]] = {
        "undo": partial(run.undo, reason=order.reason),
        "recover": run.recover,
        "cancel": partial(run.cancel, reason=order.reason),
        "dismiss": run.dismiss,
        "resume": partial(run.resume, order.target, order.payload),
        "again": run._again,
        "repair": run.repair,
        "retry": partial(run.retry, force=order.force),
        "delete": run.delete,
        "send": partial(run.send, order.target, order.payload, order.once),
    }
    return partial(calls[order.action], revision=order.revision)


async def _contain(call: Callable[[], Awaitable[object]], room: asyncio.Semaphore) -> object:
    """An interruption that a step or hook raises aborts its run, and must not end the server."""
    try:
        async with room:
            return await call()
    except (SystemExit, MemoryError, asyncio.CancelledError) as error:
        raise InvalidState(f"the action was interrupted by {type(error).__name__}") from None
