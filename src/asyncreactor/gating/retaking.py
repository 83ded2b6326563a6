"""Taking a gate again for a rollback, which waits in place."""

from contextlib import nullcontext
from functools import partial

from asyncreactor.definition.gates import gate_id
from asyncreactor.engine.waits import Nap
from asyncreactor.errors import Busy
from asyncreactor.gating.claims import SOON, Claim, Claims, in_milliseconds
from asyncreactor.gating.place import RATE, Place
from asyncreactor.gating.places import RESTING
from asyncreactor.gating.waiting import Waiting


async def take_back(node: Claims, waiting: Waiting, claim: Claim) -> bool:
    """Says whether it had to wait. Raises `Busy`."""
    places, waits, clock = node.places, node.client.waits, node.client.connection.clock
    endless = node.at.parent is None or claim.kind == RATE
    limit = 0 if endless else in_milliseconds(claim.gate.rollback_wait)
    deadline, waited = clock.now() + limit, False
    await places.confirm_holds(partial(_rolls_back, node))
    while node.is_scope and places.is_lent(node.holder):
        if not endless and clock.now() >= deadline:
            node.tell_refused(claim, "busy")
            raise node.error(claim, Busy, "could not get back, for its rollback,")
        waits.on(nap := Nap(), RESTING)
        await waiting.phase.nap(None if endless else deadline, nap)
    while True:
        place, nap = _borrow(node, claim), Nap()
        if place.granted and place.asked and claim.kind != RATE:
            return waited
        waits.on(nap, node.holder)
        waits.on(nap, RESTING)
        answer = await node.ask(place)
        now = clock.now()
        if place.granted:
            place.of_scope = node.is_scope
            waits.clear(nap)
            return waited
        if answer.kin and not places.deadlocked(place):
            deadline = now + max(limit, SOON)
        elif not endless and (answer.kin or now >= deadline):
            waits.clear(nap)
            node.tell_refused(claim, "deadlock" if answer.kin else "busy")
            raise node.error(claim, Busy, "could not get, for its rollback,")
        soon = now + SOON if answer.state == "gone" else 0
        times = [at for at in (answer.retry_at, soon, 0 if endless else deadline) if at]
        with nullcontext() if answer.kin else waiting.owner.standing_aside():
            await waiting.phase.nap(min(times, default=None), nap)
        waited = True


def _rolls_back(node: Claims, path: str) -> bool:
    return node.client.state.turn == "undo" or node.at.boundary.will_roll_back(path)


def _borrow(node: Claims, claim: Claim) -> Place:
    """Its place. A reactor of this run that rests until its own rollback lends its hold."""
    places, lender = node.places, None
    gate, limit = node.gate_of(claim)

    def own(gate: str) -> bool:
        known = places.open_places.get((gate, node.holder))
        pin = node.client.state.pins.get((gate, node.holder))
        return known.granted if known else pin is not None and pin.stage == "granted"

    while claim.kind != RATE and not own(gate):
        if (holder := places.resting_holder(gate, partial(_rolls_back, node))) is None:
            break
        lender, gate, limit = holder, gate_id(claim.kind, f"{claim.id} {holder.pin.holder}"), 1
    if claim.place is not None and claim.place.pin.gate != gate:
        places.drop(claim.place)
    place = node.open(claim, gate, limit)
    if lender is not None and place.lender is None:
        place.lender = lender
        lender.loans += 1
    return place
