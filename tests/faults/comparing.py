"""Runs random trials, and compares the undisturbed ones with the reference model."""

from collections import Counter, defaultdict

import pytest
from hypothesis import HealthCheck, given, seed, settings

from tests.faults.faulty_store import FAULTS
from tests.faults.model import predict
from tests.faults.trial import RUN_ID, play


def compare(trial, world):
    """True if the model could predict this completion order, and so every call was compared."""
    expected = predict(trial.saga, trial.pace)
    if expected is None:
        return False
    outcome, starts = world.endings[RUN_ID].outcome, defaultdict(list)
    for call in world.first_calls:
        if call.verb == "run":
            starts[call.path].append(pytest.approx(call.began[0], abs=expected.slack))
    hooks = Counter((call.verb, call.path) for call in world.first_calls if call.verb != "run")
    reported = world.endings[RUN_ID].reported
    for what, found, wanted in [
        ("status", outcome.status, expected.status),
        ("path", getattr(outcome, "path", expected.path), expected.path),
        ("starts", dict(starts), expected.starts),
        ("hooks", hooks, +expected.hooks),
        ("rollback failures", reported, expected.rollback_failures),
    ]:
        if what != "rollback failures" or outcome.status in ("completed", "failed"):
            assert found == wanted, (
                f"{what}: {found}\nThe model: {wanted}\n{trial}\n{world.story()}"
            )
    return True


def explore(trials, url, *, examples, from_seed=0):
    """Play this many random trials. A failure is shrunk. Gives counts of what was covered."""
    counts, seen = Counter(), set()

    @seed(from_seed)
    @settings(
        max_examples=examples,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(trials)
    def holds(trial):
        world = play(trial, url)
        seen.add(trial.saga)
        counts.update(["trials", world.endings[RUN_ID].outcome.status.value])
        counts["faults"] += sum(fault in FAULTS for fault in world.struck)
        counts["predicted call by call"] += trial.instant and compare(trial, world)

    holds()
    counts["different sagas"] = len(seen)
    return counts
