"""A small saga over a fake shop, which can be built with a hook missing or wrong."""

from dataclasses import dataclass, field

from asyncreactor import current_step, reactor, step


@dataclass
class Shop:
    held: set = field(default_factory=set)
    charged: dict = field(default_factory=dict)
    shipped: set = field(default_factory=set)

    def is_clean(self):
        return not (self.held or self.charged or self.shipped)


def shop():
    return current_step().state


def build(without=(), brittle=False):
    @step
    async def reserve(item: str) -> str:
        shop().held.add(item)
        return item

    async def release(_, item: str) -> None:
        shop().held.discard(item)

    @step
    def charge(cents: int) -> str:
        shop().charged[current_step().idempotency_key] = cents
        return "payment"

    async def refund(_) -> None:
        if brittle:
            del shop().charged[current_step().forward_key]
        shop().charged.pop(current_step().forward_key, None)

    @step
    async def ship(items: list[str], payment: str) -> str:
        shop().shipped.add(payment)
        return "parcel"

    async def recall(_, payment: str) -> None:
        shop().shipped.discard(payment)

    for one, hook in ((reserve, release), (charge, refund), (ship, recall)):
        for kind in ("undo", "compensate"):
            if f"{one.name}.{kind}" not in without:
                getattr(one, kind)(hook)

    @reactor
    def checkout(items: list[str], cents: int) -> str:
        held = reserve.map(items, concurrency=1)
        return ship(held, charge.options(after=[held])(cents))

    return checkout


checkout = build()
ORDER = {"items": ["tea", "jam"], "cents": 900}
