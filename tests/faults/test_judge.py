"""The judge and the model notice when the ledger of a sound trial is altered."""

import dataclasses

import pytest

from tests.faults import judge
from tests.faults.catalogue import TRIALS, a, b, boom, c, saga
from tests.faults.comparing import compare
from tests.faults.trial import RUN_ID, Trial, play

LAST = (1000.0, 0)


def call(world, verb, path):
    return next(each for each in world.ledger.calls if (each.verb, each.path) == (verb, path))


def repeat(verb, path):
    def alter(world):
        again = dataclasses.replace(call(world, verb, path), began=LAST, ended=LAST)
        world.ledger.calls.append(again)

    return alter


def change(verb, path, **fields):
    return lambda world: vars(call(world, verb, path)).update(fields)


ROLLBACKS = {
    "left behind": lambda world: world.endings[RUN_ID].in_place.add("a"),
    "had finished, and ran again": repeat("undo", "b"),
    "no such effect": change("undo", "a", given=["a#999"]),
    "still in place": change("undo", "a", in_place={(RUN_ID, "b")}),
    "did not wait for": change("run", "boom", ended=LAST),
    "not the step's own key": change("undo", "a", forward_key="another"),
    "too early": change("run", "a", ended=LAST),
}
COMPLETIONS = {
    "missing": lambda world: world.endings[RUN_ID].in_place.remove("b"),
    "ran again": repeat("run", "a"),
}


@pytest.mark.parametrize("complaint", [*ROLLBACKS, *COMPLETIONS])
def test_the_judge_names_what_is_wrong(complaint, on_sqlite):
    trial = Trial(saga(a, b, boom if complaint in ROLLBACKS else c))
    world = play(trial, on_sqlite)
    (ROLLBACKS | COMPLETIONS)[complaint](world)
    with pytest.raises(AssertionError, match=complaint):
        judge.check(trial.saga, world, world.endings, [RUN_ID])


def test_the_model_notices_a_late_start(on_sqlite):
    trial = dataclasses.replace(TRIALS["diamond"], instant=True)
    world = play(trial, on_sqlite)
    assert compare(trial, world)
    call(world, "run", "d").began = call(world, "run", "b").ended
    with pytest.raises(AssertionError, match="starts"):
        compare(trial, world)
