"""Each process's faulty connection to the store."""

import asyncio

from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Unreachable

#: What can happen at one operation.
FAULTS = (
    "crash_before",
    "crash_after",
    "lost_reply",
    "late_request",  # It times out, and reaches the store long after its repeat.
    "stolen_lease",
    "cancel",
    "outage",  # The process lives, but is cut off for longer than a lease.
)
#: The process copes with these by itself.
HICCUPS = ("lost_reply", "late_request")
#: Nothing is wrong, but a rescuer acts on the live run all the same.
FALSE_ALARM = "false_alarm"


class FaultyStore:
    """The `Store` of one process. The world says what happens at each operation."""

    def __init__(self, process):
        self._process = process
        self._world = process.world
        self._backend = process.world.backend
        self.partitions = self._backend.store.partitions

    async def open(self):
        # Each trial uses the same addresses, so the backend keeps its subscriptions.
        self._process.runtime._connection.address = f"{self._process.number:018x}"
        return int(self._backend.time() * 1000)

    async def close(self):
        pass

    async def listen(self, channel, deliver):
        await self._backend.listen(channel, lambda text: self._process.cut_off or deliver(text))

    async def execute(self, batch, lane, timeout):
        world, process = self._world, self._process
        await world.travel()
        if not process.connected.is_set():
            await process.connected.wait()
        if process.cut_off:
            return await self._silence(batch, timeout)
        at, fault = world.fault_in(process, batch)
        if fault in ("crash_before", "crash_after", "outage"):
            self._apply(batch[: at + (fault == "crash_after")])
            world.strike(fault, process)
            return await self._silence(batch, timeout)
        if fault == "late_request" or (fault == "stolen_lease" and at):
            now, replies = self._apply(batch[:at])
            world.strike(fault, process)
            if fault == "late_request":
                world.stragglers.append(asyncio.create_task(self._straggle(batch[at])))
            return now, [*replies, *[Unreachable("no answer")] * len(batch[at:])]
        if fault in ("stolen_lease", "cancel", FALSE_ALARM):
            world.strike(fault, process)
            await process.connected.wait()
        now, replies = self._apply(batch)
        if fault == "lost_reply":
            world.strike(fault, process)
            replies[at] = Unreachable("the reply was lost")
        await world.travel()
        return await self._silence(batch, timeout) if process.cut_off else (now, replies)

    def _apply(self, batch):
        now, replies = self._backend.apply(batch, self._process)
        for op, reply in zip(batch, replies, strict=True):
            if not isinstance(op, ops.Tidy):
                self._world.note(self._process, op, reply)
        return now, replies

    async def _straggle(self, op):
        self._world.late_at_gates += [op.key] * isinstance(op, ops.Acquire)
        await asyncio.sleep(self._world.random.choice([0.02, 0.3, 1, 3]))
        self._apply([op])

    async def _silence(self, batch, timeout):
        await asyncio.sleep(timeout)
        return None, [Unreachable("no answer")] * len(batch)
