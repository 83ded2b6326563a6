"""The saga: fund an escrow account, pay everyone from it, then file a report."""

from collections.abc import Callable
from dataclasses import dataclass

from asyncreactor import Fail, current_step, reactor, step
from asyncreactor.cli.demo.bank import Bank

TREASURY = "treasury"


@dataclass(frozen=True)
class Payee:
    account: str
    cents: int


@dataclass(frozen=True)
class Report:
    people: int
    cents: int


@dataclass
class Office:
    """What the steps share, as the runtime's `state`."""

    bank: Bank
    accepts_reports: bool = True
    on_paid: Callable[[], object] = lambda: None
    on_refunded: Callable[[], object] = lambda: None


def office() -> Office:
    shared: Office = current_step().state
    return shared


@step
async def fund(escrow: str, payees: list[Payee]) -> str:
    total = sum(payee.cents for payee in payees)
    await office().bank.transfer(current_step().idempotency_key, TREASURY, escrow, total)
    return escrow


@fund.undo
async def return_funds(escrow: str) -> None:
    await _reverse_own_transfer()


@fund.compensate
async def void_funding(error: BaseException) -> None:
    await _reverse_own_transfer()


@step
async def pay(payee: Payee, escrow: str) -> int:
    await office().bank.transfer(current_step().idempotency_key, escrow, payee.account, payee.cents)
    office().on_paid()
    return payee.cents


@pay.undo
async def refund(cents: int) -> None:
    await _reverse_own_transfer()
    office().on_refunded()


@pay.compensate
async def void_payment(error: BaseException) -> None:
    """A payment that was cut off may or may not have reached the bank. Its key covers both."""
    await _reverse_own_transfer()


@step
async def file_report(payments: list[int]) -> Report:
    if not office().accepts_reports:
        raise Fail("the tax office rejected the report", code="rejected")
    return Report(people=len(payments), cents=sum(payments))


@reactor
def payout(escrow: str, payees: list[Payee]) -> Report:
    funded = fund(escrow, payees)
    payments = pay.map(payees, args={"escrow": funded}, concurrency=100)
    return file_report(payments)


async def _reverse_own_transfer() -> None:
    await office().bank.reverse(current_step().forward_key)
