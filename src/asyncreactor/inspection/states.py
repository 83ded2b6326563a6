"""Where each node stands, and what is still in place."""

from collections.abc import Iterator

from asyncreactor.inspection.reports import ElementCounts, NodeStatus
from asyncreactor.inspection.stored import StoredRun, last_index
from asyncreactor.journal import logs, paths
from asyncreactor.journal.node_state import MapState, NodeState

STEPS = ("step", "stream")
MAPS = ("map", "partial_map")
_BACKWARD = frozenset({"undoing", "undone", "rollback_failed"})
_IN_PLACE = ("completed", "undoing", "rollback_failed")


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
    if kind == "interrupt" and not state.started and stored.error(path):
        return "failed"  # Its correlation id was refused.
    if state.halted or (stored.run.halt is not None and paths.within(stored.run.halt.path, path)):
        return "halted"
    if _is_given_up(stored, path) and not (kind in STEPS and state.running):
        return "stopped" if state.started or stored.whole(path).lost else _unbegun(stored, path)
    if state.started or state.waited:
        return _under_way(stored, kind, state)
    return _unbegun(stored, path)


def _unbegun(stored: StoredRun, path: str) -> NodeStatus:
    around = list(paths.lineage(path))[1:]
    for outer, inner in zip(["", *around], around, strict=False):
        if not _was_reached(stored.whole(inner)) and (
            _is_other_branch(stored, outer, inner) or _is_spare_fallback(stored, outer, inner)
        ):
            return "not_taken"
    return "pending"


def _was_reached(state: NodeState) -> bool:
    return bool(state.started or state.waited or state.done or state.failed or state.resets)


def _is_other_branch(stored: StoredRun, outer: str, inner: str) -> bool:
    """A switch records a key and not a node, so this goes by which of its branches has begun."""
    switch, own = stored.sketch(outer), stored.sketch(inner)
    if switch is None or own is None or switch.kind != "switch":
        return False
    branch = f".{own.instead_of}" if own.instead_of else inner[len(outer) :]
    return stored.state(outer).done or any(
        rest != branch and _was_reached(stored.whole(outer + rest))
        for rest, sketch in stored.below(outer)
        if rest.count(".") == 1 and "[" not in rest and not sketch.instead_of
    )


def _is_spare_fallback(stored: StoredRun, outer: str, inner: str) -> bool:
    if (own := stored.sketch(inner)) is None or not own.instead_of:
        return False
    first = paths.beside(inner, own.instead_of)
    # The fallback of an element or a turn lies within its path.
    return stored.whole(first if stored.sketch(first) else outer).done


def _is_given_up(stored: StoredRun, path: str) -> bool:
    """Whether a boundary around it has lost or failed, although the run may go on."""
    around = list(paths.lineage(path))[1:]
    for outer, inner in zip(around, [*around[1:], path], strict=True):
        whole, sketch = stored.whole(outer), stored.sketch(inner)
        stands_in = outer.endswith("]") and sketch is not None and sketch.instead_of
        if whole.lost or whole.trip or (whole.former and not stands_in):
            return True
    return False


def _after_success(stored: StoredRun, path: str, kind: str, state: NodeState) -> NodeStatus:
    if state.skipped:
        return "skipped"
    if undone_together(stored, path):
        return "undone"
    if kind in (*STEPS, "final_loop") or not _has_undo(stored, path):
        return "completed"
    if state.choice is not None:  # It ran at most one of the nodes within it.
        return next(_within(stored, path), "completed")
    if state.unwound:
        stuck = any(paths.within(left, path) for left in stored.run.leftovers)
        return "rollback_failed" if stuck else "undone"
    begun = stored.run.backward and (
        (state.map and state.map.cleaned)
        or state.rewound
        or not _BACKWARD.isdisjoint(_within(stored, path))
    )
    return "undoing" if begun else "completed"


def _has_undo(stored: StoredRun, path: str) -> bool:
    return any(sketch.undoes for _, sketch in stored.below(path))


def _within(stored: StoredRun, path: str) -> Iterator[NodeStatus]:
    """Where a node's own children or elements stand, of those that once completed."""
    pages = stored.state(path).map
    for rest, sketch in stored.below(path):
        if rest == "[]" and pages:
            read = (page for page in pages.reached if logs.page_log(path, page) in stored.logs)
            inner = [f"{path}[{index}]" for page in read for index in pages.indexes(page)]
        elif rest == "[]":
            inner = [f"{path}[{turn}]" for turn in stored.turns(path)[-1:]]
        else:
            inner = [path + rest] if rest.count(".") == 1 and "[" not in rest else []
        yield from (status_of(stored, p, sketch.kind) for p in inner if stored.state(p).done)


def undone_together(stored: StoredRun, path: str) -> bool:
    """Whether the `undo_all` of a map around the node has taken its element back."""
    while nearest := last_index(path):
        path, index = nearest
        whole = stored.state(path)
        if whole.unwinding == "undo_all" and whole.unwound and path not in stored.run.leftovers:
            element = stored.whole(f"{path}[{index}]")
            if element.done and not element.skipped:
                return True
    return False


def _tripped(stored: StoredRun, path: str) -> bool:
    trips = (stored.state(outer).trip for outer in paths.lineage(path))
    return any(trip is not None and paths.within(trip.culprit, path) for trip in trips)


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
        return None if whole.turn is None else _turns_of(stored, path, whole, whole.turn)
    completed = failed = visited = 0
    exact = True
    for page in pages.reached:
        name = logs.page_log(path, page)
        if name in stored.logs and name not in stored.lost:
            for index in pages.indexes(page):
                element = f"{path}[{index}]"
                state = stored.whole(element)
                completed += state.done
                broke = state.trip if state.former else state.failed or _tripped(stored, element)
                failed += bool(broke) and not state.done
                visited += state.done and (state.unwound or page in pages.cleaned)
        elif settled := pages.settled.get(page):
            succeeded = len(pages.indexes(page)) - settled.failures
            completed, failed = completed + succeeded, failed + settled.failures
            visited += succeeded if page in pages.cleaned else 0
        else:
            exact = False
    if undone_together(stored, path):
        undone = completed
    elif path in stored.run.leftovers or not _has_undo(stored, path):
        undone = 0
    else:
        undone = max(0, (completed if whole.unwound else visited) - _stuck(stored, path, pages))
    return ElementCounts(
        total=pages.items.count, completed=completed, failed=failed, undone=undone, exact=exact
    )


def _turns_of(stored: StoredRun, path: str, loop: NodeState, turn: int) -> ElementCounts:
    current, undone = f"{path}[{turn}]", 0
    completed = turn + (loop.done or stored.whole(current).done)
    if loop.rewound is not None and _has_undo(stored, path):
        stuck = paths.elements_of(path, stored.run.leftovers)
        rewound = range(max(loop.rewound, 0), completed)
        undone = len(rewound) - sum(number in rewound for number in set(stuck))
    failed = completed == turn and _tripped(stored, current)
    return ElementCounts(
        total=turn + 1, completed=completed, failed=int(failed), undone=undone, exact=True
    )


def _stuck(stored: StoredRun, path: str, pages: MapState) -> int:
    """How many of a map's completed elements have a rollback failure."""
    indexes: set[int] = set()
    for left in stored.run.leftovers.values():
        if left.kind != "compensate" and left.path.startswith(f"{path}["):
            digits, _, rest = left.path[len(path) + 1 :].partition("]")
            element = f"{path}[{digits}]"
            if left.reason == "missing_page" and not (rest or stored.state(element).done):
                indexes.update(pages.indexes(int(digits) // pages.size))
            elif stored.log_name(element) not in stored.logs or stored.whole(element).done:
                indexes.add(int(digits))
    return len(indexes)


def in_place(stored: StoredRun) -> Iterator[str]:
    """The outermost steps, maps and loops with work that was not taken back."""
    for path, sketch in stored.sketches.items():
        if "[" in path:
            continue
        if sketch.kind in STEPS:
            if status_of(stored, path, sketch.kind) in _IN_PLACE:
                yield path
        elif (counts := progress_of(stored, path)) and _map_in_place(stored, path, counts):
            yield path


def awaits_an_undo(stored: StoredRun, path: str) -> bool:
    """Whether some of the work that is in place at `path` has an undo."""
    counts, sketch = progress_of(stored, path), stored.sketches[path]
    if counts is None or not _has_undo(stored, path):
        return sketch.undoes
    if any(paths.within(left, path) for left in stored.run.leftovers):
        return True
    inexact = not (counts.exact or stored.state(path).unwound)
    if sketch.kind != "final_loop" and (counts.completed > counts.undone or inexact):
        return True
    # Of a final loop only the current turn is ever undone, and only until the loop ends.
    inside = f"{path}[{counts.completed}]" if sketch.kind == "final_loop" else path
    return any(
        known.undoes and status_of(stored, node, known.kind) in _IN_PLACE
        for node, _ in stored.states()
        if paths.within(node, inside) and (known := stored.sketch(node)) and known.kind in STEPS
    )


def _map_in_place(stored: StoredRun, path: str, counts: ElementCounts) -> bool:
    if not any(sketch.kind in STEPS for _, sketch in stored.below(path)):
        return False
    if counts.completed > counts.undone or not (counts.exact or stored.state(path).unwound):
        return True
    if any(paths.within(left, path) for left in stored.run.leftovers):
        return True
    inside = dict(stored.below(path))
    together = [rest for rest, sketch in inside.items() if sketch.kind in MAPS and sketch.undoes]
    for rest, sketch in inside.items():
        covered = sketch.undoes or any(paths.within(rest, outer) for outer in together)
        if counts.completed and sketch.kind in STEPS and not covered:
            return True
    return any(
        status_of(stored, node, known.kind) in _IN_PLACE
        for node, _ in stored.states()
        if node.startswith(f"{path}[") and (known := stored.sketch(node)) and known.kind in STEPS
    )
