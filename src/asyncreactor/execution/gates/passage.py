"""One node's way through its gates."""

from asyncreactor.definition.gates import period_end
from asyncreactor.errors import Busy, InvalidState
from asyncreactor.execution.activity import HELD, STOPPED, Verdict
from asyncreactor.execution.execution import Role
from asyncreactor.execution.gates.claims import ORDER, SOON, Claim, Claims, in_milliseconds
from asyncreactor.execution.gates.keeper import RESTING
from asyncreactor.execution.gates.retaking import take_back
from asyncreactor.execution.gates.ticket import LOCKS, ORDERED, PERIOD, RATE, Ticket
from asyncreactor.execution.patience import keep_waiting
from asyncreactor.link.clock import milliseconds
from asyncreactor.stores import ops


class Passage(Claims):
    _peeked = False

    async def line_up(self) -> None:
        """Take the places that go by the order in which runs were started."""
        for claim in self.claims:
            if claim.kind == ORDERED:
                await self.open(claim, *self.place(claim)).ask()

    async def enter(self) -> Verdict | None:
        """`None` if the node may go on. It must then `leave` or `rest`."""
        activity, x = self.activity, self.x
        if x.lease.opening is not None:
            await x.lease.flush()  # A run that has this id already is joined before any gate.
        verdict: Verdict | None = STOPPED
        try:
            for claim in sorted(self.claims, key=self._rank):
                if (verdict := await self._pass(claim)) is not None:
                    break
            if activity.domain.stopped and verdict in (None, HELD):
                verdict = STOPPED
        finally:
            if verdict is not None:
                self.rest()
        if verdict is not HELD:
            x.waits.clear(activity)
        if verdict is None:
            for claim in self.claims:
                claim.charged = False
            for ticket in self.tickets():
                ticket.of_scope = self.is_scope
        elif verdict is STOPPED and x.leaving is None:
            x.gates.stop(activity.path)
        return verdict

    def _rank(self, claim: Claim) -> int:
        """A period at which it has a place already comes before the locks."""
        if claim.kind == PERIOD:
            key = (self.place(claim)[0], self.holder)
            if key in self.x.gates.tickets or key in self.x.run.pins:
                return 0
        return ORDER.index(claim.kind)

    async def _pass(self, claim: Claim) -> Verdict | None:
        activity, x = self.activity, self.x
        if claim.kind != ORDERED and not self._peeked:
            self._peeked = True
            for period in self.claims:
                if period.kind == PERIOD and period is not claim and await self._marked(period):
                    return self._shut_out(period)
        if activity.domain.stopped:
            return STOPPED
        if claim.kind == RATE and (claim.charged or (self.is_scope and activity.state.started)):
            return None
        ticket = self.open(claim, *self.place(claim))
        if ticket.granted and ticket.asked:
            return None
        x.waits.on(activity, self.holder)
        answer = await self.ask(ticket)
        if activity.domain.stopped:
            return STOPPED
        if claim.kind == PERIOD and answer.marked:
            return self._shut_out(claim)
        if claim.kind == ORDERED and answer.state == "gone":
            if not (x.run.pivoted and x.run.era):
                return self._give_up(claim, InvalidState, "was passed over at")
            x.gates.drop(ticket)  # It cannot roll back, and an operator has told it to go on.
            return await self._pass(claim)
        if answer.poisoned and claim.kind == ORDERED and not activity.state.started:
            return activity.halt(ORDERED)
        claim.charged = ticket.granted
        if claim.kind == PERIOD and not ticket.granted:
            # Its holder keeps it through a pause or a back-off, and then needs the locks again.
            for lock in self.tickets():
                if lock.kind in LOCKS:
                    x.gates.drop(lock)
        return None if ticket.granted else self._wait(claim, ticket, answer)

    async def _marked(self, claim: Claim) -> bool:
        x = self.x
        look = ops.Acquire(self.place(claim)[0], " ", x.run_id, 0, "keep", claim.label, 1, 0)
        return (await x.link.send(look)).marked

    def _shut_out(self, claim: Claim) -> Verdict:
        activity = self.activity
        if activity.state.started:
            return self._give_up(claim, InvalidState, "was cut off, and another run then took")
        if activity.parent is None:
            return activity.halt(PERIOD)
        verdict = activity.complete(skipped=True)
        for ticket in self.tickets():
            self.x.gates.drop(ticket)
        return verdict

    def _wait(self, claim: Claim, ticket: Ticket, answer: ops.Admission) -> Verdict:
        activity, x = self.activity, self.x
        if answer.kin and x.gates.deadlocked(ticket):
            return self._give_up(claim, Busy, "would wait for ever, in a cycle within its run, for")
        again = self.is_scope and activity.state.started > 0
        if again:
            x.supervisor.detach()
        wait = activity.node.wait if activity.node.wait is not None else claim.gate.wait
        wait = None if wait is None else in_milliseconds(wait) / 1000
        earliest = answer.retry_at if claim.kind == RATE else 0
        what = f"the {claim.kind} {claim.label!r}"
        if keep_waiting(activity, wait, what, kin=answer.kin, endless=again, earliest=earliest):
            if answer.retry_at or answer.state == "gone":
                x.waits.until(activity, answer.retry_at or x.clock.now() + SOON)
            return HELD
        busy = self.error(claim, Busy, "could not get")
        # A holder's lease says little about when it will be done.
        busy.retry_after = max(earliest - x.clock.now(), 1) / 1000 if earliest else SOON / 1000
        if activity.parent is None and x.role is Role.CALLER:
            x.refusal = busy
            x.drain("busy")
            return STOPPED
        return activity.refuse(busy)

    def _give_up(self, claim: Claim, kind: type[Exception], what: str) -> Verdict:
        return self.activity.refuse(self.error(claim, kind, what))

    async def secure(self) -> None:
        """Before a success is recorded: no crash may free a period that is not marked yet."""
        periods = [ticket for ticket in self.tickets() if ticket.kind == PERIOD]
        for ticket in periods:
            ticket.journal()
        if periods:
            await self.x.lease.flush()
        for ticket in periods:
            if await ticket.put_by(ops.NEVER):
                ticket.renewed(ops.Admission("gone", 0, False, False, False, []))
                self.x.check()

    def rest(self) -> None:
        """The node stops working, and keeps what it has."""
        for ticket in self.tickets():
            ticket.in_use = False
        if self.is_scope:
            self.x.waits.fire(RESTING)

    def leave(self) -> None:
        """An attempt or a hook has ended, or a reactor has finished or paused."""
        state, gates = self.activity.state, self.x.gates
        self.rest()
        for claim in reversed(self.claims):
            ticket = claim.ticket
            if ticket is None or ticket.dropped:
                continue
            if claim.kind == PERIOD and state.done:
                ends = period_end(claim.gate, state.started / 1000, state.ended / 1000)
                gates.drop(ticket, mark=milliseconds(ends))
            elif claim.kind == PERIOD and not state.failed:
                continue
            elif claim.kind != ORDERED or state.done:
                gates.drop(ticket)

    async def enter_back(self) -> None:
        """Take the gates that a rollback needs, waiting in place. Raises `Busy`."""
        try:
            for claim in self.claims:
                counts = claim.kind == RATE and claim.gate.rollback and not self.is_scope
                if claim.kind in LOCKS or counts:
                    await take_back(self, claim)
        except BaseException:
            self.leave()
            raise
