"""An in-memory store whose clock can be moved, and what moves it."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from asyncreactor import Runtime, Worker
from asyncreactor.basics.clock import milliseconds
from asyncreactor.definition.checks import FOREVER
from asyncreactor.owner.services import Services
from asyncreactor.schedules.scheduler import Scheduler
from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Lane
from asyncreactor.stores.sqlite.store import SqliteStore
from asyncreactor.testing._calls import Recorder

#: More turns of the event loop than a run takes between one store operation or step and the next.
_QUIET_TURNS = 100
#: Timers round up, by at most this many milliseconds.
_ROUNDING = 2


class MovableStore(SqliteStore):
    def __init__(self) -> None:
        super().__init__("memory://", "sandbox")
        self.skipped = 0
        self.in_flight = 0
        self.clock = lambda: time.time() + self.skipped / 1000

    async def execute(
        self, ops: Sequence[ops.Op[Any]], lane: Lane, timeout: float
    ) -> tuple[int | None, list[Any]]:
        self.in_flight += 1
        try:
            return await super().execute(ops, lane, timeout)
        finally:
            self.in_flight -= 1


class Pacer:
    """Works off what is due, and moves the clock only while nothing else can move."""

    def __init__(self, runtime: Runtime, store: MovableStore, recorder: Recorder) -> None:
        self._runtime = runtime
        self.store = store
        self._recorder = recorder
        self._scheduling: tuple[Services, Scheduler] | None = None
        #: Leases and retention end past this, and are not worth skipping to.
        self._horizon = milliseconds(time.time() + FOREVER / 2)

    def _current_scheduler(self) -> Scheduler:
        services = self._runtime._services
        if self._scheduling is None or self._scheduling[0] is not services:
            self._scheduling = services, Scheduler(services, self._runtime.schedules._declared)
        return self._scheduling[1]

    async def drain(self) -> int | None:
        """Returns the milliseconds until something is next due."""
        connection = self._runtime._connection
        scheduler = self._current_scheduler()
        while True:
            await self._settle()
            if (application := self._runtime._application) is not None:
                await application.carry_all()
            scheduler.sweep()
            await scheduler.fire_due()
            queues = (await connection.ask(ops.Census(0))).queues
            if due := [name for name, count, _ in queues if count]:
                await Worker(self._runtime, queues=due, grace=0)._drain()
            elif await self._settle():
                times = [
                    *(at for _, _, at in queues),
                    *(timer.at for timer in connection.clock.timers),
                    scheduler.next_due or self._horizon,
                ]
                soonest = min(times, default=self._horizon)
                if (gap := soonest - connection.clock.now()) > 0:
                    return gap if soonest < self._horizon else None

    async def _settle(self) -> bool:
        """Wait until every run has ended or waits. Returns whether that was so already."""
        await self._runtime._services.listeners.catch_up()
        turns, already, application = 0, True, self._runtime._application
        while turns < _QUIET_TURNS:
            at_database = application is not None and application.database.in_flight
            if self.store.in_flight or self._recorder.in_flight or at_database:
                turns, already = 0, False
                await asyncio.sleep(0.001)
            else:
                turns += 1
                await asyncio.sleep(0)
        return already

    def _move(self, gap: int) -> None:
        self.store.skipped += gap
        # The runtime would learn this from the next reply, but late by that reply's journey.
        self._runtime._connection.clock.observe(int(self.store.clock() * 1000), time.monotonic())

    async def skip(self, left: int) -> None:
        while (gap := await self.drain()) is not None and gap <= left + _ROUNDING and left >= 0:
            self._move(gap)
            left -= max(gap - _ROUNDING, 1)
        self._move(max(left, 0))
        await self.drain()

    async def hurry(self, until: asyncio.Event) -> None:
        while True:
            gap = await self.drain()
            if until.is_set():
                return
            if gap is None:
                await asyncio.sleep(0.001)
            else:
                self._move(gap)
