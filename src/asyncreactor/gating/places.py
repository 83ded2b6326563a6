"""All the places that one run has at gates."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from asyncreactor import events
from asyncreactor.engine.tasks import RunTasks
from asyncreactor.errors import ReactorError
from asyncreactor.gating.place import LOCKS, ORDERED, RATE, GateClient, Key, Place
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import INPUTS, MAIN, read_journal
from asyncreactor.journal.paths import within
from asyncreactor.stores import ops

#: The topic of hooks that wait, fired when a reactor that holds a gate may have come to rest.
RESTING = " resting"


class Places:
    def __init__(
        self, client: GateClient, tasks: RunTasks, emit: Callable[..., None] | None
    ) -> None:
        self.client = client
        self._tasks = tasks
        self._emit = emit
        self._state = client.state
        self._clock = client.connection.clock
        self.open_places: dict[Key, Place] = {}

    def open(self, pin: r.Pinned) -> Place:
        key = (pin.gate, pin.holder)
        if key not in self.open_places:
            self.open_places[key] = Place(self.client, self._state.pins.get(key, pin))
        return self.open_places[key]

    def all(self) -> list[Place]:
        """Newest first. For the run's owner, with the places that others have left it."""
        for pin in () if self.client.lease.board else self._state.pins.values():
            self.open(pin)
        return list(reversed(self.open_places.values()))

    def emit(self, event: type[events.GateEvent], **fields: str) -> None:
        if self._emit is not None:
            self._emit(event, **fields)

    def tell(self, event: type[events.GateEvent], place: Place) -> None:
        self.emit(event, path=place.path, kind=place.kind, key=place.pin.label)

    def forget(self, place: Place) -> None:
        place.dropped = True
        self.open_places.pop(place.key, None)
        self.client.connection.heartbeat.kept.pop(place, None)

    def spend(self, place: Place) -> None:
        """The start that a rate limit has charged for is happening."""
        place.charged = False
        (self.drop if place.pinned else self.forget)(place)

    def drop(self, place: Place, mark: int | None = None, poison: bool = False) -> None:
        """Give a place up. The run is not let go before the store has confirmed that."""
        if place.dropped:
            return
        if place.loans:
            place.owed = True
            return
        self.forget(place)
        if place.granted and place.kind != RATE:
            self.tell(events.GateReleased, place)
        if place.pinned:
            self.client.recorder.note(
                r.Unpinning(self._clock.now(), *place.key, mark, poison, place.refund)
            )
            self._leave(place.key, None)
        elif place.asked:
            self._leave(place.key, self.client.connection.send(place.leave_request(mark, poison)))
        if (lender := place.lender) is not None:
            lender.loans -= 1
            self.client.waits.fire(RESTING)
            if lender.owed:
                self.drop(lender)

    def drop_all(self, which: Callable[[Place], bool]) -> None:
        if self.open_places or self._state.pins:
            for place in filter(which, self.all()):
                self.drop(place)

    def stop(self, outer: str) -> None:
        def idle(place: Place) -> bool:
            keeps = place.in_use or place.kind == ORDERED or (place.granted and place.of_scope)
            return within(place.path, outer) and not keeps

        self.drop_all(idle)
        self.client.waits.fire(RESTING)

    def _leave_request(self, record: r.Unpinning) -> ops.Leave:
        """It ends every place taken so far under this key, and no later one."""
        client = self.client
        refund = None if record.refund is None else (client.lease.run_id, record.refund)
        how = (record.mark, record.poison, client.connection.stamp(), False, refund)
        return ops.Leave(record.gate, record.holder, client.epoch, *how)

    def _leave(self, key: Key, leaving: "asyncio.Future[list[str]] | None") -> None:
        client = self.client

        async def confirm() -> None:
            try:
                if leaving is not None:
                    client.wake(await leaving)
                    return
                # Stamped before a fenced write, so it is older than any successor's request.
                op = self._leave_request(self._state.unpinning[key])
                await client.lease.flush()
                client.wake(await client.connection.send(op))
                client.recorder.note(r.Unpinned(self._clock.now(), *key))
            finally:
                client.leaving.pop(key, None)

        client.leaving[key] = self._tasks.start(confirm(), "gate")

    def resume_unpinning(self) -> None:
        """Finish what an earlier owner, or a helper, began."""
        for key in self._state.unpinning.keys() - self.client.leaving.keys():
            self._leave(key, None)

    async def leave_if_unpinned(self, key: Key) -> None:
        """This owner may have joined after its successor left, and would stall the whole line."""
        connection = self.client.connection
        with suppress(ReactorError):
            found = await connection.ask(
                ops.Read(self.client.lease.run_id, [(MAIN, 0), (INPUTS, 0)])
            )
            run = None if found is None else read_journal(found.info.format, *found.logs).run
            if run is None or not (key in run.pins or key in run.unpinning):
                self.client.wake(await connection.send(self._leave_request(r.Unpinning(0, *key))))

    def guards_a_line(self, lock: Place) -> bool:
        """Whether it encloses an ordered place. A run that took it would wait there for ever."""
        inside = (p for p in self.open_places.values() if p.kind == ORDERED and p.path != lock.path)
        return bool(lock.pin.linger) and any(within(place.path, lock.path) for place in inside)

    async def confirm_holds(self, rolls_back: Callable[[str], bool]) -> None:
        """A hold that an earlier owner left may have been lost since, and must not be lent."""
        for place in self.all() if self._state.pins and self.client.lease.board is None else ():
            inherited = place.granted and not (place.trusted or place.in_use or place.dropped)
            if inherited and place.kind in LOCKS and rolls_back(place.path):
                await place.ask()
                if not place.granted:
                    self.drop(place)

    def resting_holder(self, gate: str, rolls_back: Callable[[str], bool]) -> Place | None:
        """A reactor that holds `gate`, and will do nothing until its own rollback."""
        for place in self.all():
            resting = place.granted and place.of_scope and not place.in_use
            if place.pin.gate == gate and resting and rolls_back(place.path):
                return place
        return None

    def is_lent(self, holder: str) -> bool:
        """Whether a hook is at work on a hold that this reactor has lent."""
        for place in self.open_places.values():
            lender = place.lender if place.in_use else None
            while lender is not None and lender.pin.holder != holder:
                lender = lender.lender
            if lender is not None:
                return True
        return False

    def deadlocked(self, newest: Place) -> bool:
        """Whether this run's own holders of the gate all wait, in the end, for `newest`'s node."""
        places = [place for place in self.open_places.values() if place.kind != RATE]
        if not any(p.granted and within(newest.path, p.path) for p in places):
            return False
        waiting = [place for place in places if place.waited and not place.granted]

        def stuck(waiter: Place, chain: Iterable[Place]) -> bool:
            holders = [p for p in places if p.granted and p.pin.gate == waiter.pin.gate]
            chain = {*chain, waiter}
            return len(holders) >= waiter.pin.limit and all(
                any(
                    within(other.path, holder.path)
                    and (other is newest or (other not in chain and stuck(other, chain)))
                    for other in waiting
                )
                for holder in holders
            )

        return stuck(newest, ())
