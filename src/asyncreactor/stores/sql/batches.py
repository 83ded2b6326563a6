"""Applies a batch of operations within a transaction."""

from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from itertools import groupby
from types import CoroutineType
from typing import Any

from asyncreactor.stores import finding, ops
from asyncreactor.stores.activity import Activity
from asyncreactor.stores.schedules import Due, Load, Prompt, Save
from asyncreactor.stores.sql import activity, gates, labels, runs, schedules, trimming, upkeep
from asyncreactor.stores.sql.transaction import Transaction

Handlers = dict[type, Callable[[Transaction, Any], Any]]

_ON_RUNS: Handlers = {
    ops.Commit: runs.commit,
    ops.Take: runs.take,
    ops.Renew: runs.renew,
    ops.Read: runs.read,
    ops.Post: runs.post,
    ops.Nudge: runs.nudge,
    ops.Unkeep: runs.unkeep,
    ops.Condense: trimming.condense,
    ops.Forget: trimming.forget,
    ops.Offer: runs.offer,
    ops.Join: runs.join,
    ops.Draw: runs.draw,
    ops.Close: runs.close,
    finding.Erase: runs.erase,
}
_HANDLERS: Handlers = _ON_RUNS | {
    ops.Acquire: gates.acquire,
    ops.Leave: gates.leave,
    ops.Gates: gates.gates,
    ops.Claim: upkeep.claim,
    ops.Bind: upkeep.bind,
    ops.Tidy: upkeep.tidy,
    ops.Scan: upkeep.scan,
    ops.Census: upkeep.census,
    Activity: activity.activity,
    finding.Search: labels.search,
    Load: schedules.load,
    Save: schedules.save,
    Prompt: schedules.prompt,
    Due: schedules.due,
}
_READERS = (ops.Scan, ops.Gates, finding.Search, Load, Activity)


def only_reads(op: ops.Op[Any]) -> bool:
    return isinstance(op, _READERS) or (isinstance(op, ops.Read) and not op.watcher)


def run_ids(batch: Iterable[ops.Op[Any]]) -> list[Any]:
    return list({op.key: None for op in batch if type(op) in _ON_RUNS})


async def apply(tx: Transaction) -> list[Any]:
    """Gives the replies. The last changes may still be `unanswered`.

    Operations with different keys go side by side, so that they share their round trips. One on
    the whole namespace could meet any of them, and goes alone.
    """
    batch: Sequence[ops.Op[Any]] = tx.batch
    replies: list[Any] = [None] * len(batch)

    async def serve(places: list[int], alone: bool) -> None:
        for place in places:
            if alone:
                tx.flush()
            reply = _HANDLERS[type(batch[place])](tx, batch[place])
            replies[place] = await reply if type(reply) is CoroutineType else reply

    for alone, places in groupby(range(len(batch)), lambda n: type(batch[n].key) is int):
        by_key: dict[Any, list[int]] = defaultdict(list)
        for place in places:
            by_key[batch[place].key].append(place)
        waiting: Iterable[Coroutine[Any, Any, None]] = (serve(p, alone) for p in by_key.values())
        while waiting := [served for served in waiting if _pauses(served)]:
            await tx.exchange()
    tx.flush()
    return replies


def _pauses(served: Coroutine[Any, Any, None]) -> bool:
    try:
        served.send(None)
    except StopIteration:
        return False
    return True
