"""What must be true of the calls behind each gate, in all the runs of a trial."""

import itertools
from collections import defaultdict

from tests.faults.shapes import RATE_LIMIT, SEMAPHORE_LIMIT, Step, last_name, lineage, within

#: How far a start may lie from the moment at which the store charged for it.
_LATENCY = 0.05


def check(shapes, world, roots):
    """`roots` has the shape of each run."""
    behind = defaultdict(list)
    for call in world.ledger.calls:
        root, holders = roots[call.run_id], defaultdict(list)
        for path in ["", *lineage(call.path)]:
            shape = shapes[last_name(path)] if path else root
            own = path == call.path and call.verb == "undo_all"
            if getattr(shape, "gate", None) and not own:
                holders[shape.gate, shape.key].append((call.run_id, path))
        for gate, chain in holders.items():
            behind[gate].append((call, chain))
    for (kind, _), calls in behind.items():
        sure = [(call, chain) for call, chain in calls if not call.in_doubt]
        bodies = [(call, chain) for call, chain in sure if call.verb == "run"]
        if kind == "rate":
            _spaced(shapes, world, [call for call, chain in bodies if chain[-1][1] == call.path])
        elif kind == "period":
            _once(shapes, world, bodies)
        else:
            _exclusive(kind, bodies if kind == "ordered" else sure)


def _exclusive(kind, calls):
    """A holder lends its place to one of those within it at a time."""
    for call, chain in calls:
        beside = [others for other, others in calls if other.began <= call.began < other.ended]
        for depth in range(len(chain)):
            inside = {o[depth] for o in beside if o[:depth] == chain[:depth] and o[depth:]}
            limit = SEMAPHORE_LIMIT if kind == "semaphore" and not depth else 1
            assert len(inside) <= limit, f"{len(inside)} hold the {kind} at {call}"


def _spaced(shapes, world, starts):
    for first, last in zip(starts, starts[RATE_LIMIT:], strict=False):
        since, until = first.began[0], last.began[0]
        # A fault can hold up a start that was paid for, or move the store's clock.
        if not any(since - 2 < at <= until for at in world.struck_at):
            assert until - since > 1 - _LATENCY, f"over the rate limit: {last}"


def _once(shapes, world, bodies):
    _exclusive("period", bodies)
    for (first, [holder]), (second, [other]) in itertools.combinations(bodies, 2):
        marked = first.how in ("ok", "skip") and holder[1] == first.path
        assert holder == other or not marked, f"its period was used up: {second}"


def skips_are_due(shapes, calls, run_id, skipped):
    """A period skips a step only if another has succeeded."""
    for path in skipped:
        if isinstance(shapes[name := last_name(path)], Step):
            others = [c for c in calls if c.run_id != run_id or not within(c.path, path)]
            used = any(last_name(c.path) == name and c.how in ("ok", "skip") for c in others)
            assert used, f"{path} was skipped, but its period was not used up"
