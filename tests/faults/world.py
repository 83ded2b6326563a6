"""The processes of one trial, each with a real runtime, and the faults that strike them."""

import asyncio
import contextlib
import contextvars
import math
import random

from asyncreactor import Runtime
from asyncreactor.basics.tasks import resolve
from asyncreactor.stores import ops
from tests.faults.faulty_store import FaultyStore
from tests.faults.ledger import Ledger
from tests.support.taps import give_store

LEASE = 6.0
#: A body or hook that ended this long before a fault has had ample time to be stored.
STORED_WITHIN = 0.02
_MOST_OPERATIONS = 20_000
CURRENT = contextvars.ContextVar("process")


class Process:
    def __init__(self, world, role, job):
        self.world, self.role = world, role
        self.number = len(world.processes)
        self.name = f"{role}{self.number}"
        self.dead = False
        self.cancelled = None
        self.offline_until = self.unsure_until = -math.inf
        #: The spans of time in which what it finished may not have been stored.
        self.doubts = []
        #: Cleared while its operations are held up on the way.
        self.connected = asyncio.Event()
        self.connected.set()
        self.job = self.job_ended = None
        self.idle = asyncio.Event()
        self._leave = asyncio.Event()
        self.life = asyncio.create_task(self._live(job), name=self.name)

    @property
    def cut_off(self):
        return self.dead or self.world.clock.now < self.offline_until

    @property
    def able(self):
        return not (self.cut_off or self.cancelled or self.idle.is_set())

    @property
    def has_runs(self):
        return bool(self.runtime._opened and self.runtime._opened.all_owners())

    async def _live(self, job):
        CURRENT.set(self)
        runtime = Runtime("memory://", reactors=[self.world.flow], lease_ttl=LEASE, state=self)
        self.runtime = runtime
        give_store(runtime, FaultyStore(self))
        async with runtime:
            self.job = asyncio.create_task(job(runtime), name=f"{self.name} job")
            self.job.add_done_callback(self._job_ended)
            await self._leave.wait()
            self.job.cancel()
            await asyncio.wait([self.job])
            if self.dead and not self.job.cancelled():
                self.job.exception()

    def _job_ended(self, _):
        self.job_ended = self.world.clock.now
        self.idle.set()

    def leave(self):
        self._leave.set()

    def kill(self):
        """Its tasks wind down unseen: from now on nothing reaches the store or the ledger."""
        self.dead = True
        for call in self.world.ledger.calls:
            if call.process is self:
                self.world.ledger.end(call, "cut")
        self.leave()

    async def unless_dead(self):
        if self.dead:
            await asyncio.Future()

    def doubt(self, seconds):
        now = self.world.clock.now
        # After a lost reply, later writes queue behind its repeat.
        queued = 1 if now < self.unsure_until else 0
        self.doubts.append((now - STORED_WITHIN - queued, now + seconds))


class World:
    def __init__(self, clock, backend, flow, trial, rescue):
        self.clock, self.backend, self.flow = clock, backend, flow
        self.ledger = Ledger(clock)
        self.pace = trial.pace
        self.hook_time = 0 if trial.instant else 0.05
        self.processes, self.struck, self.stragglers, self.notes = [], [], [], []
        #: The outcomes that clients got, and the runs that they asked to have undone.
        self.told, self.undo_asked = [], set()
        #: When each fault struck, and when each answer was accepted for a path or a name.
        self.struck_at, self.answers = [], []
        #: The gate of each `Acquire` that came late.
        self.late_at_gates = []
        #: What was so before an operator acted.
        self.past = None
        #: The runs whose failed hooks have been repeated.
        self.mended = set()
        self.operations = 0
        self.faults = dict(trial.faults)
        self._latency = 0 if trial.instant else 0.002
        self.random = random.Random(repr((trial.pace, trial.faults)))
        self._rescue = rescue

    def start(self, role, job):
        self.processes.append(Process(self, role, job))
        return self.processes[-1]

    @contextlib.contextmanager
    def undisturbed(self):
        """Operations meanwhile meet no fault, and have no number."""
        faults, self.faults, self.counted = self.faults, {}, self.operations
        yield
        self.faults, self.operations = faults, self.counted

    def travel(self):
        clock, arrived = self.clock, asyncio.Future(loop=self.clock)
        clock.call_at(clock.now + 1e-6 + self._latency * self.random.random(), resolve, arrived)
        return arrived

    def fault_in(self, process, batch):
        """Count these operations. Gives the place and kind of the fault among them, if any."""
        assert self.operations < _MOST_OPERATIONS, "the store is being called in a busy loop"
        for at, op in enumerate(batch):
            if not isinstance(op, ops.Tidy):
                self.operations += 1
                if fault := self.faults.pop(self.operations - 1, None):
                    self.note(process, op, f"<<< {fault}")
                    return at, fault
        return 0, None

    def strike(self, fault, process):
        self.struck.append(fault)
        self.struck_at.append(self.clock.now)
        loop = asyncio.get_running_loop()
        match fault:
            case "lost_reply" | "late_request":
                process.unsure_until = self.clock.now + 1
                return
            case "crash_before" | "crash_after":
                process.doubt(0)
                process.kill()
            case "outage":
                process.doubt(2 * LEASE)
                process.offline_until = self.clock.now + 1.5 * LEASE
            case "stolen_lease":
                # The store's clock leaps, so every lease lapses while its holder trusts it. This
                # holder's operation arrives once a rival has had time to take over.
                for other in self.processes:
                    if other is process or (other.job and other.has_runs):
                        other.doubt(LEASE)
                self.backend.leap += LEASE + 0.1
                process.connected.clear()
                loop.call_later(0.03, process.connected.set)
            case "cancel":
                process.cancelled = self.ledger.moment()
                process.job.cancel()
                if self.operations % 2:  # A second cancel pierces any shield.
                    loop.call_later(0.001, process.job.cancel)
        self._rescue(process, fault)

    def note(self, process, *what):
        self.notes.append((self.clock.now, process.name, what))

    def story(self):
        """Everything that happened, in order."""
        lines = [(call.began[0], str(call)) for call in self.ledger.calls]
        for at, name, what in self.notes:
            text = " ".join(str(part)[:400] for part in what)
            lines.append((at, f"{at:8.4f}                 {name}: {text}"))
        lines.sort(key=lambda line: line[0])
        return "\n".join(text for _, text in lines[:400])

    @contextlib.asynccontextmanager
    async def running(self):
        with self.backend.serving(self.clock, punctual=not self._latency):
            try:
                yield
            finally:
                self.faults.clear()
                for process in self.processes:
                    process.leave()
                lives = [process.life for process in self.processes]
                await asyncio.wait([*lives, *self.stragglers], timeout=120)
        for process in self.processes:
            assert process.life.done(), f"the runtime of {process.name} never closed"
            process.life.result()
