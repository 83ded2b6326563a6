"""Compares an undisturbed trial with the reference model."""

from collections import Counter, defaultdict

from tests.faults.model import predictions
from tests.faults.trial import RUN_ID


def compare(trial, world):
    """True if the model could predict this completion order, and so every call was compared."""
    differences = []
    for expected in predictions(trial.saga, trial.pace, world.answers):
        if expected is not None and not (difference := _difference(world, expected)):
            return True
        differences.append(expected and difference)
    if None in differences:
        return False
    error = AssertionError(differences[0])
    error.add_note(f"{trial}\n{world.story()}")
    raise error


def _difference(world, expected):
    ending, starts = world.endings[RUN_ID], defaultdict(list)
    outcome = ending.outcome
    for call in world.first_calls:
        if call.verb == "run":
            starts[call.path].append(call.began[0])
    hooks = Counter((call.verb, call.path) for call in world.first_calls if call.verb != "run")
    reported = ending.reported if outcome.status in ("completed", "failed") else None
    off = {
        path: (found, wanted)
        for path in starts.keys() | expected.starts.keys()
        if len(found := starts[path]) != len(wanted := expected.starts.get(path, []))
        or any(abs(a - b) > expected.slack for a, b in zip(found, wanted, strict=True))
    }
    for what, found, wanted in [
        ("status", outcome.status, expected.status),
        ("path", getattr(outcome, "path", None) or expected.path, expected.path),
        (
            "starts",
            {p: both[0] for p, both in off.items()},
            {p: both[1] for p, both in off.items()},
        ),
        ("hooks", hooks, +Counter(expected.hooks)),
        ("rollback failures", reported, expected.rollback_failures),
    ]:
        if found != wanted and found is not None:
            return f"{what}: {found}\nThe model: {wanted}"
    return None
