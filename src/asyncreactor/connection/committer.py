"""Group commit: everything that is waiting goes to the store in one round trip."""

import asyncio
from collections import deque
from functools import partial
from operator import attrgetter
from time import monotonic
from typing import Any

from asyncreactor.basics.clock import Clock
from asyncreactor.basics.tasks import background, resolve
from asyncreactor.errors import IncompatibleRun, InvalidInput, StoreUnavailable
from asyncreactor.stores.ops import Op
from asyncreactor.stores.protocol import Damaged, Executor, Lane, TooLong, Unreachable

_CROWD, _MOST_OPS = 64, 256
_MOST_BYTES = 4 * 2**20
_SHORTEST_TRY, _LONGEST_TRY = 0.5, 15.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25
_deadline_of = attrgetter("deadline")


class Job:
    """One operation. It is tried until `deadline`, on the monotonic clock."""

    __slots__ = ("deadline", "failures", "size")

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.failures = 0
        self.size = 0

    def build(self) -> Op[Any] | None:
        """Called as late as possible, and again for each try. `None` drops the job."""
        raise NotImplementedError

    def settle(self, reply: Any) -> None:
        raise NotImplementedError

    def fail(self, error: Exception) -> None:
        raise NotImplementedError


class Request(Job):
    __slots__ = ("future", "op")

    def __init__(self, op: Op[Any], deadline: float) -> None:
        super().__init__(deadline)
        self.op = op
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def build(self) -> Op[Any] | None:
        return None if self.failures and self.future.done() else self.op

    def settle(self, reply: Any) -> None:
        resolve(self.future, reply)

    def fail(self, error: Exception) -> None:
        if not self.future.done():
            self.future.set_exception(error)
            self.future.exception()  # Whoever asked may be gone, and that is no fault.


class Committer:
    """Sends one lane's jobs from a task of its own, so no caller's cancellation can cut a write."""

    def __init__(self, store: Executor, lane: Lane, clock: Clock) -> None:
        self._store = store
        self._lane = lane
        self._crowd = _CROWD if lane == "write" else _MOST_OPS
        self._clock = clock
        self._jobs: deque[Job] = deque()
        self._pausing: dict[Job, asyncio.TimerHandle] = {}
        self._idle: asyncio.Future[None] | None = None
        self._task: asyncio.Task[None] | None = None
        self._closed = False
        self.answered = True

    def submit(self, job: Job) -> None:
        if self._closed:
            job.fail(StoreUnavailable("the runtime is closed"))
            return
        self._jobs.append(job)
        if self._idle is not None:
            idle, self._idle = self._idle, None
            resolve(idle)
        elif self._task is None:
            self.start()

    def start(self) -> None:
        self._task = background(self._serve(), f"committer ({self._lane})")
        self._task.add_done_callback(self._stopped)

    def _stopped(self, task: "asyncio.Task[None]") -> None:
        # A loop that shuts down cancels every task, and the aborts that follow must still land.
        self._task = self._idle = None
        if self._jobs and not self._closed:
            self.start()

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            if not self._jobs:
                self._idle = loop.create_future()
                await self._idle
            await self._send(*self._next_batch())
            if not self._jobs:
                # Those that it has just woken run first, and most have their next job ready.
                await asyncio.sleep(0)

    def _next_batch(self) -> tuple[list[Job], list[Op[Any]]]:
        batch: list[Job] = []
        ops: list[Op[Any]] = []
        size = 0
        # Of a crowd, half goes first: the store works on it while the loop works on the rest.
        most = min(max(len(self._jobs) // 2, self._crowd), _MOST_OPS)
        while self._jobs and len(ops) < most and size < _MOST_BYTES:
            job = self._jobs.popleft()
            try:
                op = job.build()
            except Exception as error:  # The other runs in the batch must not wait for ever.
                job.fail(error)
                continue
            if op is not None:
                batch.append(job)
                ops.append(op)
                size += job.size
        return batch, ops

    async def _send(self, batch: list[Job], ops: list[Op[Any]]) -> None:
        if not ops:
            return
        sent = monotonic()
        left = min(map(_deadline_of, batch)) - sent
        # A job that is late without having been tried was held up here, not by the store.
        timeout = min(max(left / 2, _SHORTEST_TRY), left, _LONGEST_TRY) if left > 0 else 1.0
        try:
            now, replies = await self._store.execute(ops, self._lane, timeout)
        except Exception as error:
            now, replies = None, [Unreachable(repr(error))] * len(ops)
        except BaseException:
            self._jobs.extendleft(reversed(batch))
            raise
        self.answered = Unreachable not in map(type, replies)
        if now is not None:
            self._clock.observe(now, sent)
        for job, op, reply in zip(batch, ops, replies, strict=True):
            if type(reply) is Unreachable:
                self._retry(job, op, reply, stalled=monotonic() - sent > timeout + _SHORTEST_TRY)
            elif type(reply) is TooLong:
                job.fail(InvalidInput(f"the store refuses {op.key!r:.100}: {reply}"))
            elif type(reply) is Damaged:
                job.fail(IncompatibleRun(f"what the store has for {op.key!r} is damaged: {reply}"))
            else:
                job.failures = 0
                job.settle(reply)

    def _retry(self, job: Job, op: Op[Any], problem: Unreachable, *, stalled: bool) -> None:
        pause = min(_FIRST_PAUSE * 2 ** min(job.failures, 10), _LONGEST_PAUSE)
        job.failures += 1
        left = job.deadline - monotonic()
        if left > pause or (stalled and job.failures == 1):
            then = partial(self.submit, job)
        else:
            error = StoreUnavailable(f"the store did not answer in time ({problem})")
            then, pause = partial(job.fail, error), left

        def wake() -> None:
            del self._pausing[job]
            then()

        self._pausing[job] = asyncio.get_running_loop().call_later(pause, wake)

    async def close(self) -> None:
        self._closed = True
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        for handle in self._pausing.values():
            handle.cancel()
        jobs = [*self._jobs, *self._pausing]
        self._jobs.clear()
        self._pausing.clear()
        for job in jobs:
            self.submit(job)
