"""`Worker`."""

import asyncio
import logging
import math
import os
import socket
from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack, suppress
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any, Self

import anyio

from asyncreactor.basics.clock import Timer
from asyncreactor.basics.log import log
from asyncreactor.basics.tasks import background, resolve
from asyncreactor.connection.connection import Connection
from asyncreactor.definition import checks
from asyncreactor.definition.checks import Duration
from asyncreactor.errors import DefinitionError, InvalidState
from asyncreactor.inspection import WORKERS
from asyncreactor.owner import roles
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.services import Services
from asyncreactor.owner.taking import Taking, join_board
from asyncreactor.runtime.agenda import Agenda
from asyncreactor.runtime.runtime import Runtime
from asyncreactor.runtime.shared_opening import SharedOpening
from asyncreactor.schedules.scheduler import Scheduler
from asyncreactor.stores import ops
from asyncreactor.stores.protocol import WORK

#: How long the runs whose steps were cancelled get to be handed back.
_HAND_BACK_PATIENCE = 4.0


class Worker:
    """Serves the runs of `queues` that are due, up to `concurrency` at a time, and recovers them.

    When it stops, steps in flight get `grace` to finish. Then they are cancelled, and their runs
    are handed back for another worker.
    """

    def __init__(
        self,
        runtime: Runtime,
        *,
        concurrency: int = 100,
        queues: Iterable[str] = ("default",),
        grace: Duration = 30,
    ) -> None:
        if not isinstance(runtime, Runtime):
            raise DefinitionError(
                f"Worker takes a Runtime, not a {type(runtime).__name__}, as in "
                "Worker(Runtime(url, reactors=[...]))"
            )
        self._runtime = runtime
        self._concurrency = checks.count(concurrency, "concurrency=")
        names = [queues] if isinstance(queues, str) else queues
        self._queues = list(dict.fromkeys(checks.label(queue, "a queue's name") for queue in names))
        if not self._queues:
            raise DefinitionError("a Worker needs at least one queue")
        self._grace = checks.seconds(grace, "grace=")
        self._shift: _Shift | None = None
        #: A `stop()` can come before the first shift, as while the runtime is being opened.
        self._begun = self._called_off = False

    async def __aenter__(self) -> Self:
        if self._shift is not None:
            raise InvalidState("this worker is running already")
        runtime = self._runtime
        while (shared := runtime._shared) and not (shared.users or shared.task.done()):
            await asyncio.wait([shared.task])  # The last worker is closing it.
        if shared is None or shared.task.done():
            shared = runtime._shared = None if runtime._opened else SharedOpening(runtime)
        self._exits = AsyncExitStack()
        if shared is not None:
            await self._exits.enter_async_context(shared.use())
        scheduler = Scheduler(runtime._services, runtime.schedules._declared)
        self._shift = _Shift(runtime._services, self._concurrency, self._queues, scheduler)
        if self._called_off:
            self._shift.stop(0)
        self._begun, self._called_off = True, False
        self._runtime._workers.add(self)
        return self

    async def __aexit__(self, *error: Any) -> None:
        try:
            with anyio.CancelScope(shield=True):
                await self.stop()
        except asyncio.CancelledError:
            if self._shift is not None:
                self._shift.stop(0)  # Cancelled again, so the grace is over.
            raise
        finally:
            if self._shift is not None:
                self._shift.ended.add_done_callback(lambda _: self._runtime._workers.discard(self))
            self._shift = None
            await self._exits.aclose()

    async def run(self) -> None:
        """Work until `stop()` or cancellation. It opens the runtime, if that is not open."""
        async with self:
            assert self._shift is not None
            await asyncio.wait([self._shift.ended])

    def stop(self) -> Awaitable[None]:
        """Take no more runs. Await the result to wait until all have been handed back."""
        if self._shift is None:
            self._called_off = not self._begun
            stopped = asyncio.get_running_loop().create_future()
            stopped.set_result(None)
            return stopped
        self._shift.stop(self._grace)
        return asyncio.shield(self._shift.ended)

    async def _drain(self) -> None:
        """Work until nothing is due or in flight."""
        if self._shift is not None:
            return await self._shift.idle()
        async with self:
            assert self._shift is not None
            self._shift.scheduler.stop()  # Whoever drains fires the schedules,
            resolve(self._shift.chores_end)  # and carries the outbox.
            return await self._drain()


class _Presence:
    """A place at the gate that lists the live workers."""

    def __init__(self, connection: Connection, queues: list[str]) -> None:
        self._connection = connection
        name = f"{connection.token()}/{connection.ttl}"
        self.holder = f"{name} {socket.gethostname()} {os.getpid()} {','.join(queues)}"
        self.trusted = monotonic() + connection.patience

    def renewal(self) -> ops.Acquire:
        return ops.Acquire(
            WORKERS, self.holder, "", 0, "join", WORKERS, 2**31, self._connection.ttl
        )

    def renewed(self, reply: Any) -> None:
        pass

    def unconfirmed(self, error: Exception) -> None:
        self.trusted = monotonic() + self._connection.patience
        log(logging.WARNING, "store_unavailable", error=str(error))


class _Shift:
    """A worker from its start to its stop. Callbacks drive it, so it has no loop to cancel."""

    def __init__(
        self, services: Services, concurrency: int, queues: list[str], scheduler: Scheduler
    ) -> None:
        connection = services.connection
        self._services = services
        self._concurrency = concurrency
        self._context = copy_context()
        self._loop = asyncio.get_running_loop()
        self._agenda = Agenda(connection, queues, services.declined, self._changed)
        self._owners: set[Owner] = set()
        self._aside: set[Owner] = set()
        self._spare: set[Owner] = set()
        self._looking = self._stopping = False
        self._timer: Timer | None = None
        self._idle: list[asyncio.Future[None]] = []
        self._taken = 0
        self._presence = _Presence(connection, queues)
        connection.heartbeat.kept[self._presence] = None
        connection.send(self._presence.renewal())
        services.suspects.on_change.append(self._changed)
        self.scheduler = scheduler
        self._chores = [background(scheduler.serve(), "schedules")]
        self.chores_end: asyncio.Future[None] = self._loop.create_future()
        if services.application is not None:
            carrying = services.application.carry(queues, self.chores_end)
            self._chores.append(background(carrying, "outbox"))
        self._hints = connection.listen(WORK, self._hint)
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._changed()

    def _hint(self, text: str) -> None:
        self._agenda.hint(text)
        self.scheduler.hint(text)

    def _changed(self) -> None:
        if not self._looking:
            self._looking = True
            self._loop.call_soon(self._look)

    def _stood_aside(self, owner: Owner) -> None:
        (self._aside.add if owner.aside else self._aside.discard)(owner)
        (self._spare.add if owner.spare else self._spare.discard)(owner)
        self._changed()

    @property
    def _free(self) -> int:
        if self._services.suspects.wants_solitude:
            return 0
        idle = len(self._aside) + self._services.suspects.waiting
        return self._concurrency - len(self._owners) + idle - self._agenda.promised

    def _look(self) -> None:
        self._looking = False
        agenda = self._agenda
        if self._timer is not None:
            self._timer.cancel()
        if not (self._stopping or self._services.closed):
            agenda.claim(self._free, self._found)
            if self._free > 0 and (due := agenda.next_due) != math.inf:
                self._timer = self._services.connection.clock.call_at(int(due), self._changed)
        if self._spare and (self._idle or self._free + agenda.promised <= 0):
            self._spare.pop().give_up_slot()
        while self._idle and not (self._owners or agenda.asking):
            resolve(self._idle.pop())

    async def _quiet(self) -> None:
        self._idle.append(quiet := self._loop.create_future())
        self._changed()
        await quiet

    async def idle(self) -> None:
        before = None
        while before != self._taken:
            before = self._taken
            self._agenda.hint("")
            await self._quiet()

    def _found(self, claimed: ops.Claimed) -> None:
        services = self._services
        for run_id in () if services.closed else claimed.runs:
            owner = Owner(services, run_id, roles.WORKER)
            if self._stopping:
                owner.interrupt(InvalidState("its worker stopped"))
            self._launch(owner, Taking(owner, scheduled=True))
        for run_id, board in () if self._stopping or services.closed else claimed.boards:
            at_it = any(d.lease.board in (None, board) for d in services.owners.get(run_id, ()))
            if len(self._owners) < self._concurrency and not at_it:
                owner = Owner(services, run_id, roles.HELPER, board)
                self._launch(owner, partial(join_board, owner))

    def _launch(self, owner: Owner, begin: Any) -> None:
        owner.on_aside = self._stood_aside
        owner.may_stay = not self._idle  # Whoever waits for quiet wants every run parked.
        owner.launch(begin, self._context)
        self._owners.add(owner)
        owner.task.add_done_callback(lambda _: self._retire(owner))

    def _retire(self, owner: Owner) -> None:
        self._taken += owner.loaded
        self._owners.discard(owner)
        self._changed()

    def stop(self, grace: float) -> None:
        if not self._stopping:
            self._stopping = True
            self.scheduler.stop()
            resolve(self.chores_end)
            for owner in self._owners:
                owner.wind_down()
            self._task = background(self._finish(grace), "worker")
        elif not grace:
            self._cut_short()

    def _cut_short(self) -> None:
        for owner in self._owners:
            owner.interrupt(InvalidState("its worker stopped"))

    async def _finish(self, grace: float) -> None:
        connection = self._services.connection
        self._hints.cancel()
        cutting = self._loop.call_later(grace, self._cut_short)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(grace + _HAND_BACK_PATIENCE):
                    await self._quiet()
            connection.heartbeat.kept.pop(self._presence, None)
            leaving = connection.send(ops.Leave(WORKERS, self._presence.holder, 0))
            await asyncio.wait([self._hints, leaving, *self._chores], timeout=1)
        finally:
            for chore in self._chores:
                chore.cancel()
            cutting.cancel()
            self._services.suspects.on_change.remove(self._changed)
            resolve(self.ended)
