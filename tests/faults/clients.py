"""What a careful user does with one run, through the public API alone."""

import asyncio
import contextlib

import asyncreactor as ar
from tests.faults.faulty_store import HICCUPS
from tests.faults.shapes import by_name, last_name
from tests.faults.world import CURRENT, LEASE

#: What a new process does about a fault: it calls `recover()` or `undo()`, waits for a worker to
#: act, runs the same id again, or calls `cancel()` and then `undo()`.
RESCUES = ("recover", "undo", "worker", "join", "cancel")


class Client:
    def __init__(self, trial, runtime, run_id):
        self.trial, self.process = trial, CURRENT.get()
        self.world = self.process.world
        self.flow = self.world.flow.using(id=run_id, runtime=runtime)
        if trial.filed:
            self.flow = self.flow.using(labels={"own": run_id}, priority=int(run_id[-1]))
        self.runtime, self.run = runtime, runtime.get(run_id)

    async def begin(self):
        with self._giving_up():
            if self.trial.queued:
                await self.flow.start()
            await self._see_through(self.run.result if self.trial.queued else self.flow.run)
            if self.trial.regret:
                await self._see_through(self._undo)

    async def rescue(self):
        begun = any(call.run_id == self.run.id for call in self.world.ledger.calls)
        acts = (self.run.recover, self._undo, self.run.result, self.flow.run, self._cancel)
        with self._giving_up():
            try:
                await self._see_through(acts[RESCUES.index(self.trial.rescue)])
            except ar.RunNotFound:  # The fault came before the run was stored, or admitted.
                assert not begun, "the store has lost a run that had begun"
                await self._see_through(self.flow.run)

    @contextlib.contextmanager
    def _giving_up(self):
        """A client that a fault has touched may leave the run to that fault's rescuer."""
        try:
            yield
        except (ar.LeaseLost, ar.StoreUnavailable) as error:
            self.world.note(self.process, repr(error))
            # The store knows a repeated release only until another owner has let go as well.
            overtaken = self.process.unsure_until > self.world.clock.now and self.trial.faults[1:]
            if not (self.process.doubts or (overtaken and isinstance(error, ar.LeaseLost))):
                raise

    async def _undo(self):
        self.world.undo_asked.add(self.run.id)
        outcome = await self.run.undo()
        assert outcome.status in ("cancelled", "failed", "aborted"), f"undo() gave {outcome}"
        return outcome

    async def _cancel(self):
        self.world.undo_asked.add(self.run.id)
        with contextlib.suppress(ar.InvalidState):  # It has ended, or is rolling back.
            await self.run.cancel()
        await asyncio.sleep(self.world.random.choice([0, 0.3, 2]))
        return await self._undo()

    async def _see_through(self, act):
        """Until the run has ended, or is stuck past its pivot."""
        run, world, recoveries, faults_met = self.run, self.world, 0, 0
        for _ in range(1000):
            try:
                outcome = await act()
            except (ar.InvalidState, ar.AlreadyResumed, ar.InterruptExpired) as error:
                # Another client got there first, or the pivot is passed.
                world.note(self.process, repr(error))
                outcome = None
            else:
                world.note(self.process, outcome)
                world.told.append(outcome)
            faults = sum(fault not in HICCUPS for fault in world.struck)
            match outcome:
                case ar.Paused(waiting=waiting):
                    act = self._answer(waiting)
                case ar.Pending() | None:
                    await asyncio.sleep(0.1)
                    act = self._wait
                case ar.Aborted() if faults > faults_met or (faults and recoveries < 3):
                    recoveries, faults_met = recoveries + 1 if faults == faults_met else 1, faults
                    given_up = "no progress" in str(outcome.cause)  # No worker will try again.
                    by_hand = self.trial.saga.on_abort == "keep" or given_up
                    act = run.recover if by_hand else self._wait_a_lease
                case _:
                    return
        raise AssertionError(f"the run is still {await run.status()}")

    async def _wait(self):
        """With no worker, a run that its owner has left needs someone to take it up."""
        served = any(process.role == "worker" for process in self.world.processes)
        return await (self.run.result() if served else self.run.recover())

    async def _wait_a_lease(self):
        await asyncio.sleep(LEASE)
        if self.trial.saga.on_abort == "undo" and (await self.run.inspect()).pivoted:
            return await self.run.recover()  # No worker will undo it.
        return await self.run.result()

    def _answer(self, waiting):
        async def act():
            shapes = by_name(self.trial.saga)
            asked = {path: shapes[last_name(path)] for path in waiting}
            if paths := [path for path, it in asked.items() if not (it.expires or it.ignored)]:
                shape, path, now = asked[min(paths)], min(paths), self.world.clock.now
                if not shape.by_name:
                    return await self._resume(path, shape.answer(path))
                same = " ".join(sorted(each for each in paths if asked[each] is shape))
                if await self.run.send(shape.name, shape.answer(path), id=same):
                    self.world.answers.append((now, shape.name))
            await asyncio.sleep(0.23)
            return await self.run.result()

        return act

    async def _resume(self, path, payload):
        self.world.answers.append(answer := (self.world.clock.now, path))
        try:
            return await self.run.resume(path, payload)
        except ar.InterruptExpired:
            self.world.answers.remove(answer)
            raise
