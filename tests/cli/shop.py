"""An application for the commands to work on. `trouble` says what goes wrong, and where."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from asyncreactor import OrderedLock, Period, Secret, interrupt, reactor, step

events: list[str] = []
trouble: dict[str, BaseException] = {}


def happen(event):
    events.append(event)
    if event in trouble:
        raise trouble[event]


@dataclass
class Receipt:
    total: Decimal
    token: Secret[str]


@step
async def reserve(item: str) -> str:
    happen(f"reserve {item}")
    return item


@reserve.undo
async def release(item: str) -> None:
    happen(f"release {item}")


@step
async def charge(total: Decimal, card: Secret[str]) -> Receipt:
    happen("charge")
    return Receipt(total, token=f"token-of-{card}")


@charge.undo
async def refund(receipt: Receipt) -> None:
    happen("refund")


@step
async def ship(receipt: Receipt) -> Receipt:
    happen("ship")
    return receipt


@ship.compensate
async def stop_parcel(error: BaseException) -> None:
    happen("stop parcel")


@reactor
def checkout(items: list[str], total: Decimal, card: Secret[str]) -> Receipt:
    held = reserve.map(items, concurrency=1)
    return ship(charge.options(after=[held])(total, card))


@dataclass
class Approval:
    by: str


@reactor
def approved() -> str:
    return reserve(interrupt("approval", Approval).by)


@reactor
def echo(value: Any) -> Any:
    return value


@reactor
def handed() -> str:
    return reserve.options(handoff="before")("tea")


@step
async def linger() -> None:
    print("lingering", flush=True)
    await asyncio.Event().wait()


@reactor
def endless() -> None:
    linger.options(after=[reserve("tea")])()


@reactor(gates=[Period("{name}", every="year")])
def yearly(name: str) -> str:
    return reserve(name)


@reactor(gates=[OrderedLock("{name}")])
def in_turn(name: str) -> str:
    return reserve(name)


REACTORS = [checkout, approved, echo, handed, endless, yearly, in_turn]
