"""Small trials that the random ones reach only rarely."""

import pytest

from tests.faults.catalogue import a, saga, spawn
from tests.faults.shapes import Flow, Step
from tests.faults.trial import SQLITE, Trial, play

_failing = Flow("child", nodes=(Step("boom", does="raise"),))

PINNED = {
    "a step woken by a hint reads a stored failure": Trial(
        Flow(
            "saga",
            nodes=(
                spawn(_failing, read=True),
                Step("slow", does="timeout"),
                Step("reader", ("child",)),
            ),
        )
    ),
}


@pytest.mark.parametrize("name", PINNED)
def test_on_sqlite(name):
    play(PINNED[name], SQLITE)
