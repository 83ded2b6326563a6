"""Looks at how the runs of a trial stand, through the public API, and has the judge check that."""

import asyncio
from dataclasses import dataclass, field

import asyncreactor as ar
from tests.faults import judge
from tests.faults.building import STALL, plain
from tests.faults.shapes import NAP
from tests.faults.world import LEASE

ENDED = ("completed", "failed", "halted", "cancelled")
_PATIENCE = 500


@dataclass
class Ending:
    """How one run stood once everything had come to rest."""

    summary: ar.RunSummary
    outcome: object
    value: object
    #: Every (path, reason) of a rollback failure, including those of elements.
    reported: set
    in_place: set = field(default_factory=set)
    spawned: set = field(default_factory=set)


class Audit:
    def __init__(self, trial, world, runtime):
        self.trial, self.world, self.runtime = trial, world, runtime

    async def make(self, mends):
        """Judge how things stand. Then mend the broken hooks, repeat them, and judge that too."""
        world = self.world
        await self._outlast_the_victims()
        world.endings = world.latest = await self._judged()
        if world.past:
            await world.past.check(self.runtime)
        await self._labels_find_their_runs()
        await self._gates_are_free()
        world.first_calls = list(world.ledger.calls)
        world.ledger.repaired = True
        for run_id in self.trial.run_ids if mends else ():
            await self._mend(self.runtime.get(run_id), world.endings[run_id])

    async def _mend(self, run, before):
        status = before.outcome.status
        if before.reported and status in ENDED:
            # Only a repair goes into the finished turns of a final loop.
            final = any(getattr(node, "final", False) for node in self.trial.saga.walk())
            undoes = status in ("failed", "cancelled") and not final
            await (run.undo() if undoes else run.repair())
            self.world.mended.add(run.id)
            self.world.latest = await self._judged()
            judge.check_mended(before, self.world.latest[run.id])

    async def _outlast_the_victims(self):
        await asyncio.gather(*self.world.stragglers)
        while any(not call.how for call in self.world.ledger.calls):
            await asyncio.sleep(0.5)

    async def _judged(self):
        world, found = self.world, {}
        old = world.past.spawned if world.past else ()
        while fresh := [s async for s in self.runtime.list() if not (s.id in found or s.id in old)]:
            for summary in fresh:
                found[summary.id] = await self._ending(summary)
        for run_id, ending in found.items():
            ending.in_place = world.ledger.in_place(run_id)
        judge.check(self.trial.saga, world, found, self.trial.run_ids)
        return found

    async def _ending(self, summary):
        run = self.runtime.get(summary.id)
        outcome = await self._outcome(run)
        value = await plain(getattr(outcome, "value", None))
        # A value has what its elements had left at the time, and never what a loser has left.
        stays = outcome.status in ("completed", "halted")
        reported = set() if stays and run.id in self.world.mended else await _reported(outcome)
        if stays:
            reported |= await _reported(await run.inspect())
        return Ending(summary, outcome, value, reported)

    async def _outcome(self, run):
        """A spawned run may still be waiting for an interrupt to expire."""
        spawned = run.id not in self.trial.run_ids
        async with asyncio.timeout(_PATIENCE):
            while (outcome := await run.result()).status == "paused" and spawned:
                await asyncio.sleep(NAP)
        return outcome

    async def _labels_find_their_runs(self):
        for run_id in self.trial.run_ids if self.trial.filed else ():
            listed = self.runtime.list(labels={"own": run_id})
            found = [(each.id, each.priority) async for each in listed if "/" not in each.id]
            assert found == [(run_id, int(run_id[-1]))], f"the label of {run_id} finds {found}"

    async def _gates_are_free(self):
        """At once after a clean run, and when the holds of the dead have lapsed after any."""
        world = self.world
        gates = {getattr(node, "gate", None) for node in self.trial.saga.walk()} - {None}
        if not gates or any(end.outcome.status not in ENDED for end in world.endings.values()):
            return
        await asyncio.sleep(0.5)
        if world.stragglers or any(process.doubts for process in world.processes):
            absent = any(p.cut_off and not p.dead for p in world.processes)
            if absent or await self._held():
                await asyncio.sleep(2 * LEASE)
        # A late request can join the line again. So can a replaced owner, and then fail to leave.
        late = world.stragglers or ("stolen_lease" in world.struck[:-1])
        if late and "ordered" in gates and await self._held():
            await asyncio.sleep(STALL)
        assert not (held := await self._held()), f"gates are still held: {held}"

    async def _held(self):
        """Two late requests can join a gate and stay for good, until a waiter looks into it."""
        gates = [g for g in await self.runtime.gates() if self.world.late_at_gates.count(g.id) < 2]
        return [gate for gate in gates if gate.holders or gate.waiters]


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
