"""One node's way through its gates."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from asyncreactor.basics.clock import milliseconds
from asyncreactor.basics.log import log
from asyncreactor.definition.gates import Gate, period_end
from asyncreactor.engine.ports import HELD, STOPPED, GatedNode, Verdict
from asyncreactor.errors import Busy, InvalidState
from asyncreactor.gating.audit import Audit
from asyncreactor.gating.claims import ORDER, SOON, Claim, Claims, in_milliseconds
from asyncreactor.gating.place import LOCKS, ORDERED, PERIOD, RATE, Place
from asyncreactor.gating.places import RESTING, Places
from asyncreactor.gating.retaking import take_back
from asyncreactor.gating.waiting import Waiting
from asyncreactor.stores import ops

#: A wait is looked into after one lease, or this long, and again each time it has doubled.
_FIRST_AUDIT = 30_000


class NodeGates(Claims):
    def __init__(
        self,
        places: Places,
        waiting: Waiting,
        at: GatedNode,
        gates: Sequence[Gate],
        defaults: Mapping[str, Any],
    ) -> None:
        super().__init__(places, at, gates, defaults)
        self._waiting = waiting
        self._waits = self.client.waits
        self._clock = self.client.connection.clock
        self._peeked = False

    @property
    def lasting(self) -> bool:
        return any(claim.kind in (ORDERED, PERIOD) for claim in self.claims)

    async def line_up(self) -> None:
        for claim in self.claims:
            if claim.kind == ORDERED:
                await self.open(claim, *self.gate_of(claim)).ask()

    async def enter(self) -> Verdict | None:
        at, lease = self.at, self.client.lease
        if lease.opening is not None:
            await lease.flush()  # A run that has this id already is joined before any gate.
        verdict: Verdict | None = STOPPED
        try:
            for claim in sorted(self.claims, key=self._rank):
                if (verdict := await self._pass(claim)) is not None:
                    break
            if at.boundary.stopped and verdict in (None, HELD):
                verdict = STOPPED
        finally:
            if verdict is not None:
                self.rest()
        if verdict is not HELD:
            self._waits.clear(at)
        if verdict is None:
            self.spend_charges()
            for place in self.own_places():
                place.of_scope = self.is_scope
        elif verdict is STOPPED and self._waiting.phase.reason is None:
            self.places.stop(at.path)
        return verdict

    def _rank(self, claim: Claim) -> int:
        """A period at which it has a place already comes before the locks."""
        if claim.kind == PERIOD:
            key = (self.gate_of(claim)[0], self.holder)
            if key in self.places.open_places or key in self.client.state.pins:
                return 0
        return ORDER.index(claim.kind)

    async def _pass(self, claim: Claim) -> Verdict | None:
        at, run = self.at, self.client.state
        if claim.kind != ORDERED and not self._peeked:
            self._peeked = True
            for period in self.claims:
                if period.kind == PERIOD and period is not claim and await self._marked(period):
                    return self._shut_out(period)
        if at.boundary.stopped:
            return STOPPED
        if claim.kind == RATE and self.is_scope and at.state.started:
            return None
        place = self.open(claim, *self.gate_of(claim))
        # A charge from before a wait is asked for again, which moves it to the real start.
        if place.granted and place.asked and claim.kind != RATE:
            return None
        for outer in self.outer() if claim.kind == ORDERED else ():
            for lock in outer.own_places():
                if lock.kind in (*LOCKS, PERIOD) and lock.granted and lock.asked:
                    await lock.outlast_crash(place.pin.linger)
        self._waits.on(at, self.holder)
        answer = await self.ask(place)
        if not (place.granted or at.boundary.stopped) and await self._healed(claim, place, answer):
            answer = await self.ask(place)
        if at.boundary.stopped:
            return STOPPED
        if claim.kind == PERIOD and answer.marked:
            return self._shut_out(claim)
        if claim.kind == ORDERED and answer.state == "gone":
            if not run.era:
                self.tell_refused(claim, "passed_over")
                return self._give_up(claim, InvalidState, "was passed over at")
            self.places.drop(place)  # It cannot roll back, and an operator has told it to go on.
            return await self._pass(claim)
        if answer.poisoned and claim.kind == ORDERED and not at.state.started:
            self.tell_refused(claim, "failure_ahead")
            return at.halt(ORDERED)
        if place.granted:
            return None
        if answer.kin and self._waiting.phase.settling and claim.kind in (*LOCKS, PERIOD):
            # After a halt, a reactor that has the gate will never finish and give it up.
            self._waits.on(at, RESTING)
            if (holder := self.places.resting_holder(place.pin.gate, lambda _: True)) is not None:
                self.places.drop(holder)
        if claim.kind == PERIOD:
            # Its holder keeps it through a pause or a back-off, and then needs the locks again.
            for lock in self.own_places():
                if lock.kind in LOCKS:
                    self.places.drop(lock)
        return self._wait(claim, place, answer)

    async def _marked(self, claim: Claim) -> bool:
        gate, run_id = self.gate_of(claim)[0], self.client.lease.run_id
        look = ops.Acquire(gate, " ", run_id, 0, "keep", claim.label, 1, 0)
        return (await self.client.connection.send(look)).marked

    async def _healed(self, claim: Claim, place: Place, answer: ops.Admission) -> bool:
        """Look into a wait that is long, or about to fail. Says whether the line has moved."""
        if claim.kind == RATE or answer.kin or answer.state != "waiting":
            return False
        client, waiting, gate, now = self.client, self._waiting, place.pin.gate, self._clock.now()
        period = min(client.connection.ttl, _FIRST_AUDIT)
        waited, limit = now - (self.at.state.waited or now), self._limit(claim)
        due = waited >= period or (limit is not None and waited >= limit and not answer.retry_at)
        if not due or now < waiting.audited.get(gate, 0) + period:
            self._waits.until(self.at, now + (period - waited if waited < period else waited))
            return False
        waiting.audited[gate] = now
        finding = await Audit(
            client.connection, client.wake, client.state.opened.nonce, self.at.path
        ).of(gate)
        if not finding.held_by_no_run:
            self._waits.until(self.at, now + max(period, waited))
        place.deadlocked = finding.deadlocked
        if finding.deadlocked:
            names = {"run_id": client.lease.run_id, "path": self.at.path, "gate": claim.label}
            log(logging.WARNING, "gate_deadlock", **names)
        return finding.healed

    def _limit(self, claim: Claim) -> int | None:
        wait = self.at.node.wait if self.at.node.wait is not None else claim.gate.wait
        return None if wait is None else in_milliseconds(wait)

    def _shut_out(self, claim: Claim) -> Verdict:
        self.tell_refused(claim, "marked")
        if self.at.state.started:
            return self._give_up(
                claim, InvalidState, "was cut off, and another step or run then took"
            )
        if self.at.parent is None:
            return self.at.halt(PERIOD)
        verdict = self.at.skip()
        for place in self.own_places():
            self.places.drop(place)
        return verdict

    def _wait(self, claim: Claim, place: Place, answer: ops.Admission) -> Verdict:
        at, owner, now = self.at, self._waiting.owner, self._clock.now()
        if answer.kin and self.places.deadlocked(place):
            self.tell_refused(claim, "deadlock")
            return self._give_up(claim, Busy, "would wait for ever, in a cycle within its run, for")
        again = self.is_scope and at.state.started > 0
        if again:
            owner.waits_again(place.title)
        wait = None if (limit := self._limit(claim)) is None else limit / 1000
        earliest = answer.retry_at if claim.kind == RATE else 0
        what = f"the {claim.kind} {claim.label!r}"
        if at.keep_waiting(wait, what, own=answer.kin, endless=again, earliest=earliest):
            if answer.retry_at or answer.state == "gone":
                self._waits.until(at, answer.retry_at or now + SOON)
            return HELD
        self.tell_refused(claim, "busy")
        busy = self.error(claim, Busy, "could not get")
        # A holder's lease says little about when it will be done.
        busy.retry_after = max(earliest - now, 1) / 1000 if earliest else SOON / 1000
        return STOPPED if at.parent is None and owner.turn_away(busy) else at.refuse(busy)

    def _give_up(self, claim: Claim, kind: type[Exception], what: str) -> Verdict:
        return self.at.refuse(self.error(claim, kind, what))

    async def secure(self, in_doubt: bool = False) -> None:
        """No crash may free a period that is not marked yet."""
        periods = [place for place in self.own_places() if place.kind == PERIOD]
        for place in periods:
            place.change(in_doubt=in_doubt)
            place.journal()
        if periods:
            await self.client.lease.flush()
        for place in periods:
            if await place.hold_while_parked(ops.NEVER):
                place.renewed(ops.Admission("gone", 0, False, False, False, []))
                self._waiting.phase.check()

    def end_doubt(self) -> None:
        for place in self.own_places():
            if place.pin.in_doubt and not place.dropped:
                place.change(in_doubt=False)
                place.journal()

    def inherit(self) -> None:
        for claim in self.claims:
            gate, limit = self.gate_of(claim)
            if (gate, self.holder) in self.client.state.pins:
                self.open(claim, gate, limit)
            elif claim.kind == PERIOD:
                # It has no place, as when the gate was added since. The mark is due all the same.
                self.open(claim, gate, limit).asked = True

    def rest(self) -> None:
        for place in self.own_places():
            place.in_use = False
        if self.is_scope:
            self._waits.fire(RESTING)

    def leave(self) -> None:
        state = self.at.state
        self.rest()
        # A run that got these locks would wait at that place, and this one could never go on.
        pausing = not (state.done or state.unwound)
        keeps_locks = pausing and any(not place.dropped for place in self.lasting_inside)
        for claim in reversed(self.claims):
            place = claim.place
            if place is None or place.dropped or (keeps_locks and claim.kind in LOCKS):
                continue
            if claim.kind == PERIOD and state.done:
                ends = period_end(claim.gate, state.started / 1000, state.ended / 1000)
                self.places.drop(place, mark=milliseconds(ends))
            elif claim.kind == PERIOD and not state.failed:
                continue
            elif claim.kind != ORDERED or state.done:
                self.places.drop(place)

    async def enter_back(self) -> None:
        rates = [c for c in self.claims if c.kind == RATE and c.gate.rollback and not self.is_scope]
        try:
            for claim in self.claims:
                if claim.kind in LOCKS:
                    await take_back(self, self._waiting, claim)
            # After a wait at one limit, the charges at those before it are out of date.
            while any([await take_back(self, self._waiting, claim) for claim in rates][1:]):
                pass
            self.spend_charges()
        except BaseException:
            self.leave()
            raise
