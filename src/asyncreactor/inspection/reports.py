"""What inspection reports. Times are in UTC, on the store's clock, and secrets are masked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, TypeAlias

from asyncreactor.engine.kinds import NodeKind as NodeKind
from asyncreactor.errors import RecordedError
from asyncreactor.inspection.data import to_data
from asyncreactor.outcomes import Outcome, RollbackFailure, Status

NodeStatus: TypeAlias = Literal[
    "pending",  # It has not begun.
    "not_taken",  # In a branch that was not chosen, or a fallback that was not needed.
    "running",
    "waiting",  # For a gate, a timer, another attempt or a worker.
    "paused",  # For a payload.
    "completed",
    "skipped",
    "failed",
    "halted",
    "cut_off",  # A step whose owner was interrupted or died, so its outcome is unknown.
    "stopped",  # Anything else that the run left part-way.
    "compensating",
    "compensated",
    "undoing",
    "undone",
    "rollback_failed",
]


class _Shown:
    """pydantic, and so FastAPI, writes it as the dashboard's API does."""

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        writer = core_schema.plain_serializer_function_ser_schema(to_data)
        return core_schema.any_schema(serialization=writer)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        keys = [each.name for each in fields(cls)]  # type: ignore[arg-type]
        properties: dict[str, Any] = {key: {} for key in keys}
        return {"title": cls.__name__, "type": "object", "properties": properties, "required": keys}


@dataclass(frozen=True, kw_only=True, slots=True)
class RunSummary:
    """One run in a list.

    `live` says that a process holds it, `due` when a worker should next look at it, and `note`
    why no worker can take it. `cursor` continues a list after this run. `stranded` says that its
    process died and none has taken over. An action that is given `revision` is refused if the run
    has changed since.
    """

    id: str
    reactor: str
    status: Status
    queue: str
    created: datetime
    updated: datetime
    due: datetime | None
    live: bool
    attention: bool
    note: str
    cursor: str
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    priority: int = 0
    revision: str = ""
    stranded: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class ElementCounts:
    """How many of a map's elements have completed or failed, and how many were `undone` since.

    A report reads a bounded number of pages. If that was too few, `exact` is false and the
    counts are lower bounds.
    """

    total: int
    completed: int
    failed: int
    undone: int
    exact: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class NodeReport(_Shown):
    """One node of a run.

    `parent` and `needs` are paths, and the parent of a top-level node is "". An object among the
    values is a dict of its fields, and a map's or a stream's result is a `Results`. `error` is
    that of the latest attempt, `due` is when a timer or back-off ends, and `spawned` is the id of
    the run that a spawn made. `progress` counts a map's elements or a loop's turns, and
    `checkpoint` is the latest that a step has stored.
    """

    path: str
    kind: NodeKind
    state: NodeStatus
    parent: str = ""
    needs: tuple[str, ...] = ()
    attempts: int = 0
    started: datetime | None = None
    ended: datetime | None = None
    due: datetime | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    result: Any = None
    error: RecordedError | None = None
    progress: ElementCounts | None = None
    spawned: str | None = None
    checkpoint: Any = None


ElementState: TypeAlias = Literal["completed", "failed", "unfinished"]


@dataclass(frozen=True, kw_only=True, slots=True)
class ElementReport:
    """One element of a map. Its `state` is how it went forward, whatever was undone later."""

    index: int
    path: str
    state: ElementState
    item: Any
    result: Any = None
    error: BaseException | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class TimelineEntry(_Shown):
    """Something that happened to the node at `path`, or to the run if `path` is ""."""

    at: datetime
    path: str
    event: str
    detail: str = ""
    error: RecordedError | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class GateUse:
    """A gate that the node at `path`, or the run itself, holds or waits for."""

    id: str
    kind: str
    key: str
    path: str
    held: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class RunReport(_Shown):
    """What a run did, and what it has left in place.

    `nodes` and `timeline` cover the part that was asked for; the rest is about the whole run.
    `in_place` has the paths of steps and maps with work that was not taken back. `cut_off` has
    the steps whose outcome is unknown, and `unfinished` the hooks that were cut off, as the hook's
    kind by path. `waiting` has the interrupts that await a payload, and `unapplied` those whose
    accepted payload was not applied. `parent` is the id of the run that spawned this one.
    `problem` says what could not be read, if anything. `reason` is the one given to `cancel` or
    `undo`, and `earlier` has the outcomes before each `retry`, oldest first.
    """

    summary: RunSummary
    version: int | None = None
    parent: str | None = None
    inputs: Mapping[str, Any] = field(default_factory=dict)
    outcome: Outcome[Any] | None = None
    nodes: tuple[NodeReport, ...] = ()
    timeline: tuple[TimelineEntry, ...] = ()
    in_place: tuple[str, ...] = ()
    cut_off: tuple[str, ...] = ()
    unfinished: Mapping[str, str] = field(default_factory=dict)
    rollback_failures: tuple[RollbackFailure, ...] = ()
    waiting: tuple[str, ...] = ()
    unapplied: tuple[str, ...] = ()
    pivoted: bool = False
    gates: tuple[GateUse, ...] = ()
    problem: str = ""
    reason: str = ""
    earlier: tuple[Outcome[Any], ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class GateReport:
    """A gate in use. `held_by` and `queued` have the run ids at the front of its line.

    `marked_until` is when the current period of a `Period` ends.
    """

    id: str
    kind: str
    key: str
    holders: int
    waiters: int
    held_by: tuple[str, ...]
    queued: tuple[str, ...]
    marked_until: datetime | None


@dataclass(frozen=True, kw_only=True, slots=True)
class WorkerReport:
    """`seen` is its latest heartbeat, and it is `silent` once the next is well overdue."""

    address: str
    host: str
    pid: int
    queues: tuple[str, ...]
    seen: datetime
    silent: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class QueueReport:
    """`due` runs wait for a worker. `earliest` is when the first run was, or will be, due."""

    name: str
    due: int
    earliest: datetime


@dataclass(frozen=True, kw_only=True, slots=True)
class ActivityReport:
    """How many runs started, completed and failed in the period that begins at `start`."""

    start: datetime
    started: int
    completed: int
    failed: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Census:
    """How many runs each reactor has in each status, and how many of them need attention."""

    runs: Mapping[str, Mapping[Status, int]]
    attention: Mapping[str, int]
    queues: tuple[QueueReport, ...]
