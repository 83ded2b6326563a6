"""Durable sagas for asyncio: typed steps, concurrent maps and rollback, on Redis or SQLite."""

from asyncreactor import events
from asyncreactor.definition.checks import FOREVER
from asyncreactor.definition.gates import Lock, OrderedLock, Period, RateLimit, Semaphore
from asyncreactor.definition.kinds.first import first
from asyncreactor.definition.kinds.interrupt import interrupt
from asyncreactor.definition.kinds.sleep import sleep
from asyncreactor.definition.kinds.switch import switch
from asyncreactor.definition.retry import Retry
from asyncreactor.definition.rollback_plan import RollbackEntry
from asyncreactor.definition.step import Step, step
from asyncreactor.definition.transform import transform
from asyncreactor.engine.step_context import StepContext, current_step
from asyncreactor.errors import (
    AlreadyResumed,
    Busy,
    DefinitionError,
    DefinitionWarning,
    Fail,
    FieldError,
    Halt,
    IncompatibleRun,
    InterruptExpired,
    InvalidInput,
    InvalidPayload,
    InvalidState,
    LeaseLost,
    LoopLimit,
    NotReady,
    ReactorError,
    RecordedError,
    RetryAfter,
    RunChanged,
    RunConflict,
    RunFailed,
    RunNotFound,
    ScheduleNotFound,
    Skip,
    StoreUnavailable,
)
from asyncreactor.inspection import (
    ElementCounts,
    ElementReport,
    GateReport,
    GateUse,
    NodeReport,
    RunReport,
    RunSummary,
    TimelineEntry,
)
from asyncreactor.outcomes import (
    Aborted,
    Cancelled,
    Failure,
    Halted,
    Outcome,
    Paused,
    Pending,
    RollbackFailure,
    Status,
    Success,
)
from asyncreactor.runtime.reactor import Reactor, reactor
from asyncreactor.runtime.run import Run
from asyncreactor.runtime.runtime import Runtime
from asyncreactor.runtime.schedules import Schedules
from asyncreactor.runtime.worker import Worker
from asyncreactor.schedules.report import ScheduleReport
from asyncreactor.schedules.schedule import Schedule
from asyncreactor.values.masking import Secret
from asyncreactor.values.results import Results

__all__ = [
    "FOREVER",
    "Aborted",
    "AlreadyResumed",
    "Busy",
    "Cancelled",
    "DefinitionError",
    "DefinitionWarning",
    "ElementCounts",
    "ElementReport",
    "Fail",
    "Failure",
    "FieldError",
    "GateReport",
    "GateUse",
    "Halt",
    "Halted",
    "IncompatibleRun",
    "InterruptExpired",
    "InvalidInput",
    "InvalidPayload",
    "InvalidState",
    "LeaseLost",
    "Lock",
    "LoopLimit",
    "NodeReport",
    "NotReady",
    "OrderedLock",
    "Outcome",
    "Paused",
    "Pending",
    "Period",
    "RateLimit",
    "Reactor",
    "ReactorError",
    "RecordedError",
    "Results",
    "Retry",
    "RetryAfter",
    "RollbackEntry",
    "RollbackFailure",
    "Run",
    "RunChanged",
    "RunConflict",
    "RunFailed",
    "RunNotFound",
    "RunReport",
    "RunSummary",
    "Runtime",
    "Schedule",
    "ScheduleNotFound",
    "ScheduleReport",
    "Schedules",
    "Secret",
    "Semaphore",
    "Skip",
    "Status",
    "Step",
    "StepContext",
    "StoreUnavailable",
    "Success",
    "TimelineEntry",
    "Worker",
    "current_step",
    "events",
    "first",
    "interrupt",
    "reactor",
    "sleep",
    "step",
    "switch",
    "transform",
]
