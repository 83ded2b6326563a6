"""One node at one path: the protocol that every kind of node follows."""

import logging
from collections.abc import Iterable
from typing import Any, TypeAlias

from asyncreactor.definition.expressions import Env
from asyncreactor.definition.node import Node
from asyncreactor.definition.plan import Plan
from asyncreactor.engine import wait_limits
from asyncreactor.engine.arguments import Arguments, N
from asyncreactor.engine.boundary import FailureBoundary
from asyncreactor.engine.context import RunContext, stop_going_forward
from asyncreactor.engine.pauses import Pause
from asyncreactor.engine.phase import Cut, Phase
from asyncreactor.engine.ports import DONE, STOPPED, NodeGates, Verdict
from asyncreactor.engine.user_code import INTERRUPTIONS
from asyncreactor.engine.waits import Sleeper
from asyncreactor.errors import IncompatibleRun, StoreUnavailable
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import Log
from asyncreactor.journal.pages import UnreadablePage
from asyncreactor.journal.paths import lineage, pattern
from asyncreactor.values.failures import ErrorInfo
from asyncreactor.values.packed import Packed, Value
from asyncreactor.values.wire import NONE


class Activity(Arguments[N]):
    """It may be made anew at any moment, so each method goes on from what the journal says.

    A kind of node overrides the first group of methods, and uses the others.
    """

    __slots__ = ("awake", "boundary", "broken", "gates", "index", "log", "parent")

    def __init__(
        self, run: RunContext, parent: "Child | None", node: N, path: str, env: Env, log: Log
    ) -> None:
        self.run = run
        self.parent = parent
        self.node = node
        self.path = path
        self.env = env
        #: The log that has its records.
        self.log = log
        self.state = log.state(path)
        self.boundary: FailureBoundary = (
            FailureBoundary(run.phase, None, path, log) if parent is None else parent.boundary
        )
        self.index: int | None = None if parent is None else parent.index
        self.args = self._to_store = None
        self.gates: NodeGates | None = None
        self.awake = False
        #: Whether it, or a node within it, has just failed.
        self.broken = False

    # What a kind of node does.

    async def forward(self) -> Verdict:
        """Go as far as possible. Before a verdict of waiting, ask `run.waits` for a wake-up."""
        raise NotImplementedError

    async def rollback(self, undo: bool) -> None:
        """Compensate the steps that have no result, and with `undo` also undo those that have."""

    def withdraw(self) -> None:
        """Stop waiting, here and in the nodes within. `forward` will not be called again."""
        self.run.waits.clear(self)
        for child in self.waiting():
            child.withdraw()

    async def value(self) -> Value | None:
        """The result of a node that is done, or `None` if it is still to come."""
        return Packed(self.node.shape, self.state.value, self.path)

    def wake_when_ready(self, reader: Sleeper) -> None:
        """For a node with a `late_result`: wake the reader when `value` may have it."""

    def waiting(self) -> Iterable["Child"]:
        """The activities directly within it whose last verdict was one of waiting."""
        return ()

    def woke(self, child: "Child") -> None:
        self.wake()

    def paused(self, until: int = 0) -> list[Pause]:
        """The interrupts that it waits for. `until` is a deadline around it, if there is one."""
        return [pause for child in self.waiting() for pause in child.paused(until)]

    @property
    def awaits_a_payload(self) -> bool:
        """Whether it has begun to wait for one, and would only go on waiting."""
        return False

    def wake_on_payload(self, sleeper: Sleeper) -> None:
        """For a node that `awaits_a_payload`: wake the sleeper when that may have changed."""

    @property
    def undo_count(self) -> int | None:
        """How many results its `undo_all` is given, once a rollback has come to that."""
        return None

    def keeps(self, child: "Child") -> bool:
        """Whether its own rollback leaves this node within it in place."""
        return False

    async def find(self, path: str) -> "Child":
        """The activity at `path`, which has begun and is not in a map's element."""
        return self

    # Nodes within a node.

    def inner(self, node: Node, path: str, env: Env, log: Log) -> "Child":
        child: Child = self.run.kinds[type(node)](self.run, self, node, path, env, log)
        return child

    def open_boundary(self) -> None:
        """From now on a failure in this node stops only this node. See `own_failure`."""
        self.boundary = FailureBoundary(self.run.phase, self.boundary, self.path, self.log)

    def own_failure(self) -> r.Tripped | None:
        """The failure that stopped a node with a boundary, if its parent may `unwind` it and go on.

        A run that is being cancelled rolls nothing back, and past a pivot the parent fails.
        """
        run, trip = self.run, self.state.trip
        if trip is None or self.parent is None or run.state.turn == "cancel":
            return None
        within = self.node.walk(self.path) if run.state.pivoted else ()
        if any(node.pivot and self.log.state(path).done for path, node in within):
            self.parent.fail_boundary(trip.culprit, trip.reactor, trip.error)
            self.record(r.Reset(run.clock.now(), self.path))  # For `recover()` to try again.
            return None
        return trip

    def retry_if_recovered(self) -> None:
        """For a node with a boundary whose failure was passed on: `recover()` tries it afresh."""
        trip = self.state.trip
        if trip is not None and trip.era != self.run.state.era and self.state.caught is None:
            self.record(r.Reset(self.run.clock.now(), self.path))

    async def unwind(self) -> None:
        """Roll back a node that has stopped, with its spawned runs and its places at gates."""
        self.withdraw()
        await self.run.spawner.withdraw(self.boundary.path)
        if self.boundary.state.trip is None or self.run.state.turn == "undo":
            await self.rollback(undo=False)  # Steps that were cut off come first, at any depth.
        await self.rollback(undo=True)
        if self.parent is not None:
            # At an ordered lock, those in line need not stop for what the run has made good.
            state, made_good = self.run.state, self.boundary.on_trip or self.state.lost
            failed = not made_good or bool(state.inside(self.path, state.leftovers))
            self.run.gates.finish(self.path, failed)

    @property
    def may_complete(self) -> bool:
        """Whether a node whose parts are all done is too. A worker that is stopping lets it be."""
        if not self.boundary.stopped:
            return True
        stopped = self.run.state.stopped or self.boundary.is_doomed
        return self.run.phase.current is Phase.DRAINING and not stopped

    # Going forward.

    def record(self, record: r.NodeRecord) -> None:
        self.run.recorder.record(self, record)

    def obstacle(self) -> Verdict | None:
        """Why it cannot go forward, if it cannot. Every `forward` begins with this."""
        state = self.state
        if state.done:
            return DONE
        if self.boundary.stopped or (self.run.phase.settling and not state.started):
            return STOPPED
        if state.failed and state.error is not None:
            if state.era == self.run.state.era:
                return self.fail_boundary(self.path, self.node.reactor, state.error)
            self.record(r.Reset(self.run.clock.now(), self.path))
        return None

    def start(self, attempt: int = 1, until: int = 0, choice: str | None = None) -> None:
        stored = keys = None
        if not self.state.started:
            if self.args is None:
                self.bind()
            stored = self._to_store
            keys = None if self.gates is None else self.gates.keys
        started = r.Started(self.run.clock.now(), self.path, attempt, stored, keys, until, choice)
        self.run.recorder.record(self, started)

    def complete(self, value: bytes = NONE, skipped: bool = False) -> Verdict:
        run = self.run
        run.recorder.record(self, r.Done(run.clock.now(), self.path, value, skipped))
        if self.node.pivot and not run.state.pivoted:
            run.recorder.note(r.Pivoted(run.clock.now()))
        if run.state.recoveries:
            run.recorder.progressed()
        return DONE

    def skip(self) -> Verdict:
        return self.complete(skipped=True)

    def halt(self, reason: str) -> Verdict:
        run = self.run
        if self.boundary.has_lost:  # The run has gone on without it.
            return STOPPED
        run.recorder.note(r.Halted(run.clock.now(), self.path, reason))
        stop_going_forward(run.phase, run.gates, run.boards, run.code)
        return STOPPED

    def wake(self) -> None:
        self.awake = True
        if self.parent is None:
            self.run.waits.wake()
        else:
            self.parent.woke(self)

    def keep_waiting(
        self,
        wait: float | None,
        what: str,
        *,
        own: bool = False,
        endless: bool = False,
        earliest: int = 0,
    ) -> bool:
        """Whether it may wait on, and is then woken when its time runs out.

        `own` says that it waits behind its own run.
        """
        run, state = self.run, self.state
        now = run.clock.now()
        since = 0 if own else state.waited or now
        keys = None if state.keys or self.gates is None else self.gates.keys
        if since != state.waited or keys:
            self.record(r.Waited(now, self.path, since, state.warned, keys))
        in_place = run.policy.has_caller and not (run.policy.parks or endless)
        limit, caller_since = None if endless else wait, run.waits.since if in_place else None
        decision = wait_limits.decide(now, since, limit, caller_since, earliest, state.warned)
        if decision.until is not None:
            run.waits.until(self, decision.until)
        if decision.warn:
            self.record(r.Waited(now, self.path, since, warned=True))
            run.failures.log(logging.WARNING, "still_waiting", path=self.path, waiting_for=what)
        return not decision.give_up

    # The user's code, and its failures.

    def raise_unless_its_own(self, error: BaseException) -> None:
        """Raise what came out of a body, if it is not that body's failure."""
        self.run.code.raise_if_interrupted(error)
        if isinstance(error, StoreUnavailable) and not (error.run_id or self.run.pages.reachable):
            raise error  # It was reading a page of this run.
        if isinstance(error, UnreadablePage):
            raise error

    def refuse(self, error: BaseException) -> Verdict:
        """Fail on an error from the plumbing around a node, unless the node is not to blame."""
        if isinstance(error, (*INTERRUPTIONS, Cut, IncompatibleRun)):
            raise error
        # If an attempt was cut off, this takes the place of the repeat that would have settled it.
        unknown = self.state.running and self.node.is_effect and not self.node.transactional
        return self.fail(self.describe(error), unknown)

    def fail(self, error: ErrorInfo, unknown: bool = False) -> Verdict:
        run = self.run
        self.record(r.Failed(run.clock.now(), self.path, error, run.state.era, unknown))
        run.recorder.progressed()
        ends_run = self.boundary.parent is None and self.boundary.state.trip is None
        expected = run.policy.has_caller or self.boundary.on_trip is not None
        level = logging.INFO if expected else logging.ERROR
        run.failures.report(level, "node_failed", error, ends_run, path=self.path)
        return self.fail_boundary(self.path, self.node.reactor, error)

    def fail_with(self, trip: r.Tripped) -> Verdict:
        """Fail with the failure of a node within it that has a boundary of its own."""
        if not (self.run.policy.has_caller or self.boundary.stopped or self.boundary.on_trip):
            ends_run, path = self.boundary.parent is None, trip.culprit
            self.run.failures.report(logging.ERROR, "node_failed", trip.error, ends_run, path=path)
        return self.fail_boundary(trip.culprit, trip.reactor, trip.error)

    def fail_boundary(self, culprit: str, reactor: str, error: ErrorInfo) -> Verdict:
        """Stop the boundary that it is in. Only the first failure there is recorded."""
        run, boundary = self.run, self.boundary
        broken: Child | None = self
        while broken is not None and broken.boundary is boundary:
            broken.broken, broken = True, broken.parent
        if boundary.state.trip is None:
            now = run.clock.now()
            record = r.Tripped(now, boundary.path, culprit, reactor, error, run.state.era)
            if boundary.parent is None:
                if run.plan.may_hold and _is_held(run.plan, culprit):
                    run.recorder.note(r.Held(now))
                run.recorder.note(record)
                stop_going_forward(run.phase, run.gates, run.boards, run.code)
            else:
                run.recorder.add(boundary.log, record)
                if boundary.on_trip is not None:
                    boundary.on_trip(record)
                run.gates.stop(boundary.path)
                run.code.cut_short()
        return STOPPED

    # Going back.

    @property
    def needs_rollback(self) -> bool:
        """Whether it has begun, and this round's rollback has yet to visit it."""
        state = self.state
        if state.skipped or not state.started:
            return False
        if state.unwound or (self.run.state.repairing and self.spared):
            return self.path in self.run.repeats.paths
        return True

    @property
    def needs_own_hook(self) -> bool:
        """The same for its own hook, whatever is left within it."""
        left_alone = self.state.unwound or (self.run.state.repairing and self.spared)
        return not left_alone or self._failed_in_an_earlier_round()

    @property
    def spared(self) -> bool:
        """Whether a repair only passes through it, as no rollback has been meant for it."""
        outer: Child | None = self
        while outer and not (outer.state.unwound or outer.path in self.run.state.leftovers):
            outer = None if outer.parent is None or outer.parent.keeps(outer) else outer.parent
        return outer is None and self.run.state.repairing

    def _failed_in_an_earlier_round(self) -> bool:
        left = self.run.state.leftovers.get(self.path)
        return left is not None and left.round < self.run.state.round

    def rolled_back(self) -> None:
        run = self.run
        if run.state.repairing and self.spared:
            return
        if run.state.leftovers and self._failed_in_an_earlier_round():
            run.recorder.note(r.Cleared(run.clock.now(), self.path))
        if not self.state.unwound:
            run.recorder.record(self, r.Unwound(run.clock.now(), self.path))
        if run.state.recoveries:
            run.recorder.progressed()


def _is_held(plan: Plan, culprit: str) -> bool:
    around = (plan.by_pattern.get(pattern(path)) for path in lineage(culprit))
    plans = [each for node in around if node and not node.late_result for each in node.plans()]
    return any(each.on_failure == "hold" for each in (plan, *plans))


Child: TypeAlias = Activity[Any]
