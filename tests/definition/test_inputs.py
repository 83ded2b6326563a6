"""Inputs and step arguments are converted and checked by their annotations."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import msgspec
import pydantic
import pytest

from asyncreactor import Failure, InvalidInput, RunNotFound, reactor, step
from tests.values.samples import Approved, Declined


@dataclass
class Line:
    sku: str
    quantity: Annotated[int, msgspec.Meta(gt=0)]


@dataclass
class Order:
    lines: list[Line]
    total: Decimal
    due: date

    def __post_init__(self):
        if not self.lines:
            raise ValueError("lines must not be empty")


class Customer(pydantic.BaseModel):
    email: str

    @pydantic.field_validator("email")
    @classmethod
    def _has_a_domain(cls, email):
        if "@" not in email:
            raise ValueError("no domain")
        return email.lower()


@step
async def accept(order: Order, customer: Customer) -> tuple[Order, Customer]:
    return order, customer


@reactor
def place(order: Order, customer: Customer, copies: Annotated[int, msgspec.Meta(le=3)] = 1):
    return accept(order, customer)


ORDER = {"lines": [{"sku": "tea", "quantity": 2}], "total": "9.50", "due": "2031-01-02"}
GOOD = {"order": ORDER, "customer": {"email": "A@example.com"}}


async def test_parsed_json_serves_for_dataclasses_and_models(runtime):
    order, customer = (await place.run(**GOOD)).unwrap()
    assert order == Order([Line("tea", 2)], Decimal("9.50"), date(2031, 1, 2))
    assert customer == Customer(email="a@example.com")


BAD = {
    "constraint": ({"order": ORDER | {"lines": [{"sku": "t", "quantity": 0}]}}, "quantity"),
    "type": ({"order": ORDER | {"due": "soon"}}, "due"),
    "missing-field": ({"order": {"lines": ORDER["lines"], "due": "2031-01-02"}}, "total"),
    "post-init": ({"order": ORDER | {"lines": []}}, "lines must not be empty"),
    "validator": ({"customer": {"email": "nobody"}}, "email"),
    "parameter-constraint": ({"copies": 4}, "copies"),
    "parameter-type": ({"copies": "two"}, "copies"),
    "none": ({"order": None}, "order"),
    "unknown-parameter": ({"coupon": 1}, "coupon"),
    "instance-constraint": ({"order": Order([Line("t", 0)], Decimal(1), date.min)}, "quantity"),
    "instance-type": ({"order": Order([Line(5, 1)], Decimal(1), date.min)}, "sku"),
}


@pytest.mark.parametrize(("change", "named"), BAD.values(), ids=BAD)
async def test_bad_input_names_the_field_and_stores_nothing(runtime, change, named):
    with pytest.raises(InvalidInput, match=named) as caught:
        await place.using(id="order-1").run(**GOOD | change)
    assert "place" in str(caught.value)
    with pytest.raises(RunNotFound):
        await runtime.get("order-1").status()
    assert [summary async for summary in runtime.list()] == []


async def test_a_missing_input_is_named(runtime):
    with pytest.raises(InvalidInput, match="customer"):
        await place.run(ORDER)


async def test_an_input_that_cannot_be_stored_is_refused(runtime):
    @reactor
    def loose(extras: dict):
        return extras

    with pytest.raises(InvalidInput, match=r"(?s)extras.*handle"):
        await loose.run({"handle": object()})


@pytest.mark.parametrize("how", ["step", "child", "element"])
async def test_a_node_converts_its_arguments_by_its_own_annotations(runtime, how):
    @step
    async def weigh(line: Line) -> bool:
        return line == Line("tea", 2)

    @reactor
    def child(line: Line):
        return weigh(line)

    @reactor
    def loose(line: dict):
        if how == "element":
            return weigh.map([line])[0]
        return weigh(line) if how == "step" else child(line)

    assert (await loose.run({"sku": "tea", "quantity": 2})).unwrap() is True
    outcome = await loose.run({"sku": "tea", "quantity": -1})
    assert isinstance(outcome, Failure)
    assert "quantity" in str(outcome.error)


async def test_an_argument_of_another_class_is_refused_though_its_fields_fit(runtime):
    @step
    async def decide() -> Declined:
        return Declined("no funds")

    @step
    async def ship(verdict: Approved) -> None: ...

    outcome = await reactor(name="flow")(lambda: ship(decide())).run()
    assert isinstance(outcome, Failure)
    assert (outcome.step, "Approved" in str(outcome.error)) == ("ship", True)
