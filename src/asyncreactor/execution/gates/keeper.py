"""All the places that one run has at gates."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from asyncreactor import events
from asyncreactor.errors import LeaseLost, ReactorError
from asyncreactor.execution.gates.ticket import LOCKS, ORDERED, RATE, Ticket
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import INPUTS, MAIN, read_journal, within
from asyncreactor.stores import ops

if TYPE_CHECKING:
    from asyncreactor.execution.execution import Execution

#: The topic of hooks that wait, fired when a reactor that holds a gate may have come to rest.
RESTING = " resting"

Key = tuple[str, str]


class Keeper:
    def __init__(self, x: "Execution") -> None:
        self._x = x
        self.tickets: dict[Key, Ticket] = {}
        self.leaving: dict[Key, asyncio.Task[None]] = {}

    def open(self, pin: r.Pinned) -> Ticket:
        key = (pin.gate, pin.holder)
        if key not in self.tickets:
            self.tickets[key] = Ticket(self._x, self._x.run.pins.get(key, pin))
        return self.tickets[key]

    def _all(self) -> list[Ticket]:
        """With the places that earlier owners left, newest first."""
        for pin in self._x.run.pins.values():
            self.open(pin)
        return list(reversed(self.tickets.values()))

    def tell(self, event: type[events.GateEvent], ticket: Ticket) -> None:
        if self._x.observer is not None:
            self._x.observer.emit(event, path=ticket.path, kind=ticket.kind, key=ticket.pin.label)

    def forget(self, ticket: Ticket) -> None:
        ticket.dropped = True
        self.tickets.pop(ticket.key, None)
        self._x.link.heartbeat.kept.pop(ticket, None)

    def drop(self, ticket: Ticket, mark: int | None = None, poison: bool = False) -> None:
        """Give a place up. The run is not let go before the store has confirmed that."""
        x = self._x
        if ticket.dropped:
            return
        if ticket.loans:
            ticket.owed = True
            return
        self.forget(ticket)
        if ticket.granted and ticket.kind != RATE:
            self.tell(events.GateReleased, ticket)
        if ticket.pinned:
            x.note(r.Unpinning(x.clock.now(), *ticket.key, mark, poison))
            self._unpin(ticket.key)
        elif ticket.asked:
            self._leave(ticket.key, x.link.send(ticket.farewell(mark, poison)))
        if (lender := ticket.lender) is not None:
            lender.loans -= 1
            if lender.owed:
                self.drop(lender)

    def _farewell(self, key: Key, mark: int | None = None, poison: bool = False) -> ops.Leave:
        """It ends every place taken so far under this key, and no later one."""
        return ops.Leave(*key, self._x.epoch, mark, poison, self._x.link.stamp())

    def _leave(self, key: Key, leaving: "asyncio.Future[list[str]] | None") -> None:
        x = self._x

        async def confirm() -> None:
            try:
                if leaving is not None:
                    x.host.nudge(await leaving)
                    return
                record = x.run.unpinning[key]
                # Stamped before a fenced write, so it is older than any successor's request.
                op = self._farewell(key, record.mark, record.poison)
                await x.lease.flush()
                x.host.nudge(await x.link.send(op))
                x.note(r.Unpinned(x.clock.now(), *key))
            finally:
                self.leaving.pop(key, None)

        self.leaving[key] = x.spawn(confirm(), "gate")

    def _unpin(self, key: Key) -> None:
        self._leave(key, None)

    def resume_unpinning(self) -> None:
        """Finish what an earlier owner, or a helper, began."""
        for key in self._x.run.unpinning.keys() - self.leaving.keys():
            self._unpin(key)

    def _drop_all(self, which: Callable[[Ticket], bool]) -> None:
        if self.tickets or self._x.run.pins:
            for ticket in filter(which, self._all()):
                self.drop(ticket)

    def stop(self, outer: str) -> None:
        """Nothing within `outer` goes forward. Reactors keep what they hold for their rollback."""

        def idle(ticket: Ticket) -> bool:
            keeps = ticket.in_use or ticket.kind == ORDERED or (ticket.granted and ticket.of_scope)
            return within(ticket.path, outer) and not keeps

        if self._x.lease.board is None:
            self._drop_all(idle)
        else:
            for ticket in filter(idle, list(self.tickets.values())):
                self.drop(ticket)
        self._x.waits.fire(RESTING)

    def drop_strays(self) -> None:
        """Every node that waits has asked, so the other pins belong to none."""
        self._drop_all(lambda ticket: not ticket.asked and ticket.kind in LOCKS)

    def finish(self, outer: str, failed: bool) -> None:
        if self.tickets or self._x.run.pins:
            for ticket in self._all():
                if within(ticket.path, outer):
                    self.drop(ticket, poison=failed and ticket.pin.strict)

    async def park(self, delay: int | None = None) -> bool:
        """Keep every place for the next owner. Gives whether a node has something new to see.

        With `delay`, the run has yet to be begun, and its ordered places can be passed over.
        """
        x = self._x
        for ticket in self.tickets.values():
            # A place at a rate limit lapses only after its turn, so a cancel must know of it.
            if ticket.kind == RATE and ticket.retry_at > x.clock.now() + x.link.ttl:
                ticket.journal()
        kept = [ticket for ticket in self.tickets.values() if ticket.asked and ticket.kind != RATE]
        if not kept:
            return False
        for ticket in kept:
            ticket.journal()
        await x.lease.flush()

        def ttl(ticket: Ticket) -> int:
            stalls = ticket.kind == ORDERED and (delay is not None or not ticket.granted)
            return ticket.pin.linger + (delay or 0) if stalls else ops.NEVER

        return any(await asyncio.gather(*(ticket.put_by(ttl(ticket)) for ticket in kept)))

    async def abort(self) -> None:
        self._drop_all(lambda ticket: ticket.kind != ORDERED)
        await asyncio.gather(
            *(ticket.put_by(ticket.pin.linger) for ticket in self.tickets.values())
        )

    def abandon(self) -> None:
        """The lease is gone, so pins are the next owner's. The other places need not wait."""
        for ticket in list(self.tickets.values()):
            self.forget(ticket)
            if ticket.asked and not ticket.pinned and self._x.lease.lost is not None:
                self._x.link.send(ticket.farewell())
            elif ticket.kind == ORDERED and isinstance(self._x.lease.lost, LeaseLost):
                self._x.host.chore(self._leave_if_unpinned(ticket.key))

    async def _leave_if_unpinned(self, key: Key) -> None:
        """This owner may have joined after its successor left, and would stall the whole line."""
        x = self._x
        with suppress(ReactorError):
            found = await x.link.ask(ops.Read(x.run_id, [(MAIN, 0), (INPUTS, 0)]))
            run = None if found is None else read_journal(found.info.format, *found.logs).run
            if run is None or not (key in run.pins or key in run.unpinning):
                x.host.nudge(await x.link.send(self._farewell(key)))

    async def confirm_holds(self, doomed: Callable[[str], bool]) -> None:
        """A hold that an earlier owner left may have been lost since, and must not be lent."""
        for ticket in self._all() if self._x.run.pins and self._x.lease.board is None else ():
            inherited = ticket.granted and not (ticket.trusted or ticket.in_use or ticket.dropped)
            if inherited and ticket.kind in LOCKS and doomed(ticket.path):
                await ticket.ask()
                if not ticket.granted:
                    self.drop(ticket)

    def resting_holder(self, gate: str, doomed: Callable[[str], bool]) -> Ticket | None:
        """A reactor that holds `gate`, and will do nothing until its own rollback."""
        for ticket in self._all():
            resting = ticket.granted and ticket.of_scope and not ticket.in_use
            if ticket.pin.gate == gate and resting and doomed(ticket.path):
                return ticket
        return None

    def deadlocked(self, newest: Ticket) -> bool:
        """Whether this run's own holders of the gate all wait, in the end, for `newest`'s node."""
        tickets = [ticket for ticket in self.tickets.values() if ticket.kind != RATE]
        if not any(t.granted and within(newest.path, t.path) for t in tickets):
            return False
        waiting = [ticket for ticket in tickets if ticket.waited and not ticket.granted]

        def stuck(waiter: Ticket, chain: Iterable[Ticket]) -> bool:
            holders = [t for t in tickets if t.granted and t.pin.gate == waiter.pin.gate]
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
