"""A correct saga. mypy must accept all of it, and infer the types that it asserts."""

from dataclasses import dataclass
from typing import assert_type

from asyncreactor import Failure, Retry, Success, reactor, step, transform


@dataclass
class Line:
    sku: str


@dataclass
class Order:
    lines: list[Line]
    total: int


@dataclass
class Payment:
    id: str


@dataclass
class Shipment:
    tracking: str


@step
async def reserve(line: Line) -> str:
    return line.sku


@step(retry=Retry(attempts=3), timeout=10)
async def charge(order: Order) -> Payment:
    return Payment(str(order.total))


@charge.undo
async def refund(payment: Payment) -> None:
    print(payment.id)


@charge.compensate
async def void(error: BaseException, order: Order) -> None:
    print(error, order)


@step
def ship(held: list[str], payment: Payment) -> Shipment:
    return Shipment(payment.id + "".join(held))


@reactor
def checkout(order: Order) -> Shipment:
    held = assert_type(reserve.map(order.lines, concurrency=20), list[str])
    paid = assert_type(charge.options(name="pay")(order), Payment)
    assert_type(transform(len, held), int)
    return ship(held, paid)


@reactor(version=2)
def checkout_all(orders: list[Order]) -> list[Shipment]:
    assert_type(checkout(orders[0]), Shipment)
    return checkout.options(name="each").map(orders)


async def main(order: Order) -> None:
    outcome = await checkout.using(id="order-1").run(order)
    assert_type(outcome.unwrap(), Shipment)
    if isinstance(outcome, Success):
        assert_type(outcome, Success[Shipment])
    match await checkout.run(order):
        case Success(shipment):
            assert_type(shipment, Shipment)
        case Failure(path=path):
            assert_type(path, str)
