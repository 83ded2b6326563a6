"""One saga, run to its end through a list of faults by clients that use only the public API."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, field

import asyncreactor as ar
from tests.faults import judge
from tests.faults.building import STALL, build, plain
from tests.faults.clients import Client
from tests.faults.shapes import NAP, Flow, needs_a_worker
from tests.faults.virtual_time import simulate
from tests.faults.world import LEASE, World

RUN_ID = "run-1"
_PATIENCE = 1000
_GRACE = 0.15
#: The most seconds that a cancellation may take, when the store does not answer.
_TO_STOP = {"client": 5, "worker": _GRACE + 5.01}
_ENDED = ("completed", "failed", "halted", "cancelled")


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


@dataclass
class Ending:
    """How one run stood once everything had come to rest."""

    reactor: str
    outcome: object
    value: object
    in_place: set
    #: Every (path, reason) of a rollback failure, including those of elements.
    reported: set = field(default_factory=set)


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
        self.run_ids = [RUN_ID, *(f"run-{n + 1}" for n in range(1, trial.runs))]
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
        self.client(Client.begin)
        await self.clients_are_done()
        while self.owes_a_rescue:
            self.owes_a_rescue = False
            self.client(Client.rescue)
            await self.clients_are_done()
        world.faults.clear()
        world.counted = world.operations
        world.start("client", self.audit)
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
            self.client(Client.rescue)

    async def work(self, runtime):
        await ar.Worker(runtime, grace=_GRACE).run()

    def client(self, act):
        async def job(runtime):
            async with asyncio.TaskGroup() as group:
                for run_id in self.run_ids:
                    group.create_task(act(Client(self.trial, runtime, run_id)))

        self.world.start("client", job)

    async def audit(self, runtime):
        """Judge how things stand. Then mend the broken hooks, undo again, and judge that too."""
        world = self.world
        await self.outlast_the_victims()
        world.endings = await self.endings(runtime)
        judge.check(self.trial.saga, world, world.endings, self.run_ids)
        await self.gates_are_free(runtime)
        world.first_calls = list(world.ledger.calls)
        world.ledger.repaired = True
        for run_id in self.run_ids:
            if getattr(world.endings[run_id].outcome, "rollback_failures", None):
                left = (await runtime.get(run_id).undo()).rollback_failures
                assert all(failure.reason == "outcome_unknown" for failure in left), left
                judge.check(self.trial.saga, world, await self.endings(runtime), self.run_ids)

    async def outlast_the_victims(self):
        await asyncio.gather(*self.world.stragglers)
        while any(not call.how for call in self.world.ledger.calls):
            await asyncio.sleep(0.5)

    async def endings(self, runtime):
        found = {}
        while fresh := [summary async for summary in runtime.list() if summary.id not in found]:
            for summary in fresh:
                outcome = await self.outcome(runtime.get(summary.id))
                value = await plain(getattr(outcome, "value", None))
                found[summary.id] = ending = Ending(summary.reactor, outcome, value, set())
                ending.reported = await _reported(outcome)
                if outcome.status == "completed":  # No value has what a loser has left.
                    ending.reported |= await _reported(await runtime.get(summary.id).inspect())
        for run_id, ending in found.items():
            ending.in_place = self.world.ledger.in_place(run_id)
        return found

    async def outcome(self, run):
        """A spawned run may still be waiting for an interrupt to expire."""
        async with asyncio.timeout(_PATIENCE / 2):
            while (outcome := await run.result()).status == "paused" and run.id not in self.run_ids:
                await asyncio.sleep(NAP)
        return outcome

    async def gates_are_free(self, runtime):
        """At once after a clean run, and when the holds of the dead have lapsed after any."""
        gates = {getattr(node, "gate", None) for node in self.trial.saga.walk()} - {None}
        if gates and all(end.outcome.status in _ENDED for end in self.world.endings.values()):
            lapse = self.world.stragglers or any(p.doubts for p in self.world.processes)
            if self.world.stragglers and "ordered" in gates:
                await asyncio.sleep(STALL)  # A late request can join the line again.
            await asyncio.sleep(2 * LEASE if lapse else 0.5)
            held = [gate for gate in await runtime.gates() if gate.holders or gate.waiters]
            assert not held, f"gates are still held: {held}"


async def _reported(value):
    found = {(left.path, left.reason) for left in getattr(value, "rollback_failures", ())}
    match value:
        case ar.Success(inner):
            parts = [inner]
        case ar.Results():
            parts = [item async for item in value]
        case list() | dict():
            parts = value.values() if isinstance(value, dict) else value
        case _:
            parts = []
    return found.union(*[await _reported(part) for part in parts])
