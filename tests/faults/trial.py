"""One saga, run to its end through a list of faults by clients that use only the public API."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass

import asyncreactor as ar
from tests.faults.auditing import Audit
from tests.faults.building import build
from tests.faults.clients import Client
from tests.faults.operators import Operator, Past
from tests.faults.shapes import Flow, needs_a_worker
from tests.faults.virtual_time import simulate
from tests.faults.world import World

RUN_ID = "run-1"
_PATIENCE = 1000
_GRACE = 0.15
#: The most seconds that a cancellation may take, when the store does not answer.
_TO_STOP = {"client": 5, "worker": _GRACE + 5.01}


@dataclass(frozen=True)
class Trial:
    saga: Flow
    #: Chooses the order in which steps complete.
    pace: int = 1
    #: The number of a store operation, and what happens at it.
    faults: tuple[tuple[int, str], ...] = ()
    rescue: str = "recover"
    #: Whether the first client starts the run for a worker, instead of running it.
    queued: bool = False
    #: Whether it undoes the run once that has ended.
    regret: bool = False
    #: Whether the store and the hooks take no time, as in the reference model.
    instant: bool = False
    #: How many runs of the saga go on side by side, and compete for its gates.
    runs: int = 1
    #: Whether the runs have a label and a priority.
    filed: bool = False
    #: What an operator does once they have come to rest: repair, retry or delete.
    then: str | None = None

    @property
    def run_ids(self):
        return [RUN_ID, *(f"run-{n + 1}" for n in range(1, self.runs))]


def play(trial, backend):
    """Run the trial and judge it. Returns the world, for further questions."""
    return simulate(_Director(trial, backend).main)


@dataclass
class _Line:
    """A traceback is dear to format, and is read only if the trial fails."""

    record: logging.LogRecord

    def __str__(self):
        return logging.Formatter().format(self.record)


class _Director(logging.Handler):
    def __init__(self, trial, backend):
        super().__init__()
        self.trial, self.backend = trial, backend
        self.mishaps, self.owes_a_rescue = [], False

    def emit(self, record):
        self.world.notes.append((self.world.clock.now, "log", (_Line(record),)))

    async def main(self, clock):
        trial = self.trial
        world = self.world = World(clock, self.backend, build(trial.saga), trial, self.rescue)
        asyncio.get_running_loop().set_exception_handler(lambda _, what: self.mishaps.append(what))
        try:
            with self.keeping_the_log():
                async with world.running():
                    await self.direct()
            assert not self.mishaps, f"the event loop complained: {self.mishaps}"
            left = asyncio.all_tasks() - {asyncio.current_task()}
            assert not left, f"tasks outlived their runtimes: {left}"
        except BaseException as error:
            error.add_note(f"{trial}\n{world.story()}")
            raise
        return world

    @contextlib.contextmanager
    def keeping_the_log(self):
        logger = logging.getLogger("asyncreactor")
        propagates, logger.propagate = logger.propagate, False
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.propagate = propagates
            logger.removeHandler(self)

    async def direct(self):
        world, trial = self.world, self.trial
        if trial.queued or needs_a_worker(trial.saga):
            world.start("worker", self.work)
        await self.act(Client, mends=trial.then != "repair")
        if trial.then:
            world.past = Past(trial, world)
            if trial.then == "retry" and not any(p.role == "worker" for p in world.processes):
                world.start("worker", self.work)
            await self.act(Operator, mends=True)

    async def act(self, cast, *, mends):
        """Clients of this class act, and meet the faults. The audit that follows meets none."""
        world, self.cast = self.world, cast
        self.client(cast.begin)
        await self.clients_are_done()
        while self.owes_a_rescue:
            self.owes_a_rescue = False
            self.client(cast.rescue)
            await self.clients_are_done()
        with world.undisturbed():
            world.start("client", lambda runtime: Audit(self.trial, world, runtime).make(mends))
            await self.clients_are_done()

    async def clients_are_done(self):
        processes = self.world.processes
        while busy := [p for p in processes if p.role == "client" and not p.idle.is_set()]:
            try:
                await asyncio.wait_for(busy[0].idle.wait(), _PATIENCE)
            except TimeoutError:
                raise AssertionError(f"{busy[0].name} is stuck") from None
            for process in processes:
                if process.idle.is_set() and not process.dead:
                    if process.job.cancelled():
                        assert process.cancelled, f"{process.name} was cancelled by nobody"
                        late = process.job_ended - process.cancelled[0] > _TO_STOP[process.role]
                        assert not late, f"{process.name} was slow to be cancelled"
                    else:
                        process.job.result()

    def rescue(self, victim, fault):
        """In a storm of faults, a crowd of rescuers would only wait, and draw the faults off."""
        world = self.world
        for process in world.processes:
            if process.idle.is_set() and not process.has_runs:
                process.leave()
        able = [process.role for process in world.processes if process.able]
        if (victim.role == "worker" or self.trial.rescue == "worker") and able.count("worker") < 2:
            world.start("worker", self.work)
        self.owes_a_rescue = able.count("client") >= 2
        if not self.owes_a_rescue:
            self.client(self.cast.rescue)

    async def work(self, runtime):
        await ar.Worker(runtime, grace=_GRACE).run()

    def client(self, act):
        cast = self.cast

        async def job(runtime):
            async with asyncio.TaskGroup() as group:
                for run_id in self.trial.run_ids:
                    group.create_task(act(cast(self.trial, runtime, run_id)))

        self.world.start("client", job)
