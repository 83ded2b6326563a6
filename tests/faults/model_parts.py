"""The boundaries, gates and timeline that the reference model plays a saga out on."""

import asyncio
from dataclasses import dataclass, field

from tests.faults.shapes import RATE_LIMIT, SEMAPHORE_LIMIT

#: Timers are stored in milliseconds, so each may move what follows it by this much.
ROUNDING = 0.002
#: Long enough for everything that takes no time to have happened.
_INSTANT = 1e-8


async def first_of(*futures, timeout=None):
    return (await asyncio.wait(futures, timeout=timeout, return_when=asyncio.FIRST_COMPLETED))[0]


def resolve(future):
    if not future.done():
        future.set_result(None)


class Run:
    def __init__(self):
        self.halt, self.halted_at = asyncio.Future(), None
        self.past_pivot = self.held = self.failed_late = False
        #: The paths of the reactors in it that hold on a failure.
        self.holding = set()
        self.left, self.undone_in_bulk = set(), set()
        self.root = Domain(self)


class Domain:
    """What one failure rolls back: a run, a choice, a contender or a tolerated element."""

    def __init__(self, run, parent=None):
        self.run, self.parent = run, parent
        self.chain = [self, *(parent.chain if parent else ())]
        self.failure = None
        #: The first says that nothing more starts in it, and the second that it will roll back.
        self.stop, self.doom = asyncio.Future(), asyncio.Future()
        #: For each step that began, its node, its path, how it ended and the map that has it.
        self.begun = []
        #: The places that it keeps until it has rolled back, and the gates that its hooks need.
        self.places, self.gates = [], set()

    @property
    def stops(self):
        return [self.run.halt, *(each.stop for each in self.chain)]

    @property
    def stopped(self):
        return any(stop.done() for stop in self.stops)

    def inner(self):
        return Domain(self.run, self)

    def adopt(self, inner):
        self.begun += inner.begun
        self.places += inner.places
        self.gates |= inner.gates


class Timeline:
    """Notices when two events come so close that the promised behaviour leaves their order open."""

    def __init__(self, clock, ties):
        self.clock, self.slack, self.open = clock, ROUNDING, False
        #: How to break each tie, and how many ways there were.
        self._ties, self.ways = ties, []
        #: An answer comes after all that went before it, however close that was.
        self._answers = 0
        self._wakes, self._tries, self._decisions = [], [], []

    @property
    def _moment(self):
        return self._answers, self.clock.now

    def choose(self, options):
        if len(options) == 1:
            return options[0]
        self.ways.append(len(options))
        return options[self._ties[len(self.ways) - 1] if len(self.ways) <= len(self._ties) else 0]

    def wake(self, *, timer=False, answer=False):
        self._answers += answer
        self.slack += ROUNDING * timer
        self._wakes.append(self._moment)

    def tries(self, domain, *, starts):
        """Something starts in a domain now, or would have if that had not stopped."""
        self._tries.append((self._moment, domain, starts))

    def decides(self, domain=None, *, at_once=False):
        """A domain stops. Unless a step's own end does that `at_once`, others may slip in."""
        self._decisions.append((self._moment, domain, at_once))

    def is_open(self):
        for (answers, at), domain, at_once in self._decisions:

            def near(moment, answers=answers, at=at):
                return moment[0] == answers and abs(moment[1] - at) < self.slack

            self.open |= sum(map(near, self._wakes)) > 1
            self.open |= any(
                near(moment) and domain in inner.chain and (starts or not at_once)
                for moment, inner, starts in self._tries
            )
        return self.open


@dataclass(eq=False)
class Place:
    gate: "Gate"
    arrived: float
    granted: asyncio.Future = field(default_factory=asyncio.Future)

    def leave(self):
        if self in self.gate.line:
            self.gate.line.remove(self)
            self.gate.move()


class Gate:
    """Serves in order of arrival. Those who arrive together may come in any order."""

    def __init__(self, timeline, kind, lent):
        self.timeline, self.clock, self.kind = timeline, timeline.clock, kind
        self.limit = SEMAPHORE_LIMIT if kind == "semaphore" and not lent else 1
        self.line, self.charges = [], []
        self.marked = self.contended = False
        #: Whether a holder may have let go while it waited for an answer.
        self.pauses = False
        self._latest, self._alarm = -1.0, None

    @property
    def has_room(self):
        if self.kind == "rate":
            return sum(at + 1 > self.clock.now + _INSTANT for at in self.charges) < RATE_LIMIT
        return self.marked or sum(place.granted.done() for place in self.line) < self.limit

    def join(self):
        self.line.append(place := Place(self, self.clock.now))
        self.move()
        return place

    def move(self):
        self.clock.call_later(_INSTANT, self._serve)

    def _serve(self):
        timeline = self.timeline
        while (waiting := [p for p in self.line if not p.granted.done()]) and self.has_room:
            tied = [p for p in waiting if p.arrived - waiting[0].arrived < timeline.slack]
            place = timeline.choose(tied[:1] if self._has_room_for(len(waiting)) else tied)
            place.granted.set_result(None)
            self._latest = self.clock.now if self.clock.now - place.arrived < timeline.slack else -1
            if self.kind == "rate":
                self.charges.append(self.clock.now)
        if waiting:
            self.contended = True
            timeline.open |= 0 <= waiting[-1].arrived - self._latest < timeline.slack
            if self.kind == "rate" and self._alarm is None:
                self._alarm = self.clock.call_at(self.charges[-RATE_LIMIT] + 1, self._ring)

    def _has_room_for(self, count):
        if self.kind == "rate":
            return sum(at + 1 > self.clock.now for at in self.charges) + count <= RATE_LIMIT
        return self.marked or len(self.line) <= self.limit

    def _ring(self):
        self._alarm = None
        if any(not place.granted.done() for place in self.line):
            self.timeline.wake(timer=True)
            self._serve()
