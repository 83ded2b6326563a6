"""Carries runs from the application's outbox to the store, each exactly once.

A run is made only while its row is held, by the store's clock, and cannot expire until the row says
that it was made. So a carrier that dies or freezes never makes a run that has come and gone.
"""

import asyncio
import logging
import random
from collections.abc import Collection
from contextlib import suppress

from asyncreactor.basics.log import log
from asyncreactor.database.database import Database
from asyncreactor.database.outbox import Entry, Outbox
from asyncreactor.database.trouble import Trouble
from asyncreactor.definition.plan import Plan
from asyncreactor.errors import IncompatibleRun, ReactorError, RunConflict, StoreUnavailable
from asyncreactor.owner.launcher import store_for_worker
from asyncreactor.owner.new_run import NewRun
from asyncreactor.owner.services import Services
from asyncreactor.runtime import outbox
from asyncreactor.stores import ops

_BATCH = 100
#: In seconds: how often a worker looks, and how often a reader does while a row is held.
_POLL, _GLANCE = 0.25, 0.01
#: In milliseconds: the longest hold, and the pause for a row that this process cannot read.
_LONGEST_HOLD, _UNREADABLE_PAUSE = 10_000, 2000
_MOST_WARNED = 10_000


class Carrier:
    def __init__(self, services: Services, database: Database) -> None:
        self._services = services
        self._outbox = Outbox(database)
        self._hold = min(services.connection.ttl, _LONGEST_HOLD)
        self._clock = services.connection.clock
        self._warned: set[str] = set()
        #: For each worker of this process, what makes it look at once.
        self.listening: set[asyncio.Event] = set()

    def hint(self) -> None:
        for changed in self.listening:
            changed.set()

    async def serve(self, queues: Collection[str], stopping: "asyncio.Future[None]") -> None:
        changed, failing = asyncio.Event(), False
        stopping.add_done_callback(lambda _: changed.set())
        self.listening.add(changed)
        try:
            while not stopping.done():
                changed.clear()
                try:
                    more, failing = await self.carry_due(queues), False
                except (Trouble, ReactorError) as error:
                    if not failing:
                        log(logging.WARNING, "outbox_unavailable", error=str(error))
                    more, failing = False, True
                with suppress(TimeoutError):
                    async with asyncio.timeout(0 if more else _POLL * random.uniform(0.5, 1)):
                        await changed.wait()
        finally:
            self.listening.discard(changed)

    async def carry_due(self, queues: Collection[str]) -> bool:
        """Whether there may be more."""
        now = self._clock.now()
        entries = await self._outbox.take(now, now + self._hold, queues, _BATCH)
        return bool(await self._carry(entries, now + self._hold)) and len(entries) == _BATCH

    async def fetch(self, run_id: str) -> None:
        """See that a run is in the store if its transaction has committed, for one who asks."""
        try:
            async with asyncio.timeout(2 * self._hold / 1000 + self._services.connection.patience):
                while True:
                    until = (now := self._clock.now()) + self._hold
                    if (entries := await self._outbox.take_run(now, until, run_id)) is None:
                        return
                    for entry in entries:
                        outbox.read_request(self._services, entry)
                    if not await self._carry(entries, until):
                        await asyncio.sleep(_GLANCE)
        except (Trouble, TimeoutError) as error:
            raise StoreUnavailable(
                f"the store has no run {run_id!r}, and the outbox in the application's database "
                f"did not say whether it has: {error}",
                run_id,
            ) from None

    async def _carry(self, entries: list[Entry], until: int) -> int:
        """Gives how many it has finished with."""
        waiting = [entry for entry in entries if entry.request is not None]
        lines = dict.fromkeys(entry.line for entry in waiting if entry.line is not None)
        work = [
            self._in_line(line, [e for e in waiting if e.line == line], until) for line in lines
        ]
        work += [self._make(entry, until) for entry in waiting if entry.line is None]
        made: dict[Entry, bool] = {entry: True for entry in entries if entry.request is None}
        for some in await asyncio.gather(*work):
            made |= some
        await self._outbox.clear([entry for entry in waiting if made.get(entry)])
        send = self._services.connection.send
        await asyncio.gather(*(send(ops.Unkeep(entry.run_id)) for entry in made if made[entry]))
        await self._outbox.remove(list(made))
        return len(made)

    async def _in_line(self, line: str, entries: list[Entry], until: int) -> dict[Entry, bool]:
        """One by one, and none before an older one that another worker holds."""
        made: dict[Entry, bool] = {}
        oldest = await self._outbox.waiting_in(line, len(entries))
        for entry, position in zip(entries, oldest, strict=False):
            if entry.position != position:
                await self._outbox.put_off(entries[len(made) :], 0)
                break
            if not (one := await self._make(entry, until)):
                break
            made |= one
        return made

    async def _make(self, entry: Entry, until: int) -> dict[Entry, bool]:
        """Says whether the run in the store is the entry's own, or nothing if none is there."""
        services, run_id = self._services, entry.run_id
        try:
            request = outbox.read_request(services, entry)
            plan = self._plan(request)
            new = NewRun(
                request.opened, request.inputs, request.queue, plan, request.filed,
                kept=True, deadline=until, format=request.format,
            )  # fmt: skip
            while not await store_for_worker(services, run_id, new):
                if (first := await outbox.stored_request(services, run_id)) is not None:
                    if first.opened.nonce == entry.nonce:
                        break
                    outbox.require_same(services, plan, run_id, first, request)
                    return {entry: False}
        except RunConflict as conflict:
            log(logging.ERROR, "outbox_conflict", run_id=run_id, error=str(conflict))
            return {entry: False}
        except IncompatibleRun as error:
            self._warn(run_id, error)
            await self._outbox.put_off([entry], self._clock.now() + _UNREADABLE_PAUSE)
            return {}
        except ReactorError as error:  # The row is taken again once its hold is over.
            log(logging.INFO, "outbox_deferred", run_id=run_id, error=str(error))
            return {}
        return {entry: True}

    def _plan(self, request: outbox.Request) -> Plan | None:
        """With it, the run takes its place in line and its correlation ids as it is made."""
        with suppress(IncompatibleRun):
            if (plan := self._services.plan(request.opened)).outline == request.opened.outline:
                return plan
        return None

    def _warn(self, run_id: str, error: IncompatibleRun) -> None:
        if len(self._warned) > _MOST_WARNED:
            self._warned.clear()
        if run_id not in self._warned:
            self._warned.add(run_id)
            log(logging.WARNING, "run_incompatible", run_id=run_id, reason=str(error))
