"""The colour and the words in which a node is shown, which say more than its state does."""

from dataclasses import dataclass

from asyncreactor import RollbackFailure
from asyncreactor.inspection import NodeReport, RunReport
from asyncreactor.inspection.details import NodeDetails, RunDetails
from asyncreactor.journal import paths

_ALARMING = ("failed", "rollback_failed", "cut_off", "aborted", "compensating", "undoing")
_BUSY = ("paused", "running", "waiting", "rolling_back")


@dataclass(frozen=True, slots=True)
class Standing:
    #: A class in the style sheet.
    tone: str
    words: str
    #: Its part in a race, or among fallbacks.
    role: str
    rollback_failures: list[RollbackFailure]

    @property
    def interest(self) -> int:
        """A graph that does not fit opens on its most interesting node."""
        return 3 if self.tone == "failed" else 2 * (self.tone in _ALARMING) + (self.tone in _BUSY)


def standings(report: RunReport, details: RunDetails) -> dict[str, Standing]:
    failures: dict[str, list[RollbackFailure]] = {}
    for left in report.rollback_failures:
        for outer in paths.lineage(left.path):
            failures.setdefault(outer, []).append(left)
    found = {}
    for node in report.nodes:
        own, stuck = details.nodes[node.path], failures.get(node.path, [])
        found[node.path] = Standing(*_shown(node, own, bool(stuck)), _role(own), stuck)
    return found


def _shown(node: NodeReport, own: NodeDetails, stuck: bool) -> tuple[str, str]:
    words = node.state.replace("_", " ")
    if own.spawned_status and node.state == "completed":
        tone = {"pending": "waiting", "gone": "stopped"}.get(own.spawned_status, own.spawned_status)
        return tone, f"its run: {own.spawned_status.replace('_', ' ')}"
    if own.failed and node.state in ("compensated", "compensating"):
        return "failed", f"failed, {words}"
    if stuck and node.state == "completed":
        return "rollback_failed", "a hook failed"
    if node.state == "completed" and node.progress and node.progress.failed:
        return "aborted", f"{node.progress.failed:,} failed"
    if node.state == "completed" and own.lost:
        return "stopped", words
    return node.state, words


def _role(own: NodeDetails) -> str:
    roles = [
        "won" if own.won else "lost" if own.lost else "racing" if own.race else "",
        f"fallback for {own.fallback_for}" if own.fallback_for else "",
        f"replaced by {own.replaced_by}" if own.replaced_by else "caught" if own.caught else "",
    ]
    return ", ".join(filter(None, roles))
