"""Taking a gate again for a rollback, which waits in place."""

from contextlib import nullcontext
from functools import partial

from asyncreactor.errors import Busy
from asyncreactor.execution.gates.claims import SOON, Claim, Claims, gate_id, in_milliseconds
from asyncreactor.execution.gates.keeper import RESTING
from asyncreactor.execution.gates.ticket import RATE, Ticket
from asyncreactor.execution.waits import Nap


async def take_back(node: Claims, claim: Claim) -> None:
    activity, x = node.activity, node.x
    endless = activity.parent is None or claim.kind == RATE
    patience = 0 if endless else in_milliseconds(claim.gate.rollback_wait)
    deadline = x.clock.now() + patience
    await x.gates.confirm_holds(partial(_doomed, node))
    while True:
        ticket, nap = _borrow(node, claim), Nap()
        if ticket.granted and ticket.asked:
            return None
        x.waits.on(nap, node.holder)
        x.waits.on(nap, RESTING)
        answer = await node.ask(ticket)
        now = x.clock.now()
        if ticket.granted:
            ticket.of_scope = node.is_scope
            return x.waits.clear(nap)
        if answer.kin and not x.gates.deadlocked(ticket):
            deadline = now + max(patience, SOON)
        elif not endless and (answer.kin or now >= deadline):
            x.waits.clear(nap)
            raise node.error(claim, Busy, "could not get, for its rollback,")
        soon = now + SOON if answer.state == "gone" else 0
        times = [at for at in (answer.retry_at, soon, 0 if endless else deadline) if at]
        with nullcontext() if answer.kin else x.supervisor.standing_aside():
            await x.nap(min(times, default=None), nap)


def _doomed(node: Claims, path: str) -> bool:
    return node.x.run.turn == "undo" or node.activity.domain.dooms(path)


def _borrow(node: Claims, claim: Claim) -> Ticket:
    """Its ticket. A reactor of this run that rests until its own rollback lends its hold."""
    x, lender = node.x, None
    gate, limit = node.place(claim)

    def own(gate: str) -> bool:
        known = x.gates.tickets.get((gate, node.holder))
        pin = x.run.pins.get((gate, node.holder))
        return known.granted if known else pin is not None and pin.stage == "granted"

    while claim.kind != RATE and not own(gate):
        if (holder := x.gates.resting_holder(gate, partial(_doomed, node))) is None:
            break
        lender, gate, limit = holder, gate_id(claim.kind, f"{claim.id} {holder.pin.holder}"), 1
    if claim.ticket is not None and claim.ticket.pin.gate != gate:
        x.gates.drop(claim.ticket)
    ticket = node.open(claim, gate, limit)
    if lender is not None and ticket.lender is None:
        ticket.lender = lender
        lender.loans += 1
    return ticket
