"""Annotations that are strings, and name classes local to a function, still apply."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

import pytest

from asyncreactor import Failure, InvalidInput, reactor, step


@dataclass
class Price:
    amount: Decimal


async def test_module_level_classes(runtime):
    @step
    async def double(price: Price) -> Price:
        return Price(price.amount * 2)

    @reactor
    def flow(price: Price) -> Price:
        return double(price)

    assert (await flow.run({"amount": "1.5"})).unwrap() == Price(Decimal(3))
    with pytest.raises(InvalidInput, match="amount"):
        await flow.run({"amount": "much"})


async def test_local_classes_that_mention_each_other(runtime):
    @dataclass
    class Seat:
        row: int

    @dataclass
    class Booking:
        seats: list[Seat]

    @step(timeout=30)
    async def first(booking: Booking) -> Seat | None:
        return booking.seats[0]

    @reactor(version=2)
    def flow(booking: Booking) -> Seat | None:
        return first(booking)

    assert (await flow.run({"seats": [{"row": 4}]})).unwrap() == Seat(4)
    with pytest.raises(InvalidInput, match="row"):
        await flow.run({"seats": [{"row": "front"}]})


async def test_local_classes_outlive_the_function_that_made_them(runtime):
    def build():
        @dataclass
        class Seat:
            row: int

        @step
        async def pick(row) -> Seat:
            return Seat(row)

        @reactor
        def flow(row):
            return pick(row)

        return flow, Seat

    flow, seat = build()
    assert (await flow.run(4)).unwrap() == seat(4)
    assert isinstance(await flow.run("front"), Failure)


@step
async def early() -> DefinedLater:
    return DefinedLater(1)


@dataclass
class DefinedLater:
    number: int


async def test_a_class_defined_after_the_step(runtime):
    @reactor
    def flow():
        return early()

    assert (await flow.run()).unwrap() == DefinedLater(1)
