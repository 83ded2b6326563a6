"""One node's way through its gates."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from asyncreactor import events
from asyncreactor.definition import checks
from asyncreactor.definition.gates import Gate, compute_key, period_end
from asyncreactor.errors import Busy, InvalidState
from asyncreactor.execution.activity import HELD, STOPPED, Activity, Verdict
from asyncreactor.execution.execution import Role
from asyncreactor.execution.gates.keeper import RESTING
from asyncreactor.execution.gates.ticket import LOCKS, ORDERED, PERIOD, RATE, Ticket
from asyncreactor.execution.patience import keep_waiting
from asyncreactor.execution.waits import Nap
from asyncreactor.journal import records as r
from asyncreactor.link.clock import milliseconds
from asyncreactor.stores import ops
from asyncreactor.values.masking import scrub

_ORDER = (ORDERED, *LOCKS, PERIOD, RATE)
_LONGEST_LABEL = 200
_SOON = 1000


def _gate_id(kind: str, text: str) -> str:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
    return f"{kind}:{digest}"


def key_of(gate: Gate, arguments: Mapping[str, Any], secrets: list[Any]) -> r.GateKey:
    """The store sees only a digest of the key, so no text can reach another gate."""
    key = compute_key(gate, arguments)
    label = scrub(key, secrets)[:_LONGEST_LABEL].encode(errors="backslashreplace").decode()
    return gate._kind, _gate_id(gate._kind, key), label


def _ms(duration: Any) -> int:
    return milliseconds(checks.seconds(duration, "a gate's duration"))


@dataclass
class _Claim:
    gate: Any
    kind: str
    id: str
    label: str
    windows: list[tuple[int, int]]
    ticket: Ticket | None = None
    charged: bool = False


class Passage:
    def __init__(
        self, activity: Activity[Any], gates: Sequence[Gate], defaults: Mapping[str, Any]
    ) -> None:
        self._activity = activity
        self._x = activity.x
        self._is_scope = activity.node.kind == "reactor"
        self._holder = f"{self._x.run.opened.nonce}:{activity.path}"
        keys = activity.state.keys
        if not keys or [key[0] for key in keys] != [gate._kind for gate in gates]:
            arguments, secrets = {**defaults, **activity.arguments()}, activity.secrets()
            secrets += self._x.secrets()
            keys = [key_of(gate, arguments, secrets) for gate in gates]
        self.keys = keys
        claims: dict[str, _Claim] = {}
        for gate, key in zip(gates, keys, strict=True):
            claims.setdefault(key[1], _Claim(gate, *key, [])).windows += getattr(
                gate, "_windows", ()
            )
        self._claims = sorted(claims.values(), key=lambda c: (_ORDER.index(c.kind), c.label, c.id))
        #: The gates that nodes within it re-enter.
        self.held = {claim.id for claim in self._claims if claim.kind != RATE}
        #: Whether it keeps a place through a pause.
        self.lasting = any(claim.kind in (ORDERED, PERIOD) for claim in self._claims)
        self._peeked = False

    def _place(self, claim: _Claim) -> tuple[str, int]:
        """The gate and its limit. An ancestor's hold is lent through a lock of its own."""
        outer = self._activity.parent
        while outer is not None:
            if outer.passage is not None and claim.id in outer.passage.held:
                return _gate_id(claim.kind, f"{claim.id} {outer.passage._holder}"), 1
            outer = outer.parent
        return claim.id, getattr(claim.gate, "limit", 1)

    def _open(self, claim: _Claim, gate: str, limit: int) -> Ticket:
        x, ordered = self._x, claim.kind == ORDERED
        linger, strict = (
            (_ms(claim.gate.stall_timeout), claim.gate.strict) if ordered else (0, False)
        )
        names = (gate, self._holder, self._activity.path, claim.kind, claim.label)
        ticket = claim.ticket = x.gates.open(r.Pinned(0, *names, limit, linger, strict, "intended"))
        if claim.kind == RATE and ticket.charge is None:
            ticket.windows, ticket.charge = claim.windows, x.link.token()
        ticket.in_use = True
        return ticket

    def _tickets(self) -> list[Ticket]:
        return [c.ticket for c in reversed(self._claims) if c.ticket and not c.ticket.dropped]

    async def _ask(self, ticket: Ticket) -> ops.Admission:
        gates, had = self._x.gates, ticket.granted
        answer = await ticket.ask()
        if ticket.granted and not had:
            gates.tell(events.GateAcquired, ticket)
        elif not (ticket.granted or ticket.waited):
            ticket.waited = True
            gates.tell(events.GateWaiting, ticket)
        if ticket.granted and ticket.kind == RATE:
            gates.drop(ticket) if ticket.pinned else gates.forget(ticket)
        return answer

    async def line_up(self) -> None:
        """Take the places that go by the order in which runs were started."""
        for claim in self._claims:
            if claim.kind == ORDERED:
                await self._open(claim, *self._place(claim)).ask()

    async def enter(self) -> Verdict | None:
        """`None` if the node may go on. It must then `leave` or `rest`."""
        activity, x = self._activity, self._x
        if x.lease.opening is not None:
            await x.lease.flush()  # A run that has this id already is joined before any gate.
        verdict: Verdict | None = STOPPED
        try:
            for claim in sorted(self._claims, key=self._rank):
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
            for claim in self._claims:
                claim.charged = False
            for ticket in self._tickets():
                ticket.of_scope = self._is_scope
        elif verdict is STOPPED and x.leaving is None:
            x.gates.stop(activity.path)
        return verdict

    def _rank(self, claim: _Claim) -> int:
        """A period at which it has a place already comes before the locks."""
        if claim.kind == PERIOD:
            key = (self._place(claim)[0], self._holder)
            if key in self._x.gates.tickets or key in self._x.run.pins:
                return 0
        return _ORDER.index(claim.kind)

    async def _pass(self, claim: _Claim) -> Verdict | None:
        activity, x = self._activity, self._x
        if claim.kind != ORDERED and not self._peeked:
            self._peeked = True
            for period in self._claims:
                if period.kind == PERIOD and period is not claim and await self._marked(period):
                    return self._shut_out(period)
        if activity.domain.stopped:
            return STOPPED
        if claim.kind == RATE and (claim.charged or (self._is_scope and activity.state.started)):
            return None
        ticket = self._open(claim, *self._place(claim))
        if ticket.granted and ticket.asked:
            return None
        x.waits.on(activity, self._holder)
        answer = await self._ask(ticket)
        if activity.domain.stopped:
            return STOPPED
        if claim.kind == PERIOD and answer.marked:
            return self._shut_out(claim)
        if claim.kind == ORDERED and answer.state == "gone":
            return self._give_up(claim, InvalidState, "was passed over at")
        if answer.poisoned and claim.kind == ORDERED and not activity.state.started:
            return activity.halt(ORDERED)
        claim.charged = ticket.granted
        if claim.kind == PERIOD and not ticket.granted:
            # Its holder keeps it through a pause or a back-off, and then needs the locks again.
            for lock in self._tickets():
                if lock.kind in LOCKS:
                    x.gates.drop(lock)
        return None if ticket.granted else self._wait(claim, ticket, answer)

    async def _marked(self, claim: _Claim) -> bool:
        x = self._x
        look = ops.Acquire(self._place(claim)[0], " ", x.run_id, 0, "keep", claim.label, 1, 0)
        return (await x.link.send(look)).marked

    def _shut_out(self, claim: _Claim) -> Verdict:
        activity = self._activity
        if activity.state.started:
            return self._give_up(claim, InvalidState, "was cut off, and another run then took")
        if activity.parent is None:
            return activity.halt(PERIOD)
        verdict = activity.complete(skipped=True)
        for ticket in self._tickets():
            self._x.gates.drop(ticket)
        return verdict

    def _wait(self, claim: _Claim, ticket: Ticket, answer: ops.Admission) -> Verdict:
        activity, x = self._activity, self._x
        if answer.kin and x.gates.deadlocked(ticket):
            return self._give_up(claim, Busy, "would wait for ever, in a cycle within its run, for")
        again = self._is_scope and activity.state.started > 0
        if again:
            x.supervisor.detach()
        wait = activity.node.wait if activity.node.wait is not None else claim.gate.wait
        wait = None if wait is None else _ms(wait) / 1000
        earliest = answer.retry_at if claim.kind == RATE else 0
        what = f"the {claim.kind} {claim.label!r}"
        if keep_waiting(activity, wait, what, kin=answer.kin, endless=again, earliest=earliest):
            if answer.retry_at or answer.state == "gone":
                x.waits.until(activity, answer.retry_at or x.clock.now() + _SOON)
            return HELD
        busy = self._error(claim, Busy, "could not get")
        # A holder's lease says little about when it will be done.
        busy.retry_after = max(earliest - x.clock.now(), 1) / 1000 if earliest else _SOON / 1000
        if activity.parent is None and x.role is Role.CALLER:
            x.refusal = busy
            x.drain("busy")
            return STOPPED
        return activity.refuse(busy)

    def _error(self, claim: _Claim, kind: type[Any], what: str) -> Any:
        activity = self._activity
        who = f"{activity.node.reactor}: `{activity.path}`" if activity.path else activity.node.name
        return kind(f"{who} {what} the {claim.kind.replace('_', ' ')} {claim.label!r}")

    def _give_up(self, claim: _Claim, kind: type[Exception], what: str) -> Verdict:
        return self._activity.refuse(self._error(claim, kind, what))

    async def secure(self) -> None:
        """Before a success is recorded: no crash may free a period that is not marked yet."""
        periods = [ticket for ticket in self._tickets() if ticket.kind == PERIOD]
        for ticket in periods:
            ticket.journal()
        if periods:
            await self._x.lease.flush()
        for ticket in periods:
            if await ticket.put_by(ops.NEVER):
                ticket.renewed(ops.Admission("gone", 0, False, False, False, []))
                self._x.check()

    def rest(self) -> None:
        """The node stops working, and keeps what it has."""
        for ticket in self._tickets():
            ticket.in_use = False
        if self._is_scope:
            self._x.waits.fire(RESTING)

    def leave(self) -> None:
        """An attempt or a hook has ended, or a reactor has finished or paused."""
        state, gates = self._activity.state, self._x.gates
        self.rest()
        for claim in reversed(self._claims):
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
            for claim in self._claims:
                counts = claim.kind == RATE and claim.gate.rollback and not self._is_scope
                if claim.kind in LOCKS or counts:
                    await self._take_back(claim)
        except BaseException:
            self.leave()
            raise

    async def _take_back(self, claim: _Claim) -> None:
        activity, x = self._activity, self._x
        endless = activity.parent is None or claim.kind == RATE
        patience = 0 if endless else _ms(claim.gate.rollback_wait)
        deadline = x.clock.now() + patience
        await x.gates.confirm_holds(self._doomed)
        while True:
            ticket, nap = self._borrow(claim), Nap()
            if ticket.granted and ticket.asked:
                return None
            x.waits.on(nap, self._holder)
            x.waits.on(nap, RESTING)
            answer = await self._ask(ticket)
            now = x.clock.now()
            if ticket.granted:
                ticket.of_scope = self._is_scope
                return x.waits.clear(nap)
            if answer.kin and not x.gates.deadlocked(ticket):
                deadline = now + max(patience, _SOON)
            elif not endless and (answer.kin or now >= deadline):
                x.waits.clear(nap)
                raise self._error(claim, Busy, "could not get, for its rollback,")
            soon = now + _SOON if answer.state == "gone" else 0
            times = [at for at in (answer.retry_at, soon, 0 if endless else deadline) if at]
            with nullcontext() if answer.kin else x.supervisor.standing_aside():
                await x.nap(min(times, default=None), nap)

    def _doomed(self, path: str) -> bool:
        return self._x.run.turn == "undo" or self._activity.domain.dooms(path)

    def _borrow(self, claim: _Claim) -> Ticket:
        """Its ticket. A reactor of this run that rests until its own rollback lends its hold."""
        x, lender = self._x, None
        gate, limit = self._place(claim)

        def own(gate: str) -> bool:
            known = x.gates.tickets.get((gate, self._holder))
            pin = x.run.pins.get((gate, self._holder))
            return known.granted if known else pin is not None and pin.stage == "granted"

        while claim.kind != RATE and not own(gate):
            if (holder := x.gates.resting_holder(gate, self._doomed)) is None:
                break
            lender, gate, limit = holder, _gate_id(claim.kind, f"{claim.id} {holder.pin.holder}"), 1
        if claim.ticket is not None and claim.ticket.pin.gate != gate:
            x.gates.drop(claim.ticket)
        ticket = self._open(claim, gate, limit)
        if lender is not None and ticket.lender is None:
            ticket.lender = lender
            lender.loans += 1
        return ticket
