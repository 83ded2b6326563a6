"""A seeded share of the sweep. `nox -s faults` does all of it."""

import random

import pytest

from tests.faults.catalogue import TRIALS
from tests.faults.sweep import cases, sweep


def some(name, backend, count):
    return sweep(random.Random(name).sample(cases(TRIALS[name], backend), count), backend)


@pytest.mark.parametrize("name", TRIALS)
def test_a_fault_leaves_nothing_behind_on_sqlite(name, on_sqlite):
    assert some(name, on_sqlite, 12)


@pytest.mark.parametrize("name", list(TRIALS)[::2])
def test_a_fault_leaves_nothing_behind_on_redis(name, on_redis):
    assert some(name, on_redis, 3)


@pytest.mark.parametrize("name", list(TRIALS)[1::4])
def test_a_fault_leaves_nothing_behind_on_postgres(name, on_postgres):
    assert some(name, on_postgres, 3)


def test_every_fault_at_every_operation_of_a_rollback(on_sqlite):
    every = cases(TRIALS["rollback"], on_sqlite)
    assert sweep(every, on_sqlite).total() == len(every)
