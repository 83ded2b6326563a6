"""Each fault at each store operation of a trial, in turn."""

import dataclasses
import itertools
from collections import Counter

from tests.faults.faulty_store import FAULTS
from tests.faults.trial import RESCUES, RUN_ID, play


def cases(trial, url):
    """Every (operation, fault, rescue). A lost reply needs no rescue."""
    operations = range(play(trial, url).counted)
    return [
        dataclasses.replace(trial, faults=((operation, fault),), rescue=rescue)
        for operation, fault in itertools.product(operations, FAULTS)
        for rescue in (RESCUES[:1] if fault == "lost_reply" else RESCUES)
    ]


def sweep(trials, url):
    """Play them all, and count the faults that struck."""
    struck = Counter()
    for trial in trials:
        world = play(trial, url)
        if world.struck == ["lost_reply"]:
            assert all(call.how != "cut" or "slow" in call.path for call in world.ledger.calls)
            assert world.endings[RUN_ID].outcome.status != "aborted" or "pivot" in repr(trial)
        struck.update(world.struck)
    return struck
