"""A real store on the simulation's clock, and each process's faulty connection to it."""

import asyncio
import contextlib
import hashlib
from unittest.mock import patch

from asyncreactor.stores import make_store, ops
from asyncreactor.stores.protocol import Unreachable
from asyncreactor.stores.redis import script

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


class Backend:
    """The store that all the processes of one trial share. Only its clock is replaced."""

    def __init__(self, url, namespace, clock):
        self.store = make_store(url, namespace)
        self.clock = clock
        #: How far the store's clock has leapt ahead of the processes'.
        self.leap = 0.0
        self._turn = asyncio.Lock()

    def time(self):
        return self.clock.time() + self.leap

    @contextlib.asynccontextmanager
    async def opened(self):
        with self._redis_clock(), self._sqlite_clock():
            with self.clock.stopped():
                await self.store.open()
            try:
                yield
            finally:
                with self.clock.stopped():
                    await self.store.close()

    def _redis_clock(self):
        """The script takes the time from its last argument instead of from the server."""
        command = script.command
        assert script.SOURCE.count(b"call('TIME')") == 1
        source = script.SOURCE.replace(b"call('TIME')", b"{0, ARGV[#ARGV] * 1000}")
        return patch.multiple(
            script,
            SOURCE=source,
            DIGEST=hashlib.sha1(source).hexdigest().encode(),
            command=lambda *words: command(*words, b"%d" % (self.time() * 1000)),
        )

    def _sqlite_clock(self):
        """SQLite also runs on the loop's thread here, which makes a trial repeat exactly."""

        async def call(fn, *arguments):
            return fn(*arguments)

        if not hasattr(self.store, "clock"):
            return contextlib.nullcontext()
        return patch.multiple(self.store, clock=self.time, _call=call)

    async def apply(self, batch):
        if not batch:
            return None, []
        async with self._turn:
            with self.clock.stopped():
                return await self.store.execute(batch, "write", 60)

    async def listen(self, channel, deliver):
        with contextlib.ExitStack() as subscribing:
            subscribing.enter_context(self.clock.stopped())

            def heard(text):
                subscribing.close()
                deliver(text)

            await self.store.listen(channel, heard)


class FaultyStore:
    """The `Store` of one process. The world says what happens at each operation."""

    def __init__(self, process):
        self._process = process
        self._world = process.world
        self._backend = process.world.backend
        self.partitions = self._backend.store.partitions

    async def open(self):
        return int(self._backend.time() * 1000)

    async def close(self):
        pass

    async def listen(self, channel, deliver):
        await self._backend.listen(channel, lambda text: self._process.cut_off or deliver(text))

    async def execute(self, batch, lane, timeout):
        world, process = self._world, self._process
        await world.travel()
        await process.connected.wait()
        if process.cut_off:
            return await self._silence(batch, timeout)
        at, fault = world.fault_in(process, batch)
        if fault in ("crash_before", "crash_after", "outage"):
            await self._apply(batch[: at + (fault == "crash_after")])
            world.strike(fault, process)
            return await self._silence(batch, timeout)
        if fault == "late_request" or (fault == "stolen_lease" and at):
            now, replies = await self._apply(batch[:at])
            world.strike(fault, process)
            if fault == "late_request":
                world.stragglers.append(asyncio.create_task(self._straggle(batch[at])))
            return now, [*replies, *[Unreachable("no answer")] * len(batch[at:])]
        if fault in ("stolen_lease", "cancel", FALSE_ALARM):
            world.strike(fault, process)
            await process.connected.wait()
        now, replies = await self._apply(batch)
        if fault == "lost_reply":
            world.strike(fault, process)
            replies[at] = Unreachable("the reply was lost")
        await world.travel()
        return await self._silence(batch, timeout) if process.cut_off else (now, replies)

    async def _apply(self, batch):
        now, replies = await self._backend.apply(batch)
        for op, reply in zip(batch, replies, strict=True):
            if not isinstance(op, ops.Tidy):
                self._world.note(self._process, op, reply)
        return now, replies

    async def _straggle(self, op):
        await asyncio.sleep(self._world.random.choice([0.02, 0.3, 1, 3]))
        await self._apply([op])

    async def _silence(self, batch, timeout):
        await asyncio.sleep(timeout)
        return None, [Unreachable("no answer")] * len(batch)
