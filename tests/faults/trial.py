"""One saga, run to its end through a list of faults by clients that use only the public API."""

import asyncio
import contextlib
import logging
import uuid
from dataclasses import dataclass, field

import asyncreactor as ar
from tests.faults import judge
from tests.faults.building import build, plain
from tests.faults.faulty_store import Backend
from tests.faults.shapes import Flow, by_name, last_name, needs_a_worker
from tests.faults.virtual_time import simulate
from tests.faults.world import LEASE, World
from tests.support.shared_redis import delete_namespace

RUN_ID = "run-1"
SQLITE = "memory://"
RESCUES = ("recover", "undo", "worker")
_PATIENCE = 300
_ENDED = ("completed", "failed", "halted", "cancelled")


@dataclass(frozen=True)
class Trial:
    saga: Flow
    #: Chooses the order in which steps complete.
    pace: int = 1
    #: The number of a store operation, and what happens at it.
    faults: tuple[tuple[int, str], ...] = ()
    #: What a new process does about a fault: carry the run on, undo it, or leave it to a worker.
    rescue: str = "recover"
    #: Whether the first client starts the run for a worker, instead of running it.
    queued: bool = False
    #: Whether it undoes the run once that has ended.
    regret: bool = False
    #: Whether the store and the hooks take no time, as in the reference model.
    instant: bool = False


@dataclass
class Ending:
    """How one run stood once everything had come to rest."""

    reactor: str
    outcome: object
    value: object
    in_place: set
    #: Every (path, reason) of a rollback failure, including those of elements.
    reported: set = field(default_factory=set)


def play(trial, url=SQLITE):
    """Run the trial and judge it. Returns the world, for further questions."""
    namespace = f"faults-{uuid.uuid4().hex}"
    try:
        return simulate(_Director(trial, url, namespace).main)
    finally:
        if url != SQLITE:
            delete_namespace(url, namespace)


class _Director(logging.Handler):
    def __init__(self, trial, url, namespace):
        super().__init__()
        self.trial, self.url, self.namespace = trial, url, namespace
        self.shapes = by_name(trial.saga)
        self.undo_asked = False
        self.mishaps = []

    def emit(self, record):
        self.world.notes.append((self.world.clock.now, "log", (self.format(record),)))

    async def main(self, clock):
        trial = self.trial
        separator = "&" if "?" in self.url else "?"
        url = self.url if self.url == SQLITE else f"{self.url}{separator}partitions=2"
        backend = Backend(url, self.namespace, clock)
        world = self.world = World(clock, backend, build(trial.saga), trial, self.rescue)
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
        world.start("client", self.first_client)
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
                    else:
                        process.job.result()

    def rescue(self, victim, fault):
        if victim.role == "worker" or self.trial.rescue == "worker":
            self.world.start("worker", self.work)
        self.world.start("client", self.rescuer)

    async def work(self, runtime):
        await ar.Worker(runtime, grace=0.15).run()

    async def first_client(self, runtime):
        flow = self.world.flow.using(id=RUN_ID, runtime=runtime)
        with self.giving_up(runtime):
            if self.trial.queued:
                await flow.start()
            await self.see_through(
                runtime, runtime.get(RUN_ID).result if self.trial.queued else flow.run
            )
            if self.trial.regret:
                await self.see_through(runtime, lambda: self.undo(runtime))

    async def rescuer(self, runtime):
        async def join():
            return await self.world.flow.using(id=RUN_ID, runtime=runtime).run()

        first = {
            "recover": runtime.get(RUN_ID).recover,
            "undo": lambda: self.undo(runtime),
            "worker": runtime.get(RUN_ID).result,
        }[self.trial.rescue]
        with self.giving_up(runtime):
            try:
                await self.see_through(runtime, first)
            except ar.RunNotFound:  # The fault came before the run was stored.
                await self.see_through(runtime, join)

    @contextlib.contextmanager
    def giving_up(self, runtime):
        """A client that a fault has touched may leave the run to that fault's rescuer."""
        try:
            yield
        except (ar.LeaseLost, ar.StoreUnavailable, ar.Busy) as error:
            process = next(p for p in self.world.processes if p.job is asyncio.current_task())
            self.world.note(process, repr(error))
            if not process.doubts:
                raise

    async def undo(self, runtime):
        self.undo_asked = True
        return await runtime.get(RUN_ID).undo()

    async def see_through(self, runtime, act):
        """Do what a careful user would, until the run has ended or is stuck past its pivot."""
        run, recoveries = runtime.get(RUN_ID), 0
        process = next(p for p in self.world.processes if p.job is asyncio.current_task())
        for _ in range(100):
            try:
                outcome = await act()
            except (ar.InvalidState, ar.AlreadyResumed) as error:
                # Another client got there first, or the pivot is passed.
                self.world.note(process, repr(error))
                await asyncio.sleep(0.1)
                act = run.recover if await run.status() == "running" else run.result
                continue
            self.world.note(process, outcome)
            match outcome:
                case ar.Paused(waiting=waiting):
                    act = self.answer(run, waiting)
                case ar.Pending():
                    await asyncio.sleep(0.1)
                    act = self.wait_for(run)
                case ar.Aborted() if self.trial.saga.on_abort != "keep":
                    self.undo_asked |= self.trial.saga.on_abort == "undo"
                    await asyncio.sleep(0.5)
                    act = run.result
                case ar.Aborted() if recoveries < len(self.world.struck):
                    act, recoveries = run.recover, recoveries + 1
                case _:
                    return outcome
        raise AssertionError(f"the run is still {await run.status()}")

    def wait_for(self, run):
        async def result():
            # With no worker, a run that its owner left needs someone to take it up.
            if not any(process.role == "worker" for process in self.world.processes):
                return await run.recover()
            return await run.result()

        return result

    def answer(self, run, waiting):
        async def act():
            if paths := [path for path in waiting if not self.shapes[last_name(path)].expires]:
                return await run.resume(min(paths), f"answer to {min(paths)}")
            await asyncio.sleep(0.2)
            return await run.result()

        return act

    async def audit(self, runtime):
        """Judge how things stand. Then mend the broken hooks, undo again, and judge that too."""
        world, run = self.world, runtime.get(RUN_ID)
        if world.struck:
            await self.outlast_the_victims()
        world.endings = await self.endings(runtime)
        judge.check(self.trial.saga, world, world.endings, RUN_ID, self.undo_asked)
        await self.gates_are_free(runtime)
        world.first_calls = list(world.ledger.calls)
        if getattr(world.endings[RUN_ID].outcome, "rollback_failures", None):
            world.ledger.repaired = True
            await run.undo()
            endings = await self.endings(runtime)
            judge.check(self.trial.saga, world, endings, RUN_ID, self.undo_asked)
            assert {reason for _, reason in endings[RUN_ID].reported} <= {"outcome_unknown"}

    async def outlast_the_victims(self):
        while any(not call.how for call in self.world.ledger.calls):
            await asyncio.sleep(0.5)

    async def endings(self, runtime):
        found = {}
        while fresh := [summary async for summary in runtime.list() if summary.id not in found]:
            for summary in fresh:
                outcome = await runtime.get(summary.id).result(timeout=_PATIENCE / 2)
                value = await plain(getattr(outcome, "value", None))
                found[summary.id] = ending = Ending(summary.reactor, outcome, value, set())
                ending.reported = await _reported(outcome)
        for run_id, ending in found.items():
            ending.in_place = self.world.ledger.in_place(run_id)
        return found

    async def gates_are_free(self, runtime):
        """At once after a clean run, and when the holds of the dead have lapsed after any."""
        gated = any(getattr(node, "gate", None) for node in self.trial.saga.walk())
        if gated and self.world.endings[RUN_ID].outcome.status in _ENDED:
            lapse = any(process.doubts for process in self.world.processes)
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
