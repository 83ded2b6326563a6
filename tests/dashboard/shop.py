"""A namespace with a run of each kind that the dashboard shows."""

import asyncio
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from asyncreactor import (
    Fail,
    Lock,
    RetryAfter,
    Schedule,
    current_step,
    first,
    interrupt,
    reactor,
    sleep,
    step,
)
from tests.dashboard.helpers import abort_at
from tests.support.ledger import Hold, Ledger, at, times


@dataclass
class Decision:
    approved: bool
    amount: Decimal
    days: Annotated[int, Meta(ge=1)]
    route: Literal["card", "bank"] = "card"
    until: date | None = None
    note: str = ""


@reactor(name="refund")
def refund() -> Decision:
    return interrupt("review", Decision, max_attempts=3, timeout=timedelta(days=3))


@step
async def pay(person: str) -> str:
    if person.endswith("07"):
        raise Fail(f"{person} has no account", code="no_account", details={"bank": "PT50"})
    return f"paid {person}"


@reactor
def payout(people: list[str]) -> None:
    pay.map(people, atomic=False)


@reactor(on_failure="hold")
def payroll(people: list[str]) -> None:
    pay.map(people)


@step
async def turn_page(page: int) -> int:
    return page + 1


@step
async def export(pages: int) -> None:
    await current_step().checkpoint({"rows": 4200})
    raise RetryAfter(timedelta(hours=1))


@reactor(gates=[Lock("catalogue")])
def catalogue() -> None:
    export(turn_page.loop(0, max_turns=60))


@reactor
def cart() -> str:
    return interrupt("item", str, after=[sleep(timedelta(days=3))])


@step
async def sweep_up() -> None:
    pass


@reactor
def sweep() -> None:
    sweep_up()


SCHEDULES = [
    Schedule("nightly", sweep, cron="30 1 * * *", tz="Europe/Lisbon"),
    Schedule("hourly", sweep, every=timedelta(hours=1)),
]


def checkout_of(ledger, *, name="checkout", courier=None, compensate=None, undo_charge=None):
    validate = ledger.step("validate", hooks=())
    reserve, charge = ledger.step("reserve"), ledger.step("charge", undo=undo_charge)
    book = ledger.step("book_courier", run=courier, compensate=compensate)
    receipt = ledger.step("send_receipt", hooks=())

    @reactor(name=name, labels={"email": "{email}"})
    def checkout(email: str, items: list[str]) -> None:
        order = validate(email)
        receipt(book(charge(order), reserve.options(after=[order]).map(items)))

    return checkout


def gifts_of(ledger, undo):
    """Its second element fails, and with `undo` so does the rollback of that element."""
    wrap = ledger.step("wrap", undo=at(1, undo))
    post = ledger.step("post", run=at(1, OSError("no such street")))

    @reactor
    def gift(name: str) -> None:
        post(wrap(name))

    @reactor
    def gifts(names: list[str]) -> None:
        gift.options(after=[ledger.step("charge")()]).map(names, atomic=False)

    return gifts


def delivery_of(ledger):
    card, bank, quick = ledger.steps("card bank quick", card=Fail("declined"))
    slow = ledger.step("slow", run=Hold(), cancellable=True)
    notify = ledger.step("notify", run=OSError("the mail server is down"), hooks=())

    @reactor
    def delivery() -> None:
        paid = card.fallback(bank)()
        notify.spawn(first(slow(paid), quick(paid), name="courier"))

    return delivery


async def fill(runtime):
    ledger, hold, order = Ledger(), Hold(), ("ada@example.com", ["tea", "pot", "cup"])
    full = Fail("no van is free", code="full", details={"depot": "Porto"})
    aborting = checkout_of(ledger, courier=full, compensate=times(1, hold))
    stuck = checkout_of(ledger, name="express", courier=full, undo_charge=OSError("bank is down"))
    people = [f"person-{number}" for number in range(300)]
    await asyncio.gather(
        abort_at(hold, runtime, aborting, "order-1042", *order),
        stuck.using(id="order-1043").run(*order),
        gifts_of(ledger, OSError("out of scissors")).using(id="gifts").run(["ann", "bob", "cy"]),
        delivery_of(ledger).using(id="delivery").run(),
        refund.using(id="refund").run(),
        payout.using(id="payout").run(people),
        payroll.using(id="payroll").run(people[105:110]),
    )
    await runtime.advance((await runtime.get("delivery").inspect()).nodes[-1].spawned)
    for run_id in ("catalogue", "catalogue-2"):
        await catalogue.using(id=run_id).start()
        await runtime.advance(run_id)
    waiting = await cart.using(id="cart").start()
    await runtime.advance("cart")
    await waiting.send("item", "tea")
    for schedule in SCHEDULES:
        await runtime.schedules.put(schedule)


PAGES = [
    *("/", "/runs", "/runs?q=nobody", "/schedules", "/gates", "/bulk?action=undo&attention=true"),
    *("/runs/order-1042", "/runs/order-1043", "/runs/gifts", "/runs/delivery", "/runs/refund"),
    *("/runs/payout?path=pay", "/runs/payout?path=pay&state=failed", "/runs/payroll"),
    *("/runs/catalogue", "/runs/catalogue?path=turn_page", "/runs/cart"),
]
