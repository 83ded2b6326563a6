"""Reactors that contend for one lock, and the check that it never had two holders."""

import asyncio
import itertools
import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from asyncreactor import Lock, reactor, step
from benchmarks.work import WrongResult

LOCK = Lock("contended", wait=300)


class Turn(NamedTuple):
    entered: float
    left: float
    process: int


async def hold(seconds: float) -> Turn:
    entered = time.monotonic()
    await asyncio.sleep(seconds)
    return Turn(entered, time.monotonic(), os.getpid())


locked_step = step(gates=[LOCK])(hold)
plain_step = step(hold)


@reactor
def step_lock(seconds: float) -> Turn:
    return locked_step(seconds)


@reactor(gates=[LOCK])
def reactor_lock(seconds: float) -> Turn:
    return plain_step(seconds)


def successions(turns: Iterable[Turn]) -> list[tuple[Turn, Turn]]:
    """Each turn with the next, none of which may overlap."""
    pairs = list(itertools.pairwise(sorted(turns)))
    for earlier, later in pairs:
        if later.entered < earlier.left:
            raise WrongResult(f"the lock had two holders: {earlier} and {later}")
    return pairs
