"""The part of the shop that no web framework touches: the saga, and what its outcomes mean in HTTP.

An order holds the money, books a parcel, waits for the courier's webhook, and then takes the money.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

import httpx
import msgspec

from asyncreactor import (
    Aborted,
    AlreadyResumed,
    Cancelled,
    Fail,
    Failure,
    InterruptExpired,
    InvalidInput,
    InvalidPayload,
    InvalidState,
    Retry,
    RunConflict,
    RunNotFound,
    Runtime,
    StoreUnavailable,
    Success,
    current_step,
    interrupt,
    reactor,
    step,
)

PORT = int(os.environ.get("SHOP_PORT", "8000"))
PARTNERS = os.environ.get("SHOP_PARTNERS", "http://127.0.0.1:8001")
#: Seconds that a request may take, and seconds that work in flight gets at shutdown.
DEADLINE = float(os.environ.get("SHOP_DEADLINE", "10"))
GRACE = int(os.environ.get("SHOP_GRACE", "5"))

NETWORK = Retry(attempts=5, delay=0.2, on=httpx.HTTPError)

Answer = tuple[int, dict[str, Any]]


@dataclass
class Order:
    cents: Annotated[int, msgspec.Meta(gt=0)]
    country: str


@dataclass
class Pickup:
    driver: str


@asynccontextmanager
async def partners() -> AsyncIterator[httpx.AsyncClient]:
    """One connection pool for every step, open for as long as the runtime is."""
    async with httpx.AsyncClient(base_url=PARTNERS, timeout=30) as client:
        yield client


async def call(method: str, path: str, **body: object) -> None:
    client: httpx.AsyncClient = current_step().state
    response = await client.request(method, path, json=body)
    if response.status_code == 422:
        raise Fail(response.text, code="refused")
    response.raise_for_status()


@step(retry=NETWORK, undo_retry=NETWORK)
async def hold(cents: int) -> str:
    payment = current_step().idempotency_key
    await call("PUT", f"/payments/{payment}", cents=cents)
    return payment


@hold.undo
@hold.compensate
async def release(result_or_error: object) -> None:
    # A call that was cut off left no result, but the bank knows it by its key.
    await call("DELETE", f"/payments/{current_step().forward_key}")


@step(retry=NETWORK, undo_retry=NETWORK)
async def book(country: str) -> str:
    parcel = current_step().idempotency_key
    await call("PUT", f"/parcels/{parcel}", country=country)
    return parcel


@book.undo
@book.compensate
async def unbook(result_or_error: object) -> None:
    await call("DELETE", f"/parcels/{current_step().forward_key}")


@step(retry=NETWORK)
async def capture(payment: str, pickup: Pickup) -> str:
    await call("PUT", f"/captures/{payment}")
    return f"paid, and on its way with {pickup.driver}"


# A timeout, a disconnect or a shutdown aborts the run. The default would keep the customer's
# money on hold until an operator looked; with "undo", a worker releases it.
@reactor(on_abort="undo")
def checkout(order: Order) -> str:
    payment = hold(order.cents)
    parcel = book.options(after=[payment])(order.country)
    pickup = interrupt(
        "pickup",
        Pickup,
        correlation_id=parcel,
        timeout=timedelta(days=3),
        early=True,
        background=True,  # A worker goes on, so a courier that hangs up cannot abort the order.
    )
    return capture(payment, pickup)


runtime = Runtime(
    reactors=[checkout], lifespan=partners, namespace=os.environ.get("SHOP_NAMESPACE", "shop")
)


async def place(key: str, order: Any) -> Answer:
    """Run the order that this Idempotency-Key names. A repeat joins the first request's run."""
    if not key:
        return 400, {"error": "send an Idempotency-Key header"}
    try:
        async with asyncio.timeout(DEADLINE):
            outcome = await checkout.using(id=f"order:{key}").run(order)
    except (InvalidInput, RunConflict) as error:
        return 422, {"error": str(error)}
    except TimeoutError:
        return 504, {"error": "timed out; repeat the request to learn what became of the order"}
    except StoreUnavailable:
        return 503, {"error": "repeat the request later"}

    match outcome:
        case Success(message):
            return 200, {"status": outcome.status, "message": message}
        case Failure(error=Fail(message=reason)):
            return 402, {"status": outcome.status, "error": reason}
        case Failure() | Aborted() | Cancelled():
            return 409, {"status": outcome.status, "error": "order again, with a new key"}
        case _:
            return 202, {"status": outcome.status}


async def picked_up(parcel: str, payload: Any) -> Answer:
    """The courier's webhook. Check its signature first in a real service."""
    try:
        run = await runtime.find(parcel)
        await run.resume("pickup", payload)
    except AlreadyResumed:
        return 200, {"accepted": "before"}
    except RunNotFound:
        return 404, {"error": "no order has this parcel"}
    except InvalidPayload as error:
        return 422, {"error": str(error)}
    except (InterruptExpired, InvalidState):
        return 410, {"error": "the order was called off; bring the parcel back"}
    return 202, {"accepted": "now"}
