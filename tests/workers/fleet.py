"""Workers in the test's own process, each with a runtime of its own, that can stop or crash."""

import asyncio

from asyncreactor import Worker
from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Damaged
from tests.support.waiting import eventually
from tests.workers.helpers import bystander


class Plug:
    """Stands between a runtime and its store. Once it is pulled, the store hears nothing more."""

    def __init__(self, store, commits=None):
        self.pulled = False
        self._commits_left = commits
        self._in_flight = 0
        self._leases, self._claimed = set(), set()
        self._execute, store.execute = store.execute, self._pass_on

    async def _pass_on(self, batch, lane, timeout):
        if self._commits_left is not None and any(isinstance(op, ops.Commit) for op in batch):
            self.pulled |= self._commits_left == 0
            self._commits_left -= 1
        if self.pulled:
            # These make the runtime give up at once, where silence would take it a whole lease.
            fenced, refusal = ops.Commit | ops.Renew, Damaged("this process has crashed")
            return None, [ops.LOST if isinstance(op, fenced) else refusal for op in batch]
        self._in_flight += 1
        try:
            now, replies = await self._execute(batch, lane, timeout)
        finally:
            self._in_flight -= 1
        for op, reply in zip(batch, replies, strict=True):
            if isinstance(op, ops.Commit | ops.Take | ops.Join):
                self._leases.add((op.key, op.token, getattr(op, "board", None)))
                self._claimed.discard(op.key)
            elif isinstance(reply, ops.Claimed):
                self._claimed.update(reply.runs)
        return now, replies

    async def pull(self):
        self.pulled = True
        await eventually(lambda: not self._in_flight, interval=0.002)

    async def lapse(self):
        """End its leases and claims now, so that a test needs neither a short lease nor a wait."""
        batch = [ops.Renew(id, token, 0, 0, board) for id, token, board in self._leases]
        batch += [ops.Nudge(id, "", ["pending", "running", "rolling_back"]) for id in self._claimed]
        if batch:
            await self._execute(batch, "heartbeat", 30)


class Member:
    def __init__(self, runtime, worker, commits):
        self.runtime, self.worker = runtime, worker
        self.plug = Plug(runtime._store, commits)
        self._opened = asyncio.Event()
        self._task = asyncio.create_task(self._serve())

    async def _serve(self):
        async with self.runtime:
            self._opened.set()
            await self.worker.run()

    async def started(self):
        await eventually(lambda: self._opened.is_set() or self._task.done(), interval=0.001)
        if self._task.done():
            self._task.result()

    async def stop(self):
        self.worker.stop()
        async with asyncio.timeout(30):
            await self._task

    async def crash(self, *, lapse=True):
        """End as a killed process does, with nothing more stored."""
        await self.plug.pull()
        if lapse:
            await self.plug.lapse()
        await self.stop()


class Fleet:
    def __init__(self, open_runtime):
        self._open_runtime = open_runtime
        self._members = []

    async def worker(
        self, *reactors, name="worker", lease_ttl=30, retention=600, commits=None, **options
    ):
        """Start a worker whose steps see `name` as their state. It crashes after `commits`."""
        runtime = self._open_runtime(
            reactors=[*reactors, bystander], state=name, lease_ttl=lease_ttl, retention=retention
        )
        member = Member(runtime, Worker(runtime, **{"grace": 0} | options), commits)
        self._members.append(member)
        await member.started()
        return member

    async def crash_at(self, hold, *reactors, arrivals=1):
        """Start a worker, and crash it once it has reached `hold`."""
        arrivals += hold.arrivals
        doomed = await self.worker(*reactors, name="doomed")
        await hold.reached(arrivals)
        await doomed.crash()

    async def stop(self):
        await asyncio.gather(*(member.stop() for member in self._members))
