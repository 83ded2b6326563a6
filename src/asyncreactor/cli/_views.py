"""Reports as lines of text."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from asyncreactor import Aborted, Failure, Halted, Paused, Pending, Success
from asyncreactor.cli._terminal import columns, line, span, state
from asyncreactor.inspection import NodeReport, RunReport, to_data
from asyncreactor.inspection.wording import some_of
from asyncreactor.outcomes import Outcome

WIDTH = 160
_MOST_PATHS = 20


def value(thing: Any, *, width: int | None = WIDTH) -> Text:
    return line(json.dumps(to_data(thing), ensure_ascii=False), width=width)


def error(problem: BaseException) -> str:
    data = to_data(problem)
    return f"{data['type']}: {data['message']}" if data["message"] else str(data["type"])


def paths(found: Sequence[str]) -> str:
    return some_of(found, _MOST_PATHS)


def labels(found: Mapping[str, str]) -> str:
    return " ".join(shlex.quote(f"{name}={text}") for name, text in found.items())


def outcome_detail(outcome: Outcome[Any], *, width: int | None = WIDTH) -> Text:
    match outcome:
        case Success():
            return value(outcome.value, width=width)
        case Failure():
            return line(f"at {outcome.path}: {error(outcome.error)}", width=width)
        case Halted():
            where = f"at {outcome.path}: " if outcome.path else ""
            return line(where + outcome.reason, width=width)
        case Paused():
            return line(f"waiting for {paths(outcome.waiting)}")
        case Pending():
            return line(f"it goes on elsewhere ({outcome.reason})")
        case Aborted():
            return line(f"by {error(outcome.cause)}", width=width)
    return Text()


def loose_ends(report: RunReport) -> list[Text]:
    """What an operator must know before leaving the run alone."""
    rows: list[tuple[Text, str | Text]] = []

    def add(label: str, text: str, style: str = "bold red") -> None:
        if text:
            rows.append((Text(label, style), line(text, width=10 * WIDTH)))

    add("unreadable", report.problem)
    add("no worker fits", report.summary.note)
    if report.cut_off:
        add("cut off", f"{paths(report.cut_off)} (may or may not have taken effect)")
    for kind in dict.fromkeys(report.unfinished.values()):
        cut = [path for path, hook in report.unfinished.items() if hook == kind]
        add(f"unfinished {kind}", paths(cut))
    for failure in report.rollback_failures[:_MOST_PATHS]:
        why = error(failure.error)[:WIDTH]
        add(f"failed {failure.kind}", f"{failure.path} ({failure.reason}): {why}")
    if (more := len(report.rollback_failures) - _MOST_PATHS) > 0:
        add("", f"and {more:,} more rollback failures")
    add("not applied", paths([f"the payload for {path}" for path in report.unapplied]), "yellow")
    add("left running", paths(getattr(report.outcome, "left_running", ())), "yellow")
    if report.summary.status != "completed":
        add("still in place", paths(report.in_place), "yellow")
    return columns(rows, "  ")


def node_rows(nodes: Sequence[NodeReport]) -> list[Text]:
    rows = [
        (node.path, node.kind, state(node.state), _took(node), node_note(node)) for node in nodes
    ]
    return columns(rows, "  ")


def _took(node: NodeReport) -> str:
    return span((node.ended - node.started).total_seconds()) if node.started and node.ended else ""


def node_note(node: NodeReport) -> Text:
    return line(", ".join(_notes(node)), width=WIDTH)


def _notes(node: NodeReport) -> Iterator[str]:
    if counts := node.progress:
        bound = "" if counts.exact else "at least "
        out_of = " turns" if node.kind == "loop" else f"/{counts.total:,}"
        yield f"{bound}{counts.completed:,}{out_of} completed"
        if counts.failed:
            yield f"{counts.failed:,} failed"
        if counts.undone:
            yield f"{counts.undone:,} undone"
    if node.attempts > 1:
        yield f"{node.attempts} attempts"
    if node.due:
        yield f"until {node.due:%Y-%m-%d %H:%M:%S}"
    if node.checkpoint is not None:
        yield f"got to {node.checkpoint!r:.80}"
    if node.spawned:
        yield f"run {node.spawned}"
    if node.error:
        yield error(node.error)
