"""What all the runs of one open runtime share."""

import asyncio
import logging
import random
from collections.abc import Callable, Collection, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import Any, NamedTuple, Protocol

from asyncreactor import events
from asyncreactor.basics.clock import milliseconds, moment
from asyncreactor.basics.log import log
from asyncreactor.basics.tasks import background, resolve
from asyncreactor.connection.connection import Connection
from asyncreactor.connection.lease import Lease
from asyncreactor.definition.inputs import Inputs, first_difference
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.registry import Registry
from asyncreactor.definition.run_options import RunOptions
from asyncreactor.engine.ports import Transactions
from asyncreactor.engine.step_context import Instrument
from asyncreactor.errors import (
    IncompatibleRun,
    InvalidState,
    ReactorError,
    RunConflict,
    StoreUnavailable,
)
from asyncreactor.journal import logs
from asyncreactor.journal import records as r
from asyncreactor.journal.state import RunState
from asyncreactor.outcomes import Status
from asyncreactor.owner.carried import Carried
from asyncreactor.owner.listeners import Listener, Listeners
from asyncreactor.owner.paused_runs import PausedRuns
from asyncreactor.owner.roles import Role
from asyncreactor.owner.suspects import Suspects
from asyncreactor.stores import ops
from asyncreactor.stores.lanes import queue_of
from asyncreactor.values.limits import Limits
from asyncreactor.values.results import with_source

_THREADS = 128
_CLOSING_PATIENCE = 4.0
_UNFIT_PAUSE = (0.1, 30.0)
_MOST_UNFIT = 10_000
_UNFINISHED: list[str] = [Status.PENDING, Status.RUNNING, Status.ROLLING_BACK, Status.PAUSED]

Audience = tuple[tuple[Listener, ...], tuple[Instrument, ...]]


def _as_audience(listeners: Iterable[Any]) -> Audience:
    given = tuple(listeners)
    instruments = tuple(each for each in given if isinstance(each, Instrument))
    return tuple(filter(callable, given)), instruments


class RunOwner(Protocol):
    run_id: str
    role: Role
    lease: Lease
    task: "asyncio.Task[None]"

    def hint(self, kind: str, topic: str) -> None: ...
    def interrupt(self, cause: BaseException) -> None: ...
    def all_tasks(self) -> "set[asyncio.Task[Any]]": ...


class Origin(NamedTuple):
    """The run that spawns another, and what it passes on."""

    run_id: str
    path: str
    context: Context
    queue: str
    filed: r.Filed | None


class Launches(Protocol):
    async def start(
        self,
        plan: Plan,
        run_id: str,
        inputs: Inputs,
        options: RunOptions,
        parent: Origin | None = None,
    ) -> bool:
        """Store a run for a worker. `False` means that a run has this id already."""

    async def reserve_as_cancelled(
        self, run_id: str, of: r.Opened, parent: tuple[str, str]
    ) -> None:
        """Make a cancelled run, so that a spawned run with this id can never be made."""

    async def tidy_up(self, run_id: str, expect: ops.Seen | None = None) -> str:
        """Apply a run's mail, if it has no owner and that needs none of the user's code."""


class ApplicationDatabase(Protocol):
    async def start(self, session: object, run_id: str, new: Any, chosen: bool) -> None:
        """Add a `NewRun` to the outbox, in the session's transaction."""

    async def carry(self, queues: Collection[str], stopping: "asyncio.Future[None]") -> None:
        """Carry runs from the outbox to the store, as a worker of these queues."""

    async def forget(self, run_id: str, nonce: str) -> None:
        """Delete the rows of a run that is gone, or leave them to a sweep."""


class Services:
    def __init__(
        self,
        connection: Connection,
        plans: Registry,
        limits: Limits,
        retention: float,
        listeners: Iterable[Any],
        launcher: Callable[["Services"], Launches],
    ) -> None:
        self.launcher = launcher(self)
        self.paused = PausedRuns()
        self.connection = connection
        self.plans = plans
        self.limits = limits
        self.retention = milliseconds(retention)
        self.state: Any = None
        self.runtime: Any = None
        self.application: ApplicationDatabase | None = None
        #: Makes a run's way to the application's database, if the runtime has one.
        self.transactions: Callable[[Any], Transactions] | None = None
        self.carried = Carried()
        self.threads = ThreadPoolExecutor(_THREADS, "asyncreactor-step")
        self.listeners = Listeners()
        self.suspects = Suspects(self._working, connection.ttl / 1000)
        self.owners: dict[str, list[RunOwner]] = {}
        #: Futures that resolve when a run's status changes or its lease is let go.
        self.watchers: dict[str, set[asyncio.Future[None]]] = {}
        #: Why no run may begin any more.
        self.closing: BaseException | None = None
        self.closed = False
        #: Set while a signal is being handled, until the process has had the chance to exit.
        self.signalled: asyncio.Future[None] | None = None
        self._given = tuple(listeners)
        self._audience = _as_audience(self._given)
        self._misses: dict[str, int] = {}
        #: When the runs that this process did not fit are offered again.
        self.declined: set[int] = set()
        self._chores: dict[asyncio.Task[Any], bool] = {}

    def plan(self, opened: r.Opened) -> Plan:
        return self.plans.find(opened.reactor, opened.version, opened.module, opened.outline)

    def lacks_database(self, plan: Plan) -> str | None:
        """Why this process cannot execute a plan that it has, if it cannot."""
        if not plan.has_transactions or self.transactions is not None:
            return None
        path = next(path for path, node in plan.walk() if node.transactional)
        return f"`{path}` is transactional, and needs Runtime(database=...), which this one lacks"

    def outbox(self, reactor: str) -> ApplicationDatabase:
        if self.application is None:
            raise InvalidState(
                f"{reactor}: session= leaves the run in the application's database, for a worker "
                "to carry to the store. Pass Runtime(database=...), here and in the workers."
            )
        return self.application

    def retention_of(self, run: RunState) -> int:
        own = None if run.filed is None else run.filed.retention
        return self.retention if own is None else own

    def _working(self) -> int:
        return sum(owner.role.recovers or owner.role.helps for owner in self.all_owners())

    async def first_record(self, run_id: str) -> r.Opened | None:
        found = await self.connection.ask(ops.Read(run_id, [(logs.MAIN, 0)]))
        return None if found is None else logs.read_opened(found.info.format, found.logs[0])

    async def same_run(self, plan: Plan, run_id: str, inputs: Inputs) -> ops.RunInfo | None:
        """The run with this id, if there is one. Raises `RunConflict` if it is another request."""
        found = await self.connection.ask(ops.Read(run_id, [(logs.MAIN, 0), (logs.INPUTS, 0)]))
        if found is None:
            return None
        other = f"`{found.info.reactor}`"
        if found.info.reactor == plan.name:
            try:
                opened = logs.read_opened(found.info.format, found.logs[0])
                stored = logs.read_inputs(found.logs[1])
            except IncompatibleRun as error:
                raise IncompatibleRun(f"this process cannot use run {run_id!r}: {error}") from None
            if plan.owns(opened.module):
                compared = (plan.function, stored, opened.digests, inputs)
                if (name := with_source(self.connection, first_difference, *compared)) is None:
                    return found.info
                raise RunConflict(
                    f"{plan.name}: the run {run_id!r} was started with another value for "
                    f"`{name}`. Repeat its inputs, or use another id."
                )
            other += f" from {opened.module}"
        raise RunConflict(
            f"{plan.name}: the id {run_id!r} belongs to a run of {other}. Use another id."
        )

    def audience(self, plan: Plan | None) -> Audience:
        if plan is None or not plan.listeners:
            return self._audience
        return _as_audience([*self._given, *(n for n in plan.listeners if n not in self._given)])

    def enrol(self, owner: RunOwner) -> None:
        if self.closed or (self.closing is not None and owner.role.has_caller):
            raise InvalidState("the runtime is closing, and begins no more runs")
        self.owners.setdefault(owner.run_id, []).append(owner)

    def retire(self, owner: RunOwner) -> None:
        owners = self.owners[owner.run_id]
        owners.remove(owner)
        if not owners:
            del self.owners[owner.run_id]

    def all_owners(self) -> list[RunOwner]:
        return [owner for owners in self.owners.values() for owner in owners]

    def hint(self, text: str) -> None:
        kind, _, run_id = text.partition(" ")
        run_id, _, topic = run_id.rpartition("\n") if kind == "wake" else (run_id, "", "")
        if kind in ("", "run"):
            for watched in [run_id] if kind else list(self.watchers):
                for future in self.watchers.get(watched, ()):
                    resolve(future)
        if kind != "run":
            for owner in list(self.owners.get(run_id, ())) if kind else self.all_owners():
                owner.hint(kind, topic)

    def unfit(self, run_id: str, problem: IncompatibleRun, served: bool = False) -> tuple[int, str]:
        """When to offer a run that this process cannot serve to others, and the note to leave.

        `served` says that its last owner did fit it, so the pauses start afresh.
        """
        if len(self._misses) > _MOST_UNFIT:
            self._misses.clear()
        if len(self.declined) > _MOST_UNFIT:
            self.declined.clear()
        if run_id not in self._misses:
            log(logging.WARNING, "run_incompatible", run_id=run_id, reason=str(problem))
        misses = self._misses[run_id] = 1 if served else self._misses.get(run_id, 0) + 1
        pause = min(_UNFIT_PAUSE[0] * 2 ** min(misses - 1, 20), _UNFIT_PAUSE[1])
        self.declined.add(due := self.connection.clock.after(pause * random.uniform(0.5, 1)))
        return due, str(problem)[:2000]

    async def wake_run(self, run_id: str, topic: str) -> None:
        """Tell a run that what it waits for has happened."""
        await self.connection.send(ops.Nudge(run_id, topic, _UNFINISHED))
        await self.announce_due(run_id)

    async def announce_due(self, run_id: str) -> None:
        """Tell listeners of a run that was made due from outside."""
        if not (self._audience[0] or any(plan.listeners for plan in self.plans)):
            return
        if (
            found := await self.connection.ask(ops.Read(run_id, []))
        ) and found.info.due != ops.NEVER:
            info, now = found.info, moment(self.connection.clock.now())
            plans = [plan for plan in self.plans if plan.name == info.reactor]
            event = events.RunQueued(
                run_id=run_id, reactor=info.reactor, time=now, queue=queue_of(info.queue), due=now
            )
            self.listeners.deliver(self.audience(plans[-1] if plans else None)[0], event)

    def nudge(self, run_ids: list[str]) -> None:
        """Wake parked runs that have been granted a gate. The store repeats those that are lost."""

        async def wake(run_id: str) -> None:
            with suppress(ReactorError):
                await self.wake_run(run_id, "")

        for run_id in () if self.closed else run_ids:
            self.chore(wake(run_id), awaited=True)

    def chore(self, work: Coroutine[Any, Any, None], awaited: bool = False) -> None:
        """Do something in the background. Closing waits only for what is `awaited`."""
        task = background(work, "chore")
        self._chores[task] = awaited
        task.add_done_callback(self._chores.pop)

    async def released_from_signal(self) -> None:
        if self.signalled is not None:
            await asyncio.wait([self.signalled])

    async def stop_runs(self, cause: BaseException) -> None:
        """Abort the callers' runs and hand the others back, within a deadline."""
        for owner in self.all_owners():
            owner.interrupt(cause)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_PATIENCE):
                while tasks := self._busy():
                    await asyncio.wait(tasks)

    def _busy(self) -> "list[asyncio.Task[Any]]":
        chores = [task for task, awaited in self._chores.items() if awaited]
        return [*(owner.task for owner in self.all_owners()), *chores]

    async def close(self) -> None:
        self.closed = True
        tasks = set(self._chores)
        for owner in self.all_owners():
            owner.lease.give_up(StoreUnavailable("the runtime closed before it was let go"))
            tasks |= owner.all_tasks()
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=0.5)
        self.hint("")
        self.paused.clear()
        self.threads.shutdown(wait=False, cancel_futures=True)
        await self.listeners.close()
