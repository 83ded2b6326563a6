"""One place at one gate."""

import asyncio
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from asyncreactor.errors import LeaseLost
from asyncreactor.journal import records as r
from asyncreactor.stores import ops

if TYPE_CHECKING:
    from asyncreactor.execution.execution import Execution

LOCKS = ("lock", "semaphore")
ORDERED, PERIOD, RATE = "ordered_lock", "period", "rate_limit"


class Ticket:
    """The heartbeat keeps it. It is journaled as a pin before it may outlive the lease."""

    def __init__(self, x: "Execution", pin: r.Pinned) -> None:
        self._x = x
        self.pin = pin
        self.key = (pin.gate, pin.holder)
        self.kind = pin.kind
        self.path = pin.path
        self.granted = pin.stage == "granted"
        #: Whether this owner has asked the store about it.
        self.asked = False
        #: Whether its node is at work, and whether that node is a reactor that has begun.
        self.in_use = False
        self.of_scope = self.granted
        self.waited = self.dropped = False
        #: The ticket that lent it the gate, how many it has lent to, and a drop put off for them.
        self.lender: Ticket | None = None
        self.loans = 0
        self.owed = False
        self.trusted = 0.0
        self.retry_at = 0
        self.windows: list[tuple[int, int]] | None = None
        self.charge: str | None = None
        self._stamp = 0

    def _op(
        self, mode: Literal["join", "keep", "renew"], ttl: int, stamp: int, here: bool
    ) -> ops.Acquire:
        x, pin = self._x, self.pin
        return ops.Acquire(
            *(pin.gate, pin.holder, x.run_id, x.epoch, mode, pin.label, pin.limit, ttl),
            address=x.link.address if here else None,
            grace=pin.linger or None,
            windows=self.windows,
            charge=self.charge,
            stamp=stamp,
        )

    @property
    def pinned(self) -> bool:
        return self.key in self._x.run.pins

    def journal(self, stage: Any = None) -> None:
        stage = stage or ("granted" if self.granted else "waiting")
        if not self.pinned or self.pin.stage != stage:
            self.pin = msgspec.structs.replace(self.pin, at=self._x.clock.now(), stage=stage)
            self._x.note(self.pin)

    async def ask(self) -> ops.Admission:
        x = self._x
        if (leaving := x.gates.leaving.get(self.key)) is not None:
            await asyncio.wait([leaving])  # Or this would inherit the place that is being left.
        if self.kind == ORDERED and not self.pinned:
            self.journal("intended")
            await x.lease.flush()
        # A place in an ordered line that is gone was passed over, and is never taken again.
        mode: Any = "keep" if self.kind == ORDERED and self.pin.stage != "intended" else "join"
        await x.lease.confirm()  # Or this could take over the place of a successor.
        sent = monotonic()
        self.asked, self._stamp = True, self._stamp or x.link.stamp()
        op = self._op(mode, x.link.ttl + self.pin.linger, self._stamp, here=True)
        answer = await x.link.send(op)
        x.host.nudge(answer.wake)
        self.granted, self.retry_at = answer.state == "granted", answer.retry_at
        if self.kind != RATE and answer.state != "gone" and not self.dropped:
            self.trusted = sent + x.link.patience
            x.link.heartbeat.kept.setdefault(self, None)
            if self.kind == ORDERED:
                self.journal()
        return answer

    async def put_by(self, ttl: int) -> bool:
        """Keep it with no heartbeat. Gives whether its node would now see something new."""
        self._x.link.heartbeat.kept.pop(self, None)
        # It has a stamp of its own, so a late `ask` cannot undo it, nor it a later `ask`.
        op, self._stamp = self._op("keep", ttl, self._x.link.stamp(), here=False), 0
        answer = await self._x.link.send(op)
        self._x.host.nudge([run_id for run_id in answer.wake if run_id != self._x.run_id])
        return answer.state != ("granted" if self.granted else "waiting")

    def farewell(self, mark: int | None = None, poison: bool = False) -> ops.Leave:
        """Ends a place that has no pin, unless another process has taken it since."""
        return ops.Leave(*self.key, self._x.epoch, mark, poison, self._stamp, exact=True)

    def renewal(self) -> ops.Acquire:
        return self._op("renew", self._x.link.ttl + self.pin.linger, self._stamp, here=True)

    def renewed(self, answer: ops.Admission) -> None:
        x = self._x
        x.host.nudge(answer.wake)
        if self.granted and answer.state != "granted":
            message = f"run {x.run_id!r} has lost the {self.kind} {self.pin.label!r}"
            x.lease.give_up(LeaseLost(message, x.run_id))
        elif not self.granted and (answer.state != "waiting" or answer.retry_at or answer.poisoned):
            x.waits.fire(self.pin.holder)

    def unconfirmed(self, error: Exception) -> None:
        if self.granted:
            self._x.lease.unconfirmed(error)
