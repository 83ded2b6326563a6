"""One place at one gate."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Literal

import msgspec

from asyncreactor.connection.connection import Connection
from asyncreactor.connection.lease import Lease
from asyncreactor.engine.ports import Recorder
from asyncreactor.engine.waits import Waits
from asyncreactor.errors import LeaseLost
from asyncreactor.journal import records as r
from asyncreactor.journal.state import RunState
from asyncreactor.stores import ops

LOCKS = ("lock", "semaphore")
ORDERED, PERIOD, RATE = "ordered_lock", "period", "rate_limit"

#: A gate's id, and the name of a holder.
Key = tuple[str, str]


@dataclass(slots=True)
class GateClient:
    """What a run's places need to ask the store, and to be remembered."""

    connection: Connection
    lease: Lease
    recorder: Recorder
    state: RunState
    waits: Waits
    #: Orders this process among the run's others at a gate. An owner comes after its helpers.
    epoch: int
    #: Wakes parked runs that have been granted a gate.
    wake: Callable[[list[str]], None]
    leaving: dict[Key, "asyncio.Task[None]"] = field(default_factory=dict)


class Place:
    """The heartbeat keeps it. It is journaled as a pin before it may outlive the lease."""

    def __init__(self, client: GateClient, pin: r.Pinned) -> None:
        self._client = client
        self.pin = pin
        self.key = (pin.gate, pin.holder)
        self.kind = pin.kind
        self.path = pin.path
        self.granted = pin.stage == "granted" and pin.kind != RATE
        #: A rate limit has charged it for a start that has not happened yet.
        self.charged = pin.stage == "granted" and pin.kind == RATE
        #: Whether this owner has asked the store about it.
        self.asked = False
        #: Whether its node is at work, and whether that node is a reactor that has begun.
        self.in_use = False
        self.of_scope = self.granted
        self.waited = self.dropped = False
        #: The place that lent it the gate, how many it has lent to, and a drop put off for them.
        self.lender: Place | None = None
        self.loans = 0
        self.owed = False
        self.trusted = 0.0
        self.retry_at = 0
        self.windows: list[tuple[int, int]] | None = None
        self._stamp = 0
        #: It waits for runs that wait for this one.
        self.deadlocked = False

    def _op(
        self, mode: Literal["join", "keep", "renew"], ttl: int, stamp: int, here: bool
    ) -> ops.Acquire:
        client, pin = self._client, self.pin
        return ops.Acquire(
            *(pin.gate, pin.holder, client.lease.run_id, client.epoch, mode, pin.label),
            *(pin.limit, ttl),
            address=client.connection.address if here else None,
            grace=pin.linger or None,
            windows=self.windows,
            charge=pin.charge,
            stamp=stamp,
            again=self.charged,
        )

    @property
    def title(self) -> str:
        return f"the {self.kind.replace('_', ' ')} {self.pin.label!r}"

    @property
    def pinned(self) -> bool:
        return self.key in self._client.state.pins

    def change(self, **fields: Any) -> None:
        self.pin = msgspec.structs.replace(self.pin, **fields)

    def journal(self, stage: Any = None) -> None:
        client = self._client
        self.change(stage=stage or ("granted" if self.granted or self.charged else "waiting"))
        if self.pin != client.state.pins.get(self.key):
            self.change(at=client.connection.clock.now())
            client.recorder.note(self.pin)

    async def ask(self) -> ops.Admission:
        client, connection = self._client, self._client.connection
        if (leaving := client.leaving.get(self.key)) is not None:
            await asyncio.wait([leaving])  # Or this would inherit the place that is being left.
        if self.kind == ORDERED and not self.pinned:
            self.journal("intended")
            await client.lease.flush()
        # A place in an ordered line that is gone was passed over, and is never taken again.
        mode: Any = "keep" if self.kind == ORDERED and self.pin.stage != "intended" else "join"
        await client.lease.confirm()  # Or this could take over the place of a successor.
        sent = monotonic()
        self.asked, self._stamp = True, self._stamp or connection.stamp()
        op = self._op(mode, connection.ttl + self.pin.linger, self._stamp, here=True)
        answer = await connection.send(op)
        client.wake(answer.wake)
        self.granted, self.retry_at = answer.state == "granted", answer.retry_at
        if self.kind == RATE:
            self.charged |= self.granted
        elif answer.state != "gone" and not self.dropped:
            self.trusted = sent + connection.patience
            connection.heartbeat.kept.setdefault(self, None)
            if self.kind == ORDERED:
                self.journal()
        return answer

    async def outlast_crash(self, linger: int) -> None:
        """Make a lock that is held stay for as long as an ordered place within it would."""
        if self.pin.linger < linger:
            self.change(linger=linger)
            self.journal()
            await self._client.lease.flush()
            if self._stamp:  # Else it was about to be parked, and is held with no end.
                self.renewed(await self._client.connection.send(self.renewal()))

    async def hold_while_parked(self, ttl: int) -> bool:
        """Keep it with no heartbeat. Gives whether its node would now see something new."""
        connection = self._client.connection
        connection.heartbeat.kept.pop(self, None)
        # It has a stamp of its own, so a late `ask` cannot undo it, nor it a later `ask`.
        op, self._stamp = self._op("keep", ttl, connection.stamp(), here=False), 0
        answer = await connection.send(op)
        self._client.wake([run_id for run_id in answer.wake if run_id != op.run])
        return answer.state != ("granted" if self.granted else "waiting")

    @property
    def refund(self) -> str | None:
        return self.pin.charge if self.charged else None

    def leave_request(self, mark: int | None = None, poison: bool = False) -> ops.Leave:
        """Ends a place that has no pin, unless another process has taken it since."""
        client = self._client
        refund = None if self.refund is None else (client.lease.run_id, self.refund)
        return ops.Leave(*self.key, client.epoch, mark, poison, self._stamp, True, refund)

    def renewal(self) -> ops.Acquire:
        ttl = self._client.connection.ttl + self.pin.linger
        return self._op("renew", ttl, self._stamp, here=True)

    def renewed(self, answer: ops.Admission) -> None:
        client, run_id = self._client, self._client.lease.run_id
        client.wake(answer.wake)
        if self.granted and answer.state != "granted":
            message = f"run {run_id!r} has lost the {self.kind} {self.pin.label!r}"
            client.lease.give_up(LeaseLost(message, run_id))
        elif not self.granted and (answer.state != "waiting" or answer.retry_at or answer.poisoned):
            client.waits.fire(self.pin.holder)

    def unconfirmed(self, error: Exception) -> None:
        if self.granted:
            self._client.lease.unconfirmed(error)
