"""What an operator does with runs that have come to rest, and what must be true afterwards.

A retried run begins a new life, and so does the id of a deleted one. The ledger forgets the old
life, so the judge asks of the new one all that it asks of a first.
"""

import contextlib

import asyncreactor as ar
from tests.faults.auditing import ENDED
from tests.faults.clients import Client
from tests.faults.judge import check_mended
from tests.faults.shapes import Loop, Spawn

ACTIONS = ("repair", "retry", "delete")
_ALLOWED = {"repair": ENDED, "retry": ("failed", "cancelled"), "delete": ENDED}


class Past:
    """The runs as the operator finds them. Making it clears the ledger for their new lives."""

    def __init__(self, trial, world):
        self.trial, self.world, self.endings = trial, world, world.latest
        self.operations = world.operations
        self.allowed = {
            run_id
            for run_id in trial.run_ids
            if self.endings[run_id].outcome.status in _ALLOWED[trial.then]
        }
        self.renewed = set() if trial.then == "repair" else self.allowed
        gone = {i for i in self.endings if i.partition("/")[0] in self.renewed}
        self.spawned = gone - self.renewed
        self.calls = world.ledger.forget(gone)
        self.untouched = len(world.ledger.calls)
        world.ledger.repaired = trial.then == "repair"
        world.told = [told for told in world.told if told.run_id not in gone]
        world.undo_asked -= gone
        world.mended = (world.mended | self.allowed) - gone

    def is_of(self, summary):
        return summary.created == self.endings[summary.id].summary.created

    def has_lasting_work(self, run_id):
        """Whether it has left something that a retry would do a second time."""
        ending = self.endings[run_id]
        children = {i for i in self.spawned if i.rpartition("/")[0] == run_id}
        begun = children & {call.run_id for call in self.calls}
        stays = any(self.endings[child].outcome.status != "failed" for child in begun)
        return stays or bool(ending.in_place and not ending.reported)

    async def check(self, runtime):
        world, then = self.world, self.trial.then
        since = world.ledger.calls[self.untouched :]
        reused = {call.key for call in self.calls} & {call.key for call in since}
        assert not reused, "a new life has an idempotency key of the old one"
        for run_id in self.trial.run_ids:
            before, after = self.endings[run_id], world.endings[run_id]
            verbs = {call.verb for call in since if call.run_id == run_id}
            assert self.is_of(after.summary) != (run_id in self.renewed), f"{then} of {run_id}"
            if run_id in self.renewed:
                earlier = [each.status for each in (await runtime.get(run_id).inspect()).earlier]
                assert earlier == [before.outcome.status] * (then == "retry"), earlier
            elif run_id in self.allowed:
                assert "run" not in verbs, "a repair ran a step"
                check_mended(before, after)
            else:
                assert (after.outcome.status, verbs) == (before.outcome.status, set()), verbs


class Operator(Client):
    """A rescuer cannot know how far the victim got, so each looks first, and gives the revision."""

    async def begin(self):
        with self._giving_up():
            if await self._operate():
                await self._see_through(
                    self.run.result if self.trial.then == "retry" else self.flow.run
                )

    async def rescue(self):
        with self._giving_up():
            if await self._operate():
                await super().rescue()

    async def _operate(self):
        """True if the run has a new life to be seen through."""
        past, action = self.world.past, getattr(self.run, self.trial.then)
        if self.run.id not in past.allowed:
            with contextlib.suppress(ar.InvalidState):
                await action()
                raise AssertionError(f"{self.trial.then}() was not refused")
        elif self.trial.then == "repair":
            self.world.told.append(await action())
        else:
            while await self._end_its_life():
                pass
        return self.run.id in past.renewed

    async def _end_its_life(self):
        """False once the old life is over."""
        try:
            report = await self.run.inspect()
            if not self.world.past.is_of(report.summary):
                return False
            if report.rollback_failures and report.summary.attention:
                await self.run.dismiss(revision=report.summary.revision)
            else:
                await getattr(self, f"_{self.trial.then}")(report.summary.revision)
        except ar.RunChanged as error:
            self.world.note(self.process, repr(error))
        except ar.RunNotFound:
            assert self.trial.then == "delete", "the store has lost a run that was being retried"
            return False
        return True

    async def _retry(self, revision):
        try:
            await self.run.retry(revision=revision)
        except ar.InvalidState as error:
            if "Force it" not in str(error):
                raise
            assert any(map(_can_last, self.trial.saga.walk())), error
            await self.run.retry(force=True, revision=revision)
        else:
            assert not self.world.past.has_lasting_work(self.run.id), "it was not refused"

    async def _delete(self, revision):
        await self.run.delete(revision=revision)


def _can_last(node):
    final = isinstance(node, Loop) and node.final
    return final or isinstance(node, Spawn) or getattr(node, "pivot", False)
