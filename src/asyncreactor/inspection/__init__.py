"""Reads what the store has about runs, gates and workers. It needs no definition."""

from asyncreactor.inspection.data import to_data
from asyncreactor.inspection.elements import list_elements
from asyncreactor.inspection.listing import list_runs, summarise
from asyncreactor.inspection.namespace import (
    WORKERS,
    census,
    list_gates,
    live_workers,
    recent_activity,
)
from asyncreactor.inspection.reports import (
    ActivityReport,
    Census,
    ElementCounts,
    ElementReport,
    ElementState,
    GateReport,
    GateUse,
    NodeKind,
    NodeReport,
    NodeStatus,
    QueueReport,
    RunReport,
    RunSummary,
    TimelineEntry,
    WorkerReport,
)
from asyncreactor.inspection.run import inspect_run

__all__ = [
    "WORKERS",
    "ActivityReport",
    "Census",
    "ElementCounts",
    "ElementReport",
    "ElementState",
    "GateReport",
    "GateUse",
    "NodeKind",
    "NodeReport",
    "NodeStatus",
    "QueueReport",
    "RunReport",
    "RunSummary",
    "TimelineEntry",
    "WorkerReport",
    "census",
    "inspect_run",
    "list_elements",
    "list_gates",
    "list_runs",
    "live_workers",
    "recent_activity",
    "summarise",
    "to_data",
]
