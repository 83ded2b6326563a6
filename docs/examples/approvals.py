"""An order that waits for two approvals and a payment webhook.

Run it with `python docs/examples/approvals.py`. The first order is approved and paid, and
ships. Finance rejects the second, and nobody pays for the third, so both give their stock back.
`on_payment` is what a web service would call from its webhook handler.
"""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

import msgspec

from asyncreactor import (
    AlreadyResumed,
    Fail,
    InterruptExpired,
    InvalidPayload,
    InvalidState,
    RunNotFound,
    Runtime,
    Worker,
    interrupt,
    reactor,
    step,
)

reserved: set[str] = set()


@dataclass
class Approval:
    role: str
    granted: bool


@dataclass
class Payment:
    cents: Annotated[int, msgspec.Meta(gt=0)]


@step
async def reserve(order_id: str) -> str:
    reserved.add(order_id)
    return order_id


@reserve.undo
async def release(order_id: str) -> None:
    reserved.discard(order_id)
    print(f"  released the stock of {order_id}")


@step
async def require(approval: Approval) -> None:
    if not approval.granted:
        raise Fail(f"{approval.role} rejected the order")


@step
async def send_invoice(order_id: str) -> str:
    return f"invoice-{order_id}"


@step
async def ship(order_id: str, payment: Payment) -> str:
    return f"shipped {order_id} for {payment.cents} cents"


@reactor
def order(order_id: str, pay_within: timedelta) -> str:
    stock = reserve(order_id)
    approved = [
        require.options(name=f"require_{role}")(
            interrupt(role, Approval, after=[stock], timeout=timedelta(days=3))
        )
        for role in ("sales", "finance")
    ]
    invoice = send_invoice.options(after=approved)(order_id)
    # background=True lets the webhook answer at once, and leaves the shipping to a worker.
    payment = interrupt(
        "payment", Payment, correlation_id=invoice, timeout=pay_within, background=True
    )
    return ship(stock, payment)


async def on_payment(runtime: Runtime, invoice: str, body: Any) -> str:
    try:
        run = await runtime.find(invoice)
        await run.resume("payment", body)
    except RunNotFound:
        return "404 no such invoice"
    except InvalidPayload as error:
        return f"422 {error}"
    except AlreadyResumed:
        return "200 seen before"
    except (InterruptExpired, InvalidState):
        return "410 too late, refund it"
    return "202 accepted"


async def place(runtime: Runtime, order_id: str, *, granted: bool, pay_within: float) -> None:
    print(order_id)
    print(" ", await order.using(id=order_id).run(order_id, timedelta(seconds=pay_within)))
    run = runtime.get(order_id)
    print(" ", await run.resume("sales", Approval("sales", granted=True)))
    print(" ", (await run.resume("finance", {"role": "finance", "granted": granted})).status)


async def main() -> None:
    async with Runtime("memory://", reactors=[order]) as runtime, Worker(runtime):
        await place(runtime, "order-1", granted=True, pay_within=3600)
        for body in ({"cents": -5}, {"cents": 4250}, {"cents": 4250}):
            print(" ", await on_payment(runtime, "invoice-order-1", body))
        print(" ", (await runtime.get("order-1").result()).unwrap())

        await place(runtime, "order-2", granted=False, pay_within=3600)

        await place(runtime, "order-3", granted=True, pay_within=0.2)
        await asyncio.sleep(0.3)
        print(" ", await on_payment(runtime, "invoice-order-3", {"cents": 4250}))
        print(" ", (await runtime.get("order-3").result()).status)

    assert reserved == {"order-1"}


if __name__ == "__main__":
    asyncio.run(main())
