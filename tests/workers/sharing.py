"""What the tests of distributed maps share."""

import asyncio

from asyncreactor import (
    current_step,
)
from tests.support.ledger import perform
from tests.support.sagas import chain

ITEMS = list(range(12))
SHARED = {"distribute": True, "batch_size": 3, "concurrency": 1}


def mapping(element, *then, name="saga", **options):
    def spread(after):
        return element.options(after=after).map(ITEMS, **SHARED | options)

    return chain(spread, *then, name=name)


def by_place(**actions):
    """An action that depends on which runtime performs it."""
    return lambda: perform(actions.get(current_step().state))


class Meeting:
    """An action that blocks until each of `places` has come, so that all get a share."""

    def __init__(self, *places):
        self._missing, self._complete = set(places), asyncio.Event()

    async def __call__(self):
        self._missing.discard(current_step().state)
        if not self._missing:
            self._complete.set()
        await asyncio.wait_for(self._complete.wait(), 20)


def indexes(events, verb):
    return [int(e.rpartition("[")[2][:-1]) for e in events if e.startswith(f"{verb} e[")]
