"""A seeded share of the random sagas. `nox -s faults` does a hundred thousand."""

import itertools

from tests.faults import shapes
from tests.faults.generating import trials
from tests.faults.shrinking import examine


def predicted(seeds, backend):
    return sum(examine(trials(seed)[0], backend)[1] for seed in seeds)


def test_random_sagas_do_what_the_model_does(on_sqlite):
    assert predicted(range(100), on_sqlite) > 60


def test_random_sagas_do_the_same_on_redis(on_redis):
    assert predicted(range(100, 120), on_redis) > 10


def test_random_sagas_do_the_same_on_postgres(on_postgres):
    assert predicted(range(120, 130), on_postgres) > 4


def test_random_sagas_leave_nothing_behind_after_random_faults(on_sqlite):
    assert sum(len(examine(trials(seed)[1], on_sqlite)[0].struck) for seed in range(30)) > 200


def test_every_construct_and_gate_turns_up_within_every_other():
    def kinds(node):
        return {type(node).__name__, getattr(node, "gate", None)} - {None}

    found = {
        pair
        for seed in range(3000)
        for outer in trials(seed)[0].saga.walk()
        for inner in itertools.islice(outer.walk(), 1, None)
        for pair in itertools.product(kinds(outer), kinds(inner))
    }
    every = {kind.__name__ for kind in shapes.Node.__subclasses__()} | set(shapes.GATES)
    assert set(itertools.product(every - {"Step", "Sleep", "Interrupt"}, every)) - found == set()
