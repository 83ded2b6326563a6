"""Transfers that are applied in order for each account, and side by side across accounts.

Run it with `python docs/examples/ordered_transfers.py`. Each account's first transfer is its
slowest, so without the ordered lock a withdrawal would overtake the deposit that funds it. One
withdrawal overdraws its account, which halts the transfer that was queued behind it.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass

from asyncreactor import Fail, OrderedLock, Runtime, Worker, current_step, reactor, step


@dataclass
class Transfer:
    account: str
    cents: int


#: Entries by idempotency key, so that a step that runs twice posts once.
entries: dict[str, Transfer] = {}


def balances() -> Counter[str]:
    totals: Counter[str] = Counter()
    for entry in entries.values():
        totals[entry.account] += entry.cents
    return totals


@step
async def screen(transfer: Transfer) -> Transfer:
    await asyncio.sleep(0.2 if transfer.cents > 0 else 0)
    return transfer


@step
async def post(transfer: Transfer) -> str:
    key = current_step().idempotency_key
    if key not in entries and balances()[transfer.account] + transfer.cents < 0:
        raise Fail(f"{transfer.account} would be overdrawn")
    entries[key] = transfer
    return key


@post.undo
async def reverse(key: str) -> None:
    entries.pop(key, None)


@reactor(gates=[OrderedLock("account:{transfer.account}")])
def apply(transfer: Transfer) -> str:
    return post(screen(transfer))


async def main() -> None:
    transfers = [
        Transfer("current", 100),
        Transfer("savings", 50),
        Transfer("current", -60),
        Transfer("savings", -80),
        Transfer("current", -40),
        Transfer("savings", -10),
    ]
    async with Runtime("memory://") as runtime:
        # A run takes its place in the queue here, whichever worker comes to run it.
        runs = [await apply.start(transfer) for transfer in transfers]
        async with Worker(runtime):
            for transfer, run in zip(transfers, runs, strict=True):
                print(f"{transfer.account} {transfer.cents:+4}: {(await run.result()).status}")

    print(dict(balances()))
    assert balances() == {"current": 0, "savings": 50}


if __name__ == "__main__":
    asyncio.run(main())
