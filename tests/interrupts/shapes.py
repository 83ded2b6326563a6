"""The saga that most interrupt tests run: a -> ask (an interrupt) -> c."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import msgspec

from asyncreactor import interrupt, reactor


@dataclass
class Approval:
    by: Annotated[str, msgspec.Meta(min_length=1)]
    amount: Decimal = Decimal(0)

    def __post_init__(self):
        if self.amount < 0:
            raise ValueError("the amount is negative")


def asking(ledger, payload=str, *, a=None, c=None, gates=(), beside=None, **options):
    """`a`, `c` and `beside` are actions. `beside` adds a step that needs no other node."""
    first, last = ledger.steps("a c", a=a, c=c)

    @reactor(gates=gates)
    def saga():
        answer = interrupt("ask", payload, after=[first()], **options)
        if beside is not None:
            ledger.step("beside", run=beside)()
        last.options(after=[answer])()
        return answer

    return saga


def asking_each(ledger, *, c=None, ask=None, **options):
    """A map `m` of a -> ask -> c over its input. `ask` has the interrupt's options."""
    first, last = ledger.steps("a c", c=c)

    @reactor(name="m")
    def element(item: int):
        return last(interrupt("ask", str, after=[first()], **(ask or {})))

    @reactor
    def saga(items: list[int]):
        return element.map(items, **{"concurrency": 1} | options)

    return saga
