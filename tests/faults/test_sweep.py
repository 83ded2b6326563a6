"""A seeded share of the sweep. `nox -s faults` does all of it."""

import random

import pytest

from tests.faults.catalogue import TRIALS
from tests.faults.sweep import cases, sweep
from tests.faults.trial import SQLITE


@pytest.mark.parametrize("name", TRIALS)
def test_a_fault_leaves_nothing_behind_on_sqlite(name):
    assert sweep(random.Random(name).sample(cases(TRIALS[name], SQLITE), 12), SQLITE)


@pytest.mark.parametrize("name", TRIALS)
def test_a_fault_leaves_nothing_behind_on_redis(name, redis_url):
    assert sweep(random.Random(name).sample(cases(TRIALS[name], redis_url), 3), redis_url)


def test_every_fault_at_every_operation_of_a_rollback():
    every = cases(TRIALS["rollback"], SQLITE)
    assert sweep(every, SQLITE).total() == len(every)
