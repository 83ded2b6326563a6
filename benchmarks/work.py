"""The step bodies that every system runs, and the checks on what they did.

Peers import this in their own environments, so it uses the standard library alone.
"""

import asyncio
from collections.abc import Sequence

STEPS = 5
IN_FLIGHT = 100

Result = dict[str, int]


class WrongResult(Exception):
    """A measured system gave a wrong answer, so its time means nothing."""


class LateFailure(Exception):
    """The planned failure that starts a rollback."""


class Tally:
    """How often this process applied and reverted each element, at a byte apiece."""

    def __init__(self) -> None:
        self.step_seconds = 0.0
        self.reset(0)

    def reset(self, elements: int) -> None:
        self.applied = bytearray(elements)
        self.reverted = bytearray(elements)

    def check(self, *, rolled_back: bool) -> None:
        size = len(self.applied)
        expect("elements applied exactly once", self.applied.count(1), size)
        expect("elements with the right undo count", self.reverted.count(int(rolled_back)), size)


tally = Tally()


def expect(what: str, seen: object, wanted: object) -> None:
    if seen != wanted:
        raise WrongResult(f"{what}: expected {wanted!r:.200}, got {seen!r:.200}")


def order(number: int) -> Result:
    return {"id": number, "steps": 0}


async def advance(state: Result) -> Result:
    if tally.step_seconds:
        await asyncio.sleep(tally.step_seconds)
    return {"id": state["id"], "steps": state["steps"] + 1}


async def apply(item: int) -> Result:
    if tally.step_seconds:
        await asyncio.sleep(tally.step_seconds)
    tally.applied[item] += 1
    return {"id": item, "amount": item * 3}


async def revert(result: Result) -> None:
    if tally.step_seconds:
        await asyncio.sleep(tally.step_seconds)
    if result["amount"] != result["id"] * 3:
        raise WrongResult(f"an undo was given {result!r}")
    tally.reverted[result["id"]] += 1


def check_saga(number: int, result: Result, steps: int = STEPS) -> None:
    expect("a saga's result", result, {"id": number, "steps": steps})


def check_map(results: Sequence[Result], elements: int) -> None:
    expect("a map's results", list(results), [{"id": n, "amount": n * 3} for n in range(elements)])
