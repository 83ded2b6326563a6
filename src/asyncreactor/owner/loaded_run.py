"""Puts together the parts that one run needs while this process has its lease."""

import logging
from contextlib import AbstractContextManager
from typing import Protocol

from asyncreactor.connection.lease import Lease
from asyncreactor.definition.plan import Plan
from asyncreactor.engine.context import RunContext, stop_going_forward
from asyncreactor.engine.failures import Failures
from asyncreactor.engine.kinds import KINDS
from asyncreactor.engine.nodes.compose import Scope
from asyncreactor.engine.phase import Cut, Phase, RunPhase
from asyncreactor.engine.ports import Transactions
from asyncreactor.engine.tasks import RunTasks
from asyncreactor.engine.user_code import UserCode
from asyncreactor.engine.waits import Waits
from asyncreactor.errors import IncompatibleRun, ReactorError, RunNotFound, StoreUnavailable
from asyncreactor.gating.place import GateClient
from asyncreactor.gating.places import Places
from asyncreactor.gating.run_gates import RunGates
from asyncreactor.gating.waiting import Waiter, Waiting
from asyncreactor.journal.inbox import Inbox
from asyncreactor.journal.logs import Journal
from asyncreactor.journal.state import Repeats, repeats_of
from asyncreactor.owner.boards import Boards
from asyncreactor.owner.forgetting import forget_turns
from asyncreactor.owner.interrupts import Interrupts
from asyncreactor.owner.mailbox import Mailbox
from asyncreactor.owner.observer import Observer
from asyncreactor.owner.page_reader import PageReader
from asyncreactor.owner.paused_runs import PausedRun
from asyncreactor.owner.recorder import Progressing, RunRecorder
from asyncreactor.owner.roles import Role
from asyncreactor.owner.services import Services
from asyncreactor.owner.spawner import Spawner
from asyncreactor.stores.lanes import queue_of
from asyncreactor.values.packed import Packed

_NO_REPEATS = Repeats(set(), {})


class Supervisor(Waiter, Progressing, Protocol):
    lease: Lease
    role: Role
    #: It may wait in place where parking would harm the run.
    may_stay: bool

    def abort(self, cause: BaseException) -> None: ...
    def using_a_spare_slot(self) -> AbstractContextManager[None]: ...


class LoadedRun:
    """With `kept`, the activities of a paused run go on from where this process left them."""

    __slots__ = (
        *("_boards", "_gates", "clock", "code", "connection", "context", "epoch", "failures", "id"),
        *("journal", "lease", "mailbox", "observer", "owner", "phase", "queue", "recorder"),
        *("root", "services", "state", "tasks", "waits"),
    )

    def __init__(
        self,
        services: Services,
        owner: Supervisor,
        journal: Journal,
        plan: Plan | None,
        lane: str,
        epoch: int,
        kept: PausedRun | None,
    ) -> None:
        self.services, self.owner, self.journal = services, owner, journal
        self.queue, self.epoch = queue_of(lane), epoch
        connection = self.connection = services.connection
        lease = self.lease = owner.lease
        clock = self.clock = connection.clock
        state = self.state = journal.run
        self.id = lease.run_id
        self.waits: Waits = Waits(clock) if kept is None else kept.root.run.waits
        self.phase: RunPhase = RunPhase(self.waits) if kept is None else kept.root.run.phase
        self.tasks = RunTasks(self.trouble, connection.loop)
        listeners, instruments = services.audience(plan)
        self.observer = None
        if listeners or (plan is not None and plan.is_heard):
            self.observer = Observer(state, lease, clock, listeners, services.listeners)
        self.recorder = RunRecorder(journal, lease, clock, self.observer, owner)
        self.code = UserCode(services, self.phase, self.tasks, instruments)
        self.failures = Failures(
            connection.errors, services.limits, journal.inputs, self.id, state.opened.reactor
        )
        self._gates: RunGates | None = None
        self.mailbox: Mailbox = Mailbox(self, Inbox() if kept is None else kept.inbox)
        self._boards: Boards | None = None
        #: Cancelling or dismissing a run needs no definition, and so has no context.
        self.context = None if plan is None else self._context(plan)
        #: The outermost activity of a paused run, between two leases.
        self.root: Scope | None = None
        if kept is not None and self.context is not None:
            kept.root.run.take_over(self.context)
            self.context, self.root = kept.root.run, kept.root
            self.phase.reset()
            self.waits.since = clock.now()

    def _context(self, plan: Plan) -> RunContext:
        shapes = plan.function.parameters
        inputs = {
            name: Packed(shapes[name], raw, f"the input {name}")
            for name, raw in self.journal.inputs.items()
            if name in shapes
        }
        kinds = KINDS
        for instrument in self.code.instruments:
            kinds = instrument._kinds(kinds)
        return RunContext(
            self.id, plan, inputs, self.state, self.services.limits, kinds, _NO_REPEATS,
            self.clock, self.waits, self.phase, self.tasks, self.code, self.failures,
            self.owner.role, self.recorder, self,
        )  # fmt: skip

    @property
    def gates(self) -> RunGates:
        if self._gates is None:
            run = (self.connection, self.lease, self.recorder, self.state, self.waits)
            client = GateClient(*run, self.epoch, self.services.nudge)
            places = Places(client, self.tasks, self.observer.emit if self.observer else None)
            self._gates = RunGates(places, Waiting(self.owner, self.phase))
        return self._gates

    @property
    def has_met_gates(self) -> bool:
        return self._gates is not None or bool(self.state.pins or self.state.unpinning)

    @property
    def boards(self) -> Boards:
        self._boards = self._boards or Boards(self)
        return self._boards

    @property
    def pages(self) -> PageReader:
        return PageReader(self.connection, self.lease)

    @property
    def interrupts(self) -> Interrupts:
        assert self.context is not None
        return Interrupts(self.connection, self.lease, self.mailbox, self.context.plan.format)

    @property
    def spawner(self) -> Spawner:
        return Spawner(self.services, self)

    @property
    def transactions(self) -> Transactions:
        assert self.services.transactions is not None
        return self.services.transactions(self)

    async def forget_turns(self, loop: str, turn: int) -> None:
        await forget_turns(self, loop, turn)
        if self.context is not None and self.context.plan.has_transactions:
            await self.transactions.forget_turns(loop, turn)

    def begin_pass(self, phase: Phase) -> Scope:
        """The outermost activity of a new pass. Those of the pass before are forgotten."""
        context, root = self.context, self.root
        assert context is not None
        self.root = None
        if root is not None and phase is Phase.FORWARD and not self.phase.stopped:
            self.waits.ring()
            return root
        self.waits.reset()
        if self._boards is not None:
            self._boards.drawing.clear()
        self.phase.begin(phase)
        if self.state.leftovers:
            context.repeats = repeats_of(self.state)
        return Scope.of_run(context, self.journal.log)

    def stop(self) -> None:
        stop_going_forward(self.phase, self.gates, self.boards, self.code)

    def adopt_pins(self) -> None:
        self.gates.adopt_pins()

    def abort_for_helper(self, cause: BaseException, interrupted: list[str]) -> None:
        self.code.in_flight |= dict.fromkeys(interrupted)
        self.owner.abort(cause)

    def trouble(self, error: BaseException) -> None:
        """Act on an exception that came out of an activity. None of them is a step's failure."""
        lease = self.lease
        if isinstance(error, Cut) or lease.lost is not None:
            return
        if isinstance(error, StoreUnavailable) and lease.patient:
            return  # The abort is still worth writing.
        if isinstance(error, IncompatibleRun):
            self.phase.leave_untouched("incompatible", error)
        elif isinstance(error, Exception) and not isinstance(error, MemoryError):
            if not isinstance(error, ReactorError):
                self.failures.log(logging.ERROR, "internal_error", exc_info=error)
            lease.give_up(lease.replaced() if isinstance(error, RunNotFound) else error)
        else:
            self.owner.abort(error)

    def close(self) -> None:
        if self.root is None:
            self.waits.reset()
        for chore in () if self._gates is None else self._gates.abandon():
            self.services.chore(chore)
        self.failures.close()
        if not self.tasks.running:
            # With its cycles broken, a finished run is freed at once, and costs no collection.
            del (
                self.mailbox,
                self._boards,
                self.context,
                self.tasks,
                self.code,
                self._gates,
                self.root,
            )
