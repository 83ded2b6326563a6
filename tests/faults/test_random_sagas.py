"""A seeded share of the random sagas. `nox -s faults` does a hundred thousand."""

import dataclasses
import itertools

from tests.faults import shapes
from tests.faults.generating import trials
from tests.faults.shrinking import examine

KINDS = shapes.Node.__subclasses__()
CONSTRUCTS = {kind.__name__ for kind in KINDS} | set(shapes.GATES)


def predicted(seeds, backend):
    calm = [trials(seed)[0] for seed in seeds]
    return [trial.saga for trial in calm if examine(trial, backend)[1]]


def test_random_sagas_do_what_the_model_does_with_every_construct(on_sqlite):
    sagas = predicted(range(100), on_sqlite)
    assert len(sagas) > 60
    assert CONSTRUCTS - set().union(*map(shapes.traits, sagas)) == set()


def test_random_sagas_do_the_same_on_redis(on_redis):
    assert len(predicted(range(100, 120), on_redis)) > 10


def test_random_sagas_do_the_same_on_postgres(on_postgres):
    assert len(predicted(range(120, 130), on_postgres)) > 4


def test_every_option_of_every_construct_turns_up():
    found = set().union(*(shapes.traits(trials(seed)[1].saga) for seed in range(500)))
    options = {
        f"{kind.__name__}.{field.name}"
        for kind in KINDS
        for field in dataclasses.fields(kind)
        if field.default is not dataclasses.MISSING and field.name != "needs"
    }
    assert options - found == set()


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
    outers = CONSTRUCTS - {"Step", "Sleep", "Interrupt"}
    assert set(itertools.product(outers, CONSTRUCTS)) - found == set()
