"""`Runtime`."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import partial
from typing import Any, ParamSpec, Protocol, Self, TypeVar
from uuid import UUID

import anyio

from asyncreactor import inspection
from asyncreactor.basics.tasks import background, resolve
from asyncreactor.connection.connection import Connection
from asyncreactor.definition import checks
from asyncreactor.definition.checks import Duration
from asyncreactor.definition.composable import Composable, registry_of
from asyncreactor.definition.inputs import Inputs, admit
from asyncreactor.definition.kinds.interrupt import correlation_name
from asyncreactor.definition.labels import LabelValue
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.run_options import NO_OPTIONS
from asyncreactor.encryption.cipher import Cipher, Mode
from asyncreactor.encryption.keys import Keys, checked_keys
from asyncreactor.engine.step_context import Instrument
from asyncreactor.errors import DefinitionError, InvalidState, RunNotFound
from asyncreactor.inspection import GateReport, RunSummary
from asyncreactor.outcomes import Outcome
from asyncreactor.owner import roles
from asyncreactor.owner.carried import Carried
from asyncreactor.owner.launcher import Launcher
from asyncreactor.owner.listeners import Listener, checked_listeners
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.services import Services
from asyncreactor.owner.taking import Taking
from asyncreactor.owner.unknown_keys import warn_of_unknown_keys
from asyncreactor.runtime import by_name, databases, gates, watching
from asyncreactor.runtime.calling import Bridge
from asyncreactor.runtime.forks import protect_while_open
from asyncreactor.runtime.run import Run
from asyncreactor.runtime.schedules import Schedules
from asyncreactor.runtime.shared_opening import SharedOpening
from asyncreactor.runtime.signals import Signals
from asyncreactor.runtime.upkeep import keep_tidy
from asyncreactor.schedules import schedule
from asyncreactor.schedules.schedule import Schedule
from asyncreactor.stores import make_store, ops
from asyncreactor.stores.protocol import CredentialProvider, redact
from asyncreactor.values.limits import Limits
from asyncreactor.values.results import with_source

P = ParamSpec("P")
T = TypeVar("T")

_DEFAULT_URL = "sqlite:///.asyncreactor/runs.db"

_open: dict[asyncio.AbstractEventLoop, list["Runtime"]] = {}
protect_while_open(_open)


class _Worker(Protocol):
    def stop(self) -> Awaitable[None]: ...


def current_runtime(reactor: str) -> "Runtime":
    """By event loop, since a web framework's lifespan passes no context to its handlers."""
    runtimes = _open.get(asyncio.get_running_loop(), ())
    if len(runtimes) == 1:
        return runtimes[0]
    if runtimes:
        raise InvalidState(
            f"{reactor}: {len(runtimes)} runtimes are open on this event loop. Choose one, as in "
            f"{reactor}.using(runtime=runtime).run(...)."
        )
    raise InvalidState(
        f"{reactor}: no runtime is open on this event loop. Open one first:\n\n"
        f"    async with Runtime():\n        await {reactor}.run(...)"
    )


class Runtime:
    """The connection to a store, and the owner of the runs that this process executes.

    Open it with `async with`. Closing it aborts the runs that callers still wait for.

    `database` is the application's own, for transactional steps and for `using(session=)`.

    `credential_provider` is a redis-py `CredentialProvider`, for a login that rotates. It is asked
    for each new connection to Redis, in place of a user and password in the URL.

    `keys`, or else ASYNCREACTOR_KEYS, encrypt the stored values: the first writes, and all read.
    With `encrypt=False` new runs stay in the clear, and with "strict" such runs are refused.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        reactors: Iterable[Composable[..., Any]] = (),
        schedules: Iterable[Schedule] = (),
        namespace: str = "asyncreactor",
        lease_ttl: Duration = 30,
        retention: Duration = timedelta(days=7),
        state: Any = None,
        database: "databases.Engine | None" = None,
        lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None,
        listeners: Iterable[Listener | Instrument] = (),
        carry: Iterable[ContextVar[Any]] = (),
        handle_signals: bool = False,
        credential_provider: CredentialProvider | None = None,
        keys: Keys | None = None,
        encrypt: Mode = True,
        max_value_size: int = 64 * 2**20,
        max_depth: int = 32,
        max_id_length: int = 256,
    ) -> None:
        if not re.fullmatch(r"[\w.:-]{1,100}", namespace):
            raise DefinitionError(
                f"namespace= takes letters, digits and _ . : - but is {namespace!r}"
            )
        self._url = url or os.environ.get("ASYNCREACTOR_URL") or _DEFAULT_URL
        self._store = make_store(self._url, namespace, credential_provider)
        self._cipher = Cipher(checked_keys(keys), encrypt, namespace)
        self._ttl = checks.seconds(lease_ttl, "lease_ttl=", zero=False)
        self._retention = checks.seconds(retention, "retention=")
        self._limits = Limits(
            checks.count(max_value_size, "max_value_size="),
            checks.count(max_depth, "max_depth="),
            checks.count(max_id_length, "max_id_length="),
        )
        self._state = state
        self._application = databases.application(database, namespace)
        self._lifespan = lifespan
        self._listeners = checked_listeners(listeners)
        self._carried = Carried(carry)
        self._handle_signals = handle_signals
        self._opened: Services | None = None
        self._workers: set[_Worker] = set()
        self._bridge = Bridge(self)
        #: Set while it is workers that keep it open.
        self._shared: SharedOpening | None = None
        declared = schedule.by_name(schedules)
        self.schedules = Schedules(self, declared)
        self._plans = registry_of([*reactors, *(each._reactor for each in declared.values())])

    @property
    def _services(self) -> Services:
        if self._opened is None:
            raise InvalidState("this runtime is not open. Use `async with runtime:`.")
        return self._opened

    @property
    def _connection(self) -> Connection:
        return self._services.connection

    @property
    def _can_reopen(self) -> bool:
        """Whether closing it now, and opening it later, would lose nothing."""
        in_memory = self._url.lower().startswith(("memory:", "sqlite:///:memory:"))
        return not (in_memory or self._workers or (self._opened and self._opened.owners))

    @property
    def state(self) -> Any:
        """What steps get as `current_step().state`."""
        return self._state if self._opened is None else self._opened.state

    async def __aenter__(self) -> Self:
        if self._opened is not None:
            raise InvalidState("this runtime is open already")
        connection = Connection(self._store, self._ttl, self._cipher)
        services = self._opened = Services(
            connection, self._plans, self._limits, self._retention, self._listeners, Launcher
        )
        services.state, services.carried, services.runtime = self._state, self._carried, self
        self._resources, self._tasks, self._signals = AsyncExitStack(), list[Any](), None
        _open.setdefault(asyncio.get_running_loop(), []).append(self)
        try:
            await connection.open()
            self._tasks = [
                connection.listen(connection.address, services.hint),
                background(keep_tidy(services), "upkeep"),
            ]
            if self._application is not None:
                await self._application.open(services)
                self._tasks.append(background(self._application.keep_swept(), "sweep"))
            if self._lifespan is not None:
                provided = await self._resources.enter_async_context(self._lifespan())
                services.state = self._state if provided is None else provided
            self._signals = Signals(self._signalled) if self._handle_signals else None
        except BaseException:
            await self.__aexit__(None, None, None)
            raise
        return self

    async def __aexit__(self, *error: Any) -> None:
        services, loop = self._opened, asyncio.get_running_loop()
        if services is None or self not in _open.get(loop, ()):
            return
        _open[loop].remove(self)
        if not _open[loop]:
            del _open[loop]
        # Both halves are tasks of their own, so that a second cancellation cannot cut them short.
        stopping = background(
            self._stop(services, InvalidState("the runtime was closed")), "closing"
        )
        try:
            with anyio.CancelScope(shield=True):
                await asyncio.shield(stopping)
            await self._resources.aclose()
        finally:
            with anyio.CancelScope(shield=True):
                await asyncio.shield(background(self._close(services, stopping), "closing"))

    async def _stop(self, services: Services, cause: BaseException) -> None:
        services.closing = services.closing or cause
        for owner in services.all_owners():
            if owner.role.has_caller:
                owner.interrupt(cause)
        await asyncio.gather(*(worker.stop() for worker in list(self._workers)))
        await services.stop_runs(cause)

    async def _signalled(self, cause: BaseException) -> None:
        services = self._services
        services.signalled = asyncio.get_running_loop().create_future()
        await self._stop(services, cause)
        asyncio.get_running_loop().call_later(0.05, resolve, services.signalled)

    async def _close(self, services: Services, stopping: "asyncio.Task[None]") -> None:
        await asyncio.wait([stopping])
        if self._signals is not None:
            self._signals.restore()
            self._tasks += [] if self._signals.task is None else [self._signals.task]
            await services.released_from_signal()
        await services.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await services.connection.close()
        self._opened = None

    def _admit(self, plan: Plan, args: Iterable[Any], kwargs: Mapping[str, Any]) -> Inputs:
        self._plans.add(plan)
        inputs = with_source(
            self._connection, admit, plan.name, plan.function, args, kwargs, self._limits
        )
        if inputs.dropped:
            warn_of_unknown_keys(plan.name, inputs.dropped)
        return inputs

    def _run_id(self, given: str | None) -> str:
        return (
            os.urandom(16).hex() if given is None else checks.run_id(given, self._limits.id_length)
        )

    def call(self, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """From a thread with no event loop, await `fn(...)` on the runtime's, and give its result.

        A runtime that is not open is opened on a loop of its own, until the process ends.
        Interrupting the calling thread cancels the call.
        """
        if not callable(fn):
            raise TypeError(
                "runtime.call() takes the function and then its arguments, as in "
                f"runtime.call(checkout.run, order), not a {type(fn).__name__}"
            )
        return self._bridge.call(partial(fn, *args, **kwargs))

    def get(self, id: str) -> Run[Any]:
        """A handle on the run with this id. Nothing is read until it is used."""
        if not (isinstance(id, str) and id and checks.is_unicode(id)):
            self._run_id(id or "")
        return Run(self, id)

    async def start(
        self,
        name: str,
        inputs: Mapping[str, object] | None = None,
        *,
        id: str | None = None,
        version: int | None = None,
        queue: str = "default",
        delay: Duration | datetime | None = None,
        labels: Mapping[str, LabelValue] | None = None,
        priority: int | None = None,
        fair: str | None = None,
        session: "databases.Session | None" = None,
    ) -> Run[Any]:
        """Store a run for a worker, without its reactor's code. `inputs` are plain data, by name.

        The worker checks them, and fails the run if they are invalid. With no `version`, it uses
        the newest that it has. `fair` is the text that the reactor's `fair=` would give.
        """
        run_id, given = self._run_id(id), {} if inputs is None else inputs
        options = NO_OPTIONS.but(name, delay=delay, labels=labels, priority=priority, queue=queue)
        request = (name, version, run_id, given, options, fair)
        await by_name.start(self._services, *request, session, id is not None)
        return Run(self, run_id)

    async def find(self, correlation_id: str | int | UUID) -> Run[Any]:
        """The run whose interrupt has this correlation id. Raises `RunNotFound`."""
        name = correlation_name(correlation_id)
        run_id = await self._connection.ask(ops.Bind(name))
        if not run_id or await self._connection.ask(ops.Read(run_id, [])) is None:
            raise RunNotFound(f"no run has the correlation id {name!r}")
        return Run(self, run_id)

    async def advance(self, run_id: str) -> Outcome[Any]:
        """Take a run as far as it can go now, as a worker does, and return where it stands.

        It is safe to call at any time. Cancelling it hands the run back, and does not abort it.
        """
        owner = Owner(self._services, self.get(run_id).id, roles.ADVANCER)
        owner.launch(Taking(owner, scheduled=True))
        return await watching.outcome_of(owner)

    async def gates(self) -> tuple[GateReport, ...]:
        """The gates that are held, awaited or marked, up to 1,000 of them."""
        return tuple(await inspection.list_gates(self._connection))

    async def skip_gate(self, id: str) -> None:
        """Pass over a gate's holders, so that the next in line go on."""
        await gates.skip(self._services, id)

    async def reset_gate(self, id: str) -> None:
        """Clear a period's mark, a rate limit's charges or an ordered lock's failure."""
        await gates.reset(self._services, id)

    def list(
        self,
        *,
        status: str | Iterable[str] | None = None,
        reactor: str | Composable[..., Any] | None = None,
        attention: bool | None = None,
        labels: Mapping[str, LabelValue] | None = None,
        waiting: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> AsyncIterator[RunSummary]:
        """Stored runs, newest first. `cursor` goes on after the summary that it came from.

        A run must have all of `labels`, and be paused at an interrupt called `waiting`.
        """
        return inspection.list_runs(
            self._connection,
            status=status,
            reactor=reactor.name if isinstance(reactor, Composable) else reactor,
            attention=attention,
            labels=labels,
            waiting=waiting,
            since=since,
            until=until,
            limit=limit,
            cursor=cursor,
        )

    def __repr__(self) -> str:
        return f"<Runtime {redact(self._url)}>"
