"""A checkout that reserves stock and charges a card side by side, then ships.

Run it with `python docs/examples/checkout.py`. The first order ships. The second cannot be
delivered, so its payment is refunded and its stock put back. The shop is a few dictionaries,
which stand for the services that real steps would call.
"""

import asyncio
from dataclasses import dataclass, field
from decimal import Decimal

from asyncreactor import Fail, Failure, Retry, Runtime, Success, current_step, reactor, step


@dataclass
class Line:
    sku: str
    quantity: int


@dataclass
class Order:
    lines: list[Line]
    total: Decimal
    country: str


@dataclass
class Shipment:
    reservations: list[str]
    payment: str


@dataclass
class Shop:
    """Every effect is filed under a key, so doing or removing it twice changes nothing."""

    stock: dict[str, int]
    reservations: dict[str, Line] = field(default_factory=dict)
    payments: dict[str, Decimal] = field(default_factory=dict)

    def available(self, sku: str) -> int:
        held = sum(line.quantity for line in self.reservations.values() if line.sku == sku)
        return self.stock.get(sku, 0) - held


def shop() -> Shop:
    state: Shop = current_step().state
    return state


@step
async def reserve(line: Line) -> str:
    key = current_step().idempotency_key
    if key not in shop().reservations and shop().available(line.sku) < line.quantity:
        raise Fail(f"{line.sku} is sold out", code="sold_out")
    shop().reservations[key] = line
    return key


@reserve.undo
async def release(reservation: str) -> None:
    shop().reservations.pop(reservation, None)


@reserve.compensate
async def release_if_held(error: BaseException) -> None:
    shop().reservations.pop(current_step().forward_key, None)


@step(retry=Retry(attempts=3, on=(ConnectionError, TimeoutError)), timeout=10)
async def charge(total: Decimal) -> str:
    key = current_step().idempotency_key
    shop().payments[key] = total
    return key


@charge.undo
async def refund(payment: str) -> None:
    shop().payments.pop(payment, None)


@charge.compensate
async def void(error: BaseException) -> None:
    shop().payments.pop(current_step().forward_key, None)


@step
async def ship(country: str, reservations: list[str], payment: str) -> Shipment:
    if country == "AQ":
        raise Fail("no carrier goes to Antarctica", code="no_carrier")
    return Shipment(reservations, payment)


@reactor
def checkout(order: Order) -> Shipment:
    held = reserve.map(order.lines, concurrency=20)
    paid = charge(order.total)
    return ship(order.country, held, paid)


async def main() -> None:
    state = Shop(stock={"tea": 10, "pot": 2})
    async with Runtime("memory://", state=state):
        for country in ("PT", "AQ"):
            order = Order([Line("tea", 3), Line("pot", 1)], Decimal("42.50"), country)
            match await checkout.run(order):
                case Success(shipment):
                    print(f"{country}: shipped {len(shipment.reservations)} lines")
                case Failure(step=name, error=error):
                    print(f"{country}: {name} failed ({error}), rolled back")
            print(f"    tea left: {state.available('tea')}, taken: {sum(state.payments.values())}")

    assert (state.available("tea"), len(state.payments)) == (7, 1)


if __name__ == "__main__":
    asyncio.run(main())
