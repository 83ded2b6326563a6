"""A step whose writes commit with its result, in the application's database.

Only a start that was cut off can have an unknown outcome, and that is settled before anything else
is recorded of the step. So a step that has failed has not committed, and never will.
"""

import asyncio
from contextlib import suppress
from typing import Any

from asyncreactor.engine.attempt import Attempt
from asyncreactor.engine.context import RunContext
from asyncreactor.engine.nodes.compose import Scope
from asyncreactor.engine.nodes.step import Step
from asyncreactor.engine.phase import Cut
from asyncreactor.engine.ports import DONE, Verdict
from asyncreactor.errors import Skip
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import Log
from asyncreactor.values.wire import NONE


class _BadResult(Exception):
    """Carries the error of a result that cannot be stored past the retry policy."""


class _Doomed(Exception):
    """A cancellable step got its connection too late."""


class Transaction(Step):
    __slots__ = ()

    async def forward(self) -> Verdict:
        if self.state.running and self.obstacle() is None and await self.settle():
            return DONE
        return await super().forward()

    async def settle(self) -> bool:
        """Complete with what a start that was cut off committed, if it did, and leave the gates."""
        value = await self.run.transactions.settle(self.path, "step", self.state.unknown)
        if value is None:
            return False
        code = self.node.code
        if code.gates and self.gates is None:
            with suppress(Exception):  # A gate that was added since may have no key for it.
                self.gates = self.run.gates.for_node(self, code.gates, code.body.defaults)
        self.complete(value)
        if self.gates is not None:
            self.gates.inherit()
            self.gates.leave()
        return True

    async def _attempt(self, arguments: dict[str, Any]) -> None:
        run, node, path, state = self.run, self.node, self.path, self.state
        context = Attempt(self, node.code.body, "step", state.attempt + state.spent)
        limit: asyncio.Timeout | None = None
        unused, may_commit = [arguments], False

        async def work(session: Any) -> bytes:
            nonlocal limit, may_commit
            if node.code.cancellable and self._is_doomed():
                raise _Doomed
            given = unused.pop() if unused else self.arguments()
            async with asyncio.timeout(node.timeout) as limit:
                with self._open_to_cancelling(limit):
                    result = await context.call_in(session, node.code.body, given, self.describe)
            may_commit = True
            try:
                return self._stored(result)
            except Exception as error:
                raise _BadResult(error) from None

        if state.error is not None:
            run.failures.book.let_go(state.error.id)
        try:
            await self._begin(context.attempt)
            outcome = await run.transactions.commit(path, "step", state.unknown, work)
        finally:
            context.activity = None
            if not may_commit:
                self._end_doubt()
        if isinstance(outcome, BaseException):
            self.raise_unless_its_own(outcome)
        del run.code.in_flight[path]
        if isinstance(outcome, bytes):
            await run.recorder.make_room(len(outcome))
            self.complete(outcome)
        elif outcome is not None:  # Otherwise the next start has a number that is not shut out.
            self._ended_with(outcome, limit if limit is not None and limit.expired() else None)

    async def _begin(self, attempt: int) -> None:
        run = self.run
        if self.gates is not None:
            await self.gates.secure(in_doubt=True)
        run.code.in_flight[self.path] = None
        self.start(attempt)
        await run.recorder.flush()
        if run.phase.cancelled or run.recorder.revoked:
            if run.recorder.revoked:
                self.record(r.Withdrawn(run.clock.now(), self.path))
            raise Cut

    def _end_doubt(self) -> None:
        if self.gates is not None:
            self.gates.end_doubt()

    def _ended_with(self, error: BaseException, expired: asyncio.Timeout | None) -> None:
        """Nothing was committed."""
        self._end_doubt()
        if isinstance(error, _Doomed):
            self.record(r.Withdrawn(self.run.clock.now(), self.path))
        elif isinstance(error, _BadResult):
            self.fail(self.describe(error.args[0]))
        elif isinstance(error, Skip):
            try:
                self.complete(NONE if error.value is None else self._stored(error.value), True)
            except Exception as problem:
                self.fail(self.describe(problem))
        else:
            self._raised(error, expired)

    async def rollback(self, undo: bool) -> None:
        if self.state.running and self.needs_rollback and not await self.settle():
            self.record(r.CutShort(self.run.clock.now(), self.path, self._cause()))
        await super().rollback(undo)


async def settle_pivots(run: RunContext, log: Log) -> None:
    """A pivot that was cut off may have committed, and then there must be no rollback."""
    for path, node in run.plan.walk():
        if node.pivot and node.transactional and log.state(path).running:
            pivot = await Scope.of_run(run, log).find(path)
            assert isinstance(pivot, Transaction)
            await pivot.settle()
