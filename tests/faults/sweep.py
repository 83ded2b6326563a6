"""Each fault at each store operation of a trial, in turn."""

import dataclasses
import itertools
from collections import Counter

from tests.faults.faulty_store import FAULTS, HICCUPS
from tests.faults.trial import play


def cases(trial, backend):
    """Every operation with every fault. The run is undone, and in another trial carried on.

    Where an operator acts, that is what they strike. Other trials cover the run before it.
    """
    world = play(trial, backend)
    operations = range(world.past.operations if world.past else 0, world.counted)
    onward = ("recover", "worker", "join")
    return [
        dataclasses.replace(trial, faults=((operation, fault),), rescue=rescue)
        for operation, (at, fault) in itertools.product(operations, enumerate(FAULTS))
        for rescue in (
            [trial.rescue] if fault in HICCUPS else ["undo", onward[(operation + at) % 3]]
        )
    ]


def sweep(trials, backend):
    """Play them all, and count the faults that struck."""
    return Counter(fault for trial in trials for fault in play(trial, backend).struck)
