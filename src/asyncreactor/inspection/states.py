"""Says in one word where a node stands, and counts a map's elements."""

from asyncreactor.inspection.reports import ElementCounts, NodeStatus
from asyncreactor.inspection.stored import StoredRun, last_index
from asyncreactor.journal import logs
from asyncreactor.journal.state import NodeState

STEPS = ("step", "stream")
MAPS = ("map", "partial_map")


def status_of(stored: StoredRun, path: str, kind: str) -> NodeStatus:
    state = stored.state(path)
    if path in stored.run.leftovers:
        return "rollback_failed"
    if state.unwinding == "compensate":
        return "compensated" if state.unwound else "compensating"
    if state.unwinding is not None:
        return "undone" if state.unwound else "undoing"
    if state.done:
        return _after_success(stored, path, kind, state)
    if state.failed or state.forfeited or _tripped(stored, path):
        return "failed"
    if stored.run.halt is not None and logs.within(stored.run.halt.path, path):
        return "halted"
    return _under_way(stored, kind, state) if state.started or state.waited else "pending"


def _after_success(stored: StoredRun, path: str, kind: str, state: NodeState) -> NodeStatus:
    if state.skipped:
        return "skipped"
    if undone_together(stored, path):
        return "undone"
    if not state.unwound or kind not in (*MAPS, "reactor", "switch"):
        return "completed"
    stuck = any(logs.within(left, path) for left in stored.run.leftovers)
    return "rollback_failed" if stuck else "undone"


def undone_together(stored: StoredRun, path: str) -> bool:
    """Whether the `undo_all` of a map around the node has taken its element back."""
    while nearest := last_index(path):
        path, index = nearest
        whole = stored.state(path)
        if whole.unwinding == "undo_all" and whole.unwound and path not in stored.run.leftovers:
            element = stored.state(f"{path}[{index}]")
            if element.done and not element.skipped:
                return True
    return False


def _tripped(stored: StoredRun, path: str) -> bool:
    trips = (stored.state(outer).trip for outer in logs.lineage(path))
    return any(trip is not None and logs.within(trip.culprit, path) for trip in trips)


def _under_way(stored: StoredRun, kind: str, state: NodeState) -> NodeStatus:
    run, live = stored.run, bool(stored.info.owner) and stored.run.aborted is None
    if kind in STEPS and state.running:
        return "running" if live else "cut_off"
    if state.unwound or run.ended is not None or run.aborted is not None or run.backward:
        return "stopped"
    if kind == "interrupt":
        return "paused"
    return "running" if live and not (state.waited or kind in (*STEPS, "sleep")) else "waiting"


def progress_of(stored: StoredRun, path: str) -> ElementCounts | None:
    whole = stored.state(path)
    if (pages := whole.map) is None:
        return None
    completed = failed = undone = 0
    exact = True
    for page in pages.reached:
        if logs.page_log(path, page) in stored.logs:
            for index in pages.indexes(page):
                element = f"{path}[{index}]"
                state = stored.state(element)
                completed += state.done
                failed += not state.done and (
                    state.failed or state.forfeited or _tripped(stored, element)
                )
                undone += state.done and (state.unwound or page in pages.cleaned)
        elif settled := pages.settled.get(page):
            succeeded = len(pages.indexes(page)) - settled.failures
            completed, failed = completed + succeeded, failed + settled.failures
            undone += succeeded if page in pages.cleaned else 0
        else:
            exact = False
    if whole.unwinding == "undo_all":
        undone = completed if whole.unwound and path not in stored.run.leftovers else 0
    elif undone_together(stored, path):
        undone = completed
    else:
        stuck = {
            left[: left.index("]", len(path)) + 1]
            for left, record in stored.run.leftovers.items()
            if left.startswith(f"{path}[") and record.kind != "compensate"
        }
        undone = max(0, undone - sum(_was_done(stored, element) for element in stuck))
    return ElementCounts(
        total=pages.items.count, completed=completed, failed=failed, undone=undone, exact=exact
    )


def _was_done(stored: StoredRun, element: str) -> bool:
    return stored.log_name(element) not in stored.logs or stored.state(element).done
