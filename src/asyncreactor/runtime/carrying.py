"""Carries runs from the application's outbox to the store, each exactly once.

A run is made only while its row is held, by the store's clock, and cannot expire until the row says
that it was made. So a carrier that dies or freezes never makes a run that has come and gone.
"""

import asyncio
import logging
import random
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile

from asyncreactor.basics.log import log
from asyncreactor.database.database import Database
from asyncreactor.database.outbox import Entry, Outbox
from asyncreactor.database.trouble import Trouble
from asyncreactor.definition.plan import Plan
from asyncreactor.errors import (
    IncompatibleRun,
    InvalidInput,
    ReactorError,
    RunConflict,
    StoreUnavailable,
)
from asyncreactor.outcomes import Status
from asyncreactor.owner.launcher import store_for_worker
from asyncreactor.owner.new_run import NewRun
from asyncreactor.owner.services import Services
from asyncreactor.runtime import outbox
from asyncreactor.stores import ops

_BATCH = 100
#: In seconds: how often a worker looks, and how often a reader does while a row is held.
_POLL, _GLANCE = 0.25, 0.01
#: In milliseconds: the longest hold, the pause for a row that this process cannot read, and that
#: for one behind an older row, in which other rows get their turn.
_LONGEST_HOLD, _UNREADABLE_PAUSE, _BEHIND_PAUSE = 10_000, 2000, 500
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
                while (entry := await self._outbox.find(run_id)) is not None:
                    outbox.read_request(self._services, entry)
                    # A row that it held and could not carry would be kept from those who can.
                    leading = await self._outbox.leading_to(entry, _BATCH)
                    until = (now := self._clock.now()) + self._hold
                    able = list(takewhile(self._can_carry, leading))
                    if not await self._carry(
                        await self._outbox.take_these(now, until, able), until
                    ):
                        await asyncio.sleep(_GLANCE)
        except Trouble as error:
            raise StoreUnavailable(
                f"the store has no run {run_id!r}, and the outbox in the application's database "
                f"did not say whether it has: {error}",
                run_id,
            ) from None
        except TimeoutError:
            raise StoreUnavailable(
                f"the store has no run {run_id!r}, and none came from the outbox in time. The "
                "application's database is not answering, or the start waits there for a worker.",
                run_id,
            ) from None

    def _can_carry(self, entry: Entry) -> bool:
        try:
            self._plan(entry, outbox.read_request(self._services, entry))
        except IncompatibleRun:
            return False
        return True

    async def _carry(self, entries: list[Entry], until: int) -> int:
        """Gives how many it has finished with."""
        waiting = [entry for entry in entries if entry.request is not None]
        made = {entry: True for entry in entries if entry.request is None}
        made |= await self._make_in_turn(waiting, until)
        await self._outbox.clear([entry for entry in waiting if made.get(entry)])
        send = self._services.connection.send
        await asyncio.gather(*(send(ops.Unkeep(entry.run_id)) for entry in made if made[entry]))
        await self._outbox.remove(list(made))
        return len(made)

    async def _make_in_turn(self, entries: list[Entry], until: int) -> dict[Entry, bool]:
        """Side by side, but none before an older one that shares an ordered lock with it."""
        made: dict[Entry, bool] = {}
        behind: list[Entry] = []
        #: For each lock, the position of the oldest entry that will not be carried now.
        stays: dict[str, int] = {}

        def stay(locks: str, position: int) -> None:
            for lock in locks.split():
                stays[lock] = min(position, stays.get(lock, position))

        for other in await self._outbox.others_before(entries):
            stay(*other)
        while entries and self._clock.now() < until:  # After that the store would refuse them.
            first, later, busy = list[Entry](), list[Entry](), set[str]()
            for entry in entries:
                locks = entry.locks.split()
                if any(stays[lock] < entry.position for lock in stays.keys() & locks):
                    behind.append(entry)
                    stay(entry.locks, entry.position)
                else:
                    (first if busy.isdisjoint(locks) else later).append(entry)
                    busy.update(locks)
            for one in await asyncio.gather(*(self._make(entry, until) for entry in first)):
                made |= one
            for entry in first:
                if entry not in made:
                    stay(entry.locks, entry.position)
            entries = later
        await self._outbox.put_off(behind, until, self._clock.now() + _BEHIND_PAUSE)
        return made

    async def _make(self, entry: Entry, until: int) -> dict[Entry, bool]:
        """Says whether the run in the store is the entry's own, or nothing if none is there."""
        services, run_id = self._services, entry.run_id
        try:
            request = outbox.read_request(services, entry)
            if (plan := self._plan(entry, request)) is not None:
                request.opened.outline = plan.outline
            new = NewRun(
                request.opened, request.inputs, request.queue, plan, request.filed,
                kept=True, deadline=until, format=request.format,
            )  # fmt: skip
            while not await store_for_worker(services, run_id, new):
                if (first := await outbox.stored_request(services, run_id)) is not None:
                    if first.opened.nonce == entry.nonce:
                        return {} if await self._may_lack_its_place(entry) else {entry: True}
                    outbox.require_same(services, plan, run_id, first, request)
                    return {entry: False}
        except RunConflict as conflict:
            log(logging.ERROR, "outbox_conflict", run_id=run_id, error=str(conflict))
            return {entry: False}
        except (IncompatibleRun, InvalidInput) as error:
            self._warn(run_id, error)
            await self._outbox.put_off([entry], until, self._clock.now() + _UNREADABLE_PAUSE)
            return {}
        except ReactorError as error:  # The row is taken again once its hold is over.
            log(logging.INFO, "outbox_deferred", run_id=run_id, error=str(error))
            return {}
        return {entry: True}

    async def _may_lack_its_place(self, entry: Entry) -> bool:
        """Its carrier may have died before it reached the lock. A worker then makes up for that."""
        if not entry.locks:
            return False
        found = await self._services.connection.ask(ops.Read(entry.run_id, []))
        if found is None or found.info.status != Status.PENDING:
            return False
        return bool(found.info.owner or found.info.stale)

    def _plan(self, entry: Entry, request: outbox.Request) -> Plan | None:
        """With it, the run takes its place in line and its correlation ids as it is made.

        Raises `IncompatibleRun` if that is lacking, and the run would lose its turn.
        """
        if entry.locks:
            return self._services.plan(request.opened)
        with suppress(IncompatibleRun):
            if (plan := self._services.plan(request.opened)).outline == request.opened.outline:
                return plan
        return None

    def _warn(self, run_id: str, error: ReactorError) -> None:
        if len(self._warned) > _MOST_WARNED:
            self._warned.clear()
        if run_id not in self._warned:
            self._warned.add(run_id)
            log(logging.WARNING, "run_incompatible", run_id=run_id, reason=str(error))
