"""Which actions a run's page offers, and what each would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from asyncreactor import IncompatibleRun, Paused, Runtime, Status
from asyncreactor.dashboard.access import Action
from asyncreactor.dashboard.payloads import Field, fields_of
from asyncreactor.definition.kinds.interrupt import InterruptNode
from asyncreactor.definition.node import Node
from asyncreactor.definition.plan import Plan
from asyncreactor.inspection import RunReport
from asyncreactor.inspection.details import RunDetails
from asyncreactor.journal import paths
from asyncreactor.outcomes import ENDED

#: These execute the reactor's code, or check values against it.
NEED_THE_CODE: tuple[Action, ...] = ("repair", "undo", "recover", "resume", "again")
_MOST_FORMS = 5


def plan_of(runtime: Runtime, details: RunDetails) -> Plan | str:
    """The run's definition, or else why this process has none."""
    if details.opened is None:
        return "the run cannot be read"
    try:
        return runtime._services.plan(details.opened)
    except IncompatibleRun as error:
        return str(error)


def applicable(report: RunReport, details: RunDetails) -> list[Action]:
    """The actions that are worth offering. The run itself refuses those that are not allowed."""
    run, status = report.summary, report.summary.status
    if details.opened is None:
        return []
    ended = status in ENDED and not run.live
    broken = bool(report.rollback_failures) and not details.dismissed
    left = bool(details.undoable or details.unsettled or report.unfinished)
    undoable = {
        Status.FAILED: left or bool(report.rollback_failures),
        Status.CANCELLED: left or bool(report.rollback_failures),
        Status.ROLLING_BACK: not run.live,
    }
    going_forward = status not in ENDED and not details.backward
    offered: dict[Action, bool] = {
        "repair": ended and broken,
        "undo": undoable.get(status, True) and not report.pivoted,
        "recover": status is Status.ABORTED or run.stranded,
        "cancel": going_forward,
        "dismiss": ended and run.attention,
        "retry": ended and status in (Status.FAILED, Status.CANCELLED) and not broken,
        "again": ended,
        "delete": ended and not broken,
        "resume": bool(report.waiting) and status is not Status.ABORTED,
        "send": going_forward and bool(details.interrupt_names),
    }
    return [action for action, applies in offered.items() if applies]


def suggested(report: RunReport, details: RunDetails) -> Action:
    """The one to highlight, which never takes back more than the run itself set out to."""
    if report.summary.status in ENDED:
        return "repair"
    return "undo" if details.backward else "recover"


def only_repeats_hooks(report: RunReport, details: RunDetails) -> bool:
    """Whether `undo` would do just what `repair` does."""
    stuck = {outer for left in report.rollback_failures for outer in paths.lineage(left.path)}
    over = report.summary.status in (Status.FAILED, Status.CANCELLED)
    return over and stuck.issuperset(details.undoable) and not details.unsettled


def effects(
    action: Action, plan: Plan | str, report: RunReport, details: RunDetails
) -> dict[str, list[str]]:
    """The nodes that an action would touch or leave, under headings. Empty lists are left out."""
    stuck = [left.path for left in report.rollback_failures]
    done = [*details.undoable, *details.without_undo]
    undone = [path for path in details.undoable if path not in stuck]
    hooked = [path for path in details.unsettled if _has_compensate(plan, path)]
    rollback: dict[str, Sequence[str]] = {
        "Compensates": hooked,
        "Leaves unfinished, having no compensate": [
            path for path in details.unsettled if path not in hooked
        ],
        "Repeats the failed hook of": stuck,
        "Undoes": undone[::-1],
        "Leaves in place, having no undo": details.without_undo,
    }
    stays = {
        "Leaves in place": done,
        "Leaves unfinished, and does not compensate": details.unsettled,
    }
    again = {"Does again, although it is still in place": done}
    around = {outer for path in stuck for outer in paths.lineage(path)}
    found: dict[Action, Mapping[str, Sequence[str]]] = {
        "undo": rollback,
        "repair": {
            "Repeats the failed hook of": stuck,
            "Leaves in place": [path for path in done if path not in around]
            + [f"the rest of {path}" for path in done if path in around and path not in stuck],
        },
        "recover": rollback
        if details.backward
        else {"Runs again": details.unsettled, "Leaves in place": done},
        "cancel": stays,
        "dismiss": {"Gives up on the failed hook of": stuck, **stays},
        "retry": again,
        "again": again,
        "delete": stays,
    }
    return {heading: list(nodes) for heading, nodes in found.get(action, {}).items() if nodes}


def _node_at(plan: Plan | str, path: str) -> Node | None:
    return plan.by_pattern.get(paths.pattern(path)) if isinstance(plan, Plan) else None


def _has_compensate(plan: Plan | str, path: str) -> bool:
    """Without the definition, it may have."""
    return (node := _node_at(plan, path)) is None or "compensate" in node.hooks


@dataclass(frozen=True, kw_only=True, slots=True)
class Question:
    """A form for one payload. With no `fields`, its type is unknown here."""

    #: An interrupt's path, or for `send` its name.
    target: str
    type_name: str = ""
    fields: list[Field] | None = None
    attempts_left: int | None = None
    deadline: datetime | None = None


def interrupt_at(plan: Plan | str, path: str) -> InterruptNode | None:
    return node if isinstance(node := _node_at(plan, path), InterruptNode) else None


def interrupt_named(plan: Plan | str, name: str) -> InterruptNode | None:
    """`None` also if interrupts of this name take different types."""
    nodes = plan.by_pattern.values() if isinstance(plan, Plan) else ()
    named = {n.payload.label: n for n in nodes if isinstance(n, InterruptNode) and n.name == name}
    return named.popitem()[1] if len(named) == 1 else None


def question(target: str, node: InterruptNode | None) -> Question:
    if node is None:
        return Question(target=target)
    return Question(target=target, type_name=node.payload.label, fields=fields_of(node.payload))


def questions(plan: Plan | str, report: RunReport, details: RunDetails) -> list[Question]:
    """Those of the first few interrupts that wait, beginning with those on the page."""
    shown = {node.path: node.due for node in report.nodes if node.path in details.rejections}
    paused = report.outcome.deadlines if isinstance(report.outcome, Paused) else {}
    found = []
    for path in list(dict.fromkeys([*shown, *report.waiting]))[:_MOST_FORMS]:
        node = interrupt_at(plan, path)
        most = node.max_attempts if node else None
        left = None if most is None else max(most - details.rejections[path], 0)
        deadline = paused.get(path) or shown.get(path)
        found.append(replace(question(path, node), attempts_left=left, deadline=deadline))
    return found
