"""A saga of children and nested maps is cut off at every event in turn, and taken up elsewhere."""

import itertools

import pytest

from asyncreactor import Cancelled, Failure, Skip, reactor
from tests.running.harness import chain, cut_off, elsewhere
from tests.support.ledger import Hold, at

FORWARD = [
    *["run a", "run skip", "run c1", "run c2"],
    *["run e1[0]", "run cell[0][0]", "run cell[0][1]"],
    *["run e1[1]", "run cell[1][0]", "run cell[1][1]"],
    *["run o1[0]", "run o2[0]", "compensate o2[0]", "undo o1[0]", "run o1[1]", "run o2[1]"],
    "run z",
]
BACK = [
    *["compensate z", "undo o2[1]", "undo o1[1]"],
    *["undo cell[1][1]", "undo cell[1][0]", "undo e1[1]"],
    *["undo cell[0][1]", "undo cell[0][0]", "undo e1[0]"],
    *["undo c2", "undo c1", "undo a"],
]
EVENTS = FORWARD + BACK


def saga(ledger, position, hold):
    """The saga that produces EVENTS, and blocks at the one in `position`."""
    calls = itertools.count()

    def node(name, then=None):
        async def hook():
            if next(calls) == position:
                await hold()

        async def body():
            await hook()
            if then:
                await then()

        return ledger.step(name, run=body, undo=hook, compensate=hook)

    @reactor
    def row(item):
        node("cell").options(after=[node("e1")()]).map([0, 1], concurrency=1)

    @reactor
    def optional(item):
        node("o2", at(0, OSError()))(node("o1")())

    @reactor
    def maps():
        rows = row.map([0, 1], concurrency=1, batch_size=1)
        optional.options(after=[rows]).map([0, 1], concurrency=1, atomic=False)

    child = chain(node("c1"), node("c2"), name="child")
    skip, z = node("skip", at(None, Skip(None))), node("z", at(None, ValueError()))
    return chain(node("a"), skip, child, maps, z)


every_event = pytest.mark.parametrize("position", range(len(EVENTS)), ids=EVENTS)


@every_event
async def test_recover_repeats_only_the_event_that_was_cut_off(open_runtime, ledger, position):
    hold = Hold()
    flow = saga(ledger, position, hold)
    await cut_off(open_runtime, flow, at=hold)
    assert ledger.drain() == EVENTS[: position + 1]

    async with elsewhere(open_runtime, flow) as run:
        outcome = await run.recover()
    assert ledger.events == EVENTS[position:]
    assert isinstance(outcome, Failure)
    assert (outcome.path, outcome.rollback_failures) == ("z", ())


@every_event
async def test_undo_cleans_up_the_cut_first_and_leaves_nothing(open_runtime, ledger, position):
    hold = Hold()
    flow = saga(ledger, position, hold)
    await cut_off(open_runtime, flow, at=hold)
    ledger.drain()
    newest_first = ledger.in_place[::-1]

    async with elsewhere(open_runtime, flow) as run:
        outcome = await run.undo()
    assert ledger.events[0] == EVENTS[position].replace("run", "compensate")
    assert [event.split()[1] for event in ledger.events] == newest_first
    assert isinstance(outcome, Cancelled)
    assert (outcome.rollback_failures, ledger.in_place) == ((), [])
