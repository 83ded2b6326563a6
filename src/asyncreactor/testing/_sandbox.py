"""`Sandbox`."""

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Self, TypeAlias, TypeVar

from asyncreactor import Outcome, Paused, Reactor, Runtime, Schedule, Step
from asyncreactor.basics.clock import milliseconds, moment
from asyncreactor.definition import checks
from asyncreactor.definition.checks import Duration
from asyncreactor.definition.gates import Lock, OrderedLock, Semaphore, key_of
from asyncreactor.engine.step_context import Instrument
from asyncreactor.errors import Busy
from asyncreactor.journal.records import HookKind
from asyncreactor.owner.listeners import Listener, checked_listeners
from asyncreactor.runtime import databases
from asyncreactor.stores import ops
from asyncreactor.testing._calls import Call, Recorder, listing
from asyncreactor.testing._database import NoDatabase
from asyncreactor.testing._stand_ins import ORIGINAL, Code, StandIn, matches
from asyncreactor.testing._time import MovableStore, Pacer
from asyncreactor.values.signatures import signature

T = TypeVar("T")
Target: TypeAlias = str | Step[..., Any] | Reactor[..., Any]


class Sandbox(Runtime):
    """A runtime in memory that records its calls, takes stand-ins and can move its clock.

    No lease lapses and no run expires in it, however much time is skipped.
    """

    def __init__(
        self,
        *,
        reactors: Iterable[Reactor[..., Any]] = (),
        schedules: Iterable[Schedule] = (),
        state: Any = None,
        database: "databases.Engine | None" = None,
        lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None,
        listeners: Iterable[Listener | Instrument] = (),
        carry: Iterable[ContextVar[Any]] = (),
    ) -> None:
        self._recorder = Recorder()
        super().__init__(
            "memory://",
            reactors=reactors,
            schedules=schedules,
            carry=carry,
            keys=(),
            lease_ttl=checks.FOREVER,
            retention=checks.FOREVER,
            state=state,
            lifespan=lifespan,
            listeners=[*checked_listeners(listeners), self._recorder],
        )
        # Its rows are its own, in a database that a real runtime may be using too.
        self._application = databases.application(database, f"sandbox-{os.urandom(8).hex()}", True)
        self._store = store = MovableStore()
        self._pacer = Pacer(self, store, self._recorder)

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self._services.transactions = self._services.transactions or NoDatabase
        return self

    async def __aexit__(self, *error: Any) -> None:
        used = self._opened is not None and self._opened.application is not None
        await super().__aexit__(*error)
        if used and self._application is not None:
            await self._application.forget_all()
        if error[0] is None:
            self._recorder.check_stand_ins(self._plans)

    @property
    def state(self) -> Any:
        """What steps get as `current_step().state`. A test may assign it."""
        return super().state

    @state.setter
    def state(self, state: Any) -> None:
        self._state = state
        if self._opened is not None:
            self._opened.state = state

    def replace(
        self,
        path: Target,
        fn: Callable[..., object],
        *,
        hook: HookKind | None = None,
        times: int | None = None,
    ) -> None:
        """Call `fn` instead of a step, its `hook` or a child, with the arguments that it names.

        `path` is a step's path, in which `[]` stands for any index, or a step or a reactor itself,
        wherever it is used. The newest stand-in that fits is used. If `fn` has a parameter called
        `original`, `await original(**changes)` calls the real step or hook.
        """
        name = _name_of(path)
        if not callable(fn):
            raise TypeError(f"`{name}` needs a function in its place, as in lambda: {fn!r:.60}")
        checks.one_of(hook, (None, "compensate", "undo", "undo_all"), "hook=")
        times = checks.optional_count(times, "times=")
        target: str | Code
        if isinstance(path, Reactor):
            target = path._plan
            wraps = ORIGINAL in signature(fn).parameters and ORIGINAL not in target.function.names
            if hook or times or wraps:
                raise TypeError(
                    f"`{name}` is a reactor, which is replaced as a whole. For hook=, times= or "
                    "`original`, replace one of its steps."
                )
        else:
            target = path if isinstance(path, str) else path._code
        self._recorder.stand_ins.append(StandIn(hook or "step", target, fn, times))

    def fail(
        self,
        path: Target,
        error: BaseException | type[BaseException],
        *,
        hook: HookKind | None = None,
        times: int | None = None,
    ) -> None:
        """Raise `error` instead of running a step, its `hook` or a child, named as in `replace`."""
        if not issubclass(error if isinstance(error, type) else type(error), BaseException):
            raise TypeError(
                f"`{_name_of(path)}` needs an exception to fail with, as in Fail({error!r})"
            )

        def raising() -> None:
            raise error

        self.replace(path, raising, hook=hook, times=times)

    @property
    def calls(self) -> tuple[Call, ...]:
        """Every attempt of a step or hook, in the order in which they began."""
        return tuple(self._recorder.calls)

    @property
    def ran(self) -> builtins.list[str]:
        """The paths of the steps that began, without their retries."""
        return self._recorder.paths("step")

    @property
    def compensated(self) -> builtins.list[str]:
        """The paths whose compensate began."""
        return self._recorder.paths("compensate")

    @property
    def undone(self) -> builtins.list[str]:
        """The paths whose undo or `undo_all` began."""
        return self._recorder.paths("undo", "undo_all")

    def assert_ran(self, path: str, *later: str) -> None:
        """Assert that these steps began in this order, whatever came between them."""
        __tracebackhide__ = True
        self._assert_order((path, *later), self.ran, "did not run")

    def assert_undone(self, path: str, *later: str) -> None:
        """Assert that these steps were undone in this order, whatever came between them."""
        __tracebackhide__ = True
        self._assert_order((path, *later), self.undone, "was not undone")

    def assert_undo_all(self, path: str, *, count: int | None = None) -> None:
        """Assert that the `undo_all` of the map at `path` began, with `count` results if given."""
        __tracebackhide__ = True
        calls = [c for c in self.calls if c.kind == "undo_all" and matches(path, c.path)]
        if not calls:
            raise self._complaint(f"`{path}` had no undo_all")
        counts = [len([*call.arguments.values()][-1]) for call in calls]  # Its subject comes last.
        if count is not None and count not in counts:
            raise self._complaint(f"the undo_all of `{path}` got {counts[-1]} results, not {count}")

    def assert_paused(self, outcome: Outcome[Any], *paths: str) -> None:
        """Assert that a run is paused, and waits for these interrupts among others."""
        __tracebackhide__ = True
        if not isinstance(outcome, Paused):
            raise self._complaint(f"the run is not paused: {outcome!r:.300}")
        for path in paths:
            if not any(matches(path, each) for each in outcome.waiting):
                waiting = ", ".join(outcome.waiting)
                raise self._complaint(f"the run is paused at {waiting}, not at `{path}`")

    def assert_rollback_failed(
        self, outcome: Outcome[Any], path: str, *, reason: str | None = None
    ) -> None:
        """Assert that a run's rollback left the step at `path` in place, for `reason` if given."""
        __tracebackhide__ = True
        failures = getattr(outcome, "rollback_failures", None)
        if failures is None:
            raise self._complaint(f"the run was not rolled back: {outcome!r:.300}")
        if not any(matches(path, each.path) and reason in (None, each.reason) for each in failures):
            wanted = f"`{path}`" if reason is None else f"`{path}` ({reason})"
            found = ", ".join(f"{each.path} ({each.reason})" for each in failures) or "none"
            raise self._complaint(f"{wanted} is not among the rollback failures: {found}")

    def _complaint(self, problem: str) -> AssertionError:
        return AssertionError(f"{problem}. Calls: {listing(self.calls)}")

    def _assert_order(self, wanted: Sequence[str], found: Iterable[str], complaint: str) -> None:
        __tracebackhide__ = True
        rest, after = iter(found), ""
        for path in wanted:
            if not any(matches(path, each) for each in rest):
                raise self._complaint(f"`{path}` {complaint}{after}")
            after = f" after `{path}`"

    def now(self) -> datetime:
        """The real time, plus what has been skipped."""
        return moment(int(self._pacer.store.clock() * 1000))

    async def drain(self) -> None:
        """Do what workers of every queue would do now, until every run has ended or waits."""
        await self._pacer.drain()

    async def skip(self, duration: Duration) -> None:
        """Move the clock, and drain at each timer and tick on the way."""
        await self._pacer.skip(milliseconds(checks.seconds(duration, "the time to skip")))

    async def fast_forward(self, awaitable: Awaitable[T]) -> T:
        """Await this, while draining and skipping to the next timer whenever all runs wait."""
        over = asyncio.Event()
        hurrying = asyncio.create_task(self._pacer.hurry(over), name="asyncreactor fast_forward")
        try:
            result = await awaitable
        except BaseException:
            hurrying.cancel()
            await asyncio.wait([hurrying])
            raise
        over.set()
        await hurrying
        return result

    @asynccontextmanager
    async def hold(self, gate: Lock | Semaphore | OrderedLock) -> AsyncIterator[None]:
        """Hold a lock, or every place of a semaphore, as another process would."""
        if not isinstance(gate, Lock | Semaphore | OrderedLock):
            raise TypeError(f"only a Lock, a Semaphore or an OrderedLock can be held, not {gate!r}")
        if any(gate._needs.values()):
            raise ValueError(f"hold() takes a finished key, as in 'account:7', not {gate.key!r}")
        connection, limit = self._connection, gate.limit if isinstance(gate, Semaphore) else 1
        _, name, label = key_of(gate, {}, [])
        holders = [connection.token() for _ in range(limit)]
        try:
            for holder in holders:
                place = ops.Acquire(name, holder, "", 0, "join", label, limit, ops.NEVER)
                if (await connection.send(place)).state != "granted":
                    raise Busy(f"{label!r} is held already")
            yield
        finally:
            for holder in holders:
                for run_id in await connection.send(ops.Leave(name, holder, 0)):
                    await self._services.wake_run(run_id, "")


def _name_of(target: Target) -> str:
    if isinstance(target, Step | Reactor):
        return target.name
    if not isinstance(target, str):
        raise TypeError(
            f"pass a step, a child reactor or a path such as 'child.charge', not {target!r}"
        )
    return target
