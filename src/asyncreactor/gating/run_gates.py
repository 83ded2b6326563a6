"""What becomes of a run's places at gates as the run stops, parks, aborts or ends."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from asyncreactor.definition.gates import Gate
from asyncreactor.engine.ports import HANDED_OVER, GatedNode
from asyncreactor.errors import LeaseLost
from asyncreactor.gating.node_gates import NodeGates
from asyncreactor.gating.place import LOCKS, ORDERED, RATE, Place
from asyncreactor.gating.places import Places
from asyncreactor.gating.waiting import Waiting
from asyncreactor.journal.paths import within
from asyncreactor.stores import ops


class RunGates:
    def __init__(self, places: Places, waiting: Waiting) -> None:
        self.places = places
        self.waiting = waiting
        self._client = places.client
        self._pins = places.client.state.pins

    @property
    def in_use(self) -> bool:
        return bool(self.places.open_places)

    @property
    def held_by_reactors(self) -> bool:
        return any(
            p.granted and p.of_scope and not p.pinned for p in self.places.open_places.values()
        )

    @property
    def deadlock(self) -> str | None:
        """Where the run waits for runs that wait for it, if it does."""
        stuck = (p for p in self.places.open_places.values() if p.deadlocked and not p.granted)
        return next((f"the {place.kind} {place.pin.label!r}" for place in stuck), None)

    @property
    def awaited(self) -> str | None:
        """A gate at which the run is in line, if there is one."""
        places = self.places.open_places.values()
        return next((p.title for p in places if p.waited and not (p.granted or p.charged)), None)

    def for_node(
        self, at: GatedNode, gates: Sequence[Gate], defaults: Mapping[str, Any]
    ) -> NodeGates:
        return NodeGates(self.places, self.waiting, at, gates, defaults)

    def kept_places(self, handed_over: bool) -> Iterable[str]:
        return [pin.path for pin in self._pins.values() if pin.handed_over or not handed_over]

    def stop(self, outer: str) -> None:
        self.places.stop(outer)

    def drop_strays(self) -> None:
        """Every node that waits has asked, so the other pins belong to none, or to a helper."""
        self.places.drop_all(lambda p: p.kind in LOCKS and not (p.asked or p.pin.linger))

    def finish(self, outer: str, failed: bool) -> None:
        for place in self.places.all() if self.in_use or self._pins else ():
            if within(place.path, outer):
                self.places.drop(place, poison=failed and place.pin.strict)

    def adopt_pins(self) -> None:
        """A helper's records have come."""
        for place in list(self.places.open_places.values()):
            if not (place.asked or place.in_use or place.pinned):
                self.places.forget(place)
        if any(pin.handed_over for pin in self._pins.values()):
            self._client.waits.fire(HANDED_OVER)

    async def park(self, delay: int | None = None) -> bool:
        """Keep every place for the next owner. Gives whether a node has something new to see.

        With `delay`, the run has yet to be begun, and its ordered places can be passed over.
        """
        places = self.places.open_places.values()
        for place in places:
            # It would hold up the line until a lease after its turn, if its node were stopped.
            if place.kind == RATE and (place.charged or place.retry_at):
                place.journal()
        return await self._keep([p for p in places if p.asked and p.kind != RATE], delay)

    async def _keep(self, places: list[Place], delay: int | None) -> bool:
        if not places:
            return False
        for place in places:
            place.journal()
        await self._client.lease.flush()

        def ttl(place: Place) -> int:
            stalls = place.kind == ORDERED and (delay is not None or not place.granted)
            return place.pin.linger + (delay or 0) if stalls else ops.NEVER

        return any(await asyncio.gather(*(place.hold_while_parked(ttl(place)) for place in places)))

    async def hand_over(self, aborted: bool) -> None:
        """A helper goes. An element that is half done keeps its locks, for the run's owner."""
        asked = [place for place in self.places.all() if place.asked and not aborted]
        held = [p for p in asked if p.kind in LOCKS and p.granted and p.of_scope]
        self.places.drop_all(lambda p: p.asked and not (p.pinned or p in held))
        for place in held:
            place.change(handed_over=True)
        await self._keep(held, None)

    def drop_handed_over(self) -> None:
        self.places.drop_all(lambda place: place.pin.handed_over and not place.pin.linger)

    async def abort(self) -> None:
        places = self.places
        places.drop_all(
            lambda p: not (p.kind == ORDERED or p.pin.in_doubt or places.guards_a_line(p))
        )
        await asyncio.gather(
            *(
                each.hold_while_parked(ops.NEVER if each.pin.in_doubt else each.pin.linger)
                for each in places.open_places.values()
            )
        )

    def abandon(self) -> list[Any]:
        """Pins are the next owner's, and the other places need not wait. Gives chores to do."""
        lost, in_line = self._client.lease.lost, []
        for place in list(self.places.open_places.values()):
            self.places.forget(place)
            if place.asked and not place.pinned and lost is not None:
                self._client.connection.send(place.leave_request())
            elif place.kind == ORDERED:
                in_line.append(place.key)
        if not isinstance(lost, LeaseLost):
            return []
        # It had given these up, and the write that had to come before their release was refused.
        in_line += [key for key in self._client.state.unpinning if key[0].startswith(ORDERED)]
        return [self.places.leave_if_unpinned(key) for key in in_line]
