"""What the activities of one run are given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from asyncreactor.basics.clock import Clock
from asyncreactor.definition.plan import Plan
from asyncreactor.engine import ports
from asyncreactor.engine.failures import Failures
from asyncreactor.engine.phase import RunPhase
from asyncreactor.engine.tasks import RunTasks
from asyncreactor.engine.user_code import UserCode
from asyncreactor.engine.waits import Waits
from asyncreactor.journal.state import Repeats, RunState
from asyncreactor.values.limits import Limits
from asyncreactor.values.packed import Value


@dataclass(slots=True, eq=False)
class RunContext:
    """A part that is not an activity is given the few things that it uses."""

    id: str
    plan: Plan
    inputs: Mapping[str, Value]
    state: RunState
    limits: Limits
    #: The class of activity for each kind of node.
    kinds: Mapping[type, Any]
    #: The rollback failures that this pass tries again.
    repeats: Repeats

    clock: Clock
    waits: Waits
    phase: RunPhase
    tasks: RunTasks
    code: UserCode
    failures: Failures

    policy: ports.Policy
    recorder: ports.Recorder
    outside: ports.Outside

    @property
    def pages(self) -> ports.PageReader:
        return self.outside.pages

    @property
    def gates(self) -> ports.RunGates:
        return self.outside.gates

    @property
    def interrupts(self) -> ports.Interrupts:
        return self.outside.interrupts

    @property
    def spawner(self) -> ports.Spawner:
        return self.outside.spawner

    @property
    def boards(self) -> ports.Boards:
        return self.outside.boards

    @property
    def transactions(self) -> ports.Transactions:
        return self.outside.transactions

    def take_over(self, newer: "RunContext") -> None:
        """Let activities that were kept in memory go on under a new lease."""
        for name in self.__slots__:
            setattr(self, name, getattr(newer, name))


def stop_going_forward(
    phase: RunPhase, gates: ports.RunGates, boards: ports.Boards, code: UserCode
) -> None:
    """After a failure, halt, abort or request, here and in any process that helps."""
    phase.stop()
    gates.stop("")
    boards.close()
    code.cut_short()
