"""The operations on a whole namespace. `ops.py` says what each does."""

from contextlib import suppress

import msgspec

from asyncreactor.stores import ops
from asyncreactor.stores.lanes import SEPARATOR, queue_of
from asyncreactor.stores.ops import NEVER
from asyncreactor.stores.sql import activity, lanes
from asyncreactor.stores.sql.gates import Gate
from asyncreactor.stores.sql.transaction import Listed, Transaction, decode_run

_RUNS_AT_ONCE = 500
_GATES_AT_ONCE = 100
_DAMAGED_GATE_PAUSE = 60_000
#: After a queue's name, this sorts behind all of its lanes.
_AFTER_ITS_LANES = chr(ord(SEPARATOR) + 1)
_BIND = (
    "INSERT INTO names VALUES (?, ?, ?, ?)"
    " ON CONFLICT (namespace, name) DO UPDATE SET run = excluded.run, expires = excluded.expires"
)


async def claim(tx: Transaction, op: ops.Claim) -> ops.Claimed:
    if await lanes.has_lanes(tx, op.queue):
        claimed = await lanes.claim_in_turn(tx, op)
    else:
        runs = await lanes.hide_due(tx, op.queue, op.limit if (op.least or 0) <= 0 else 0, op.ttl)
        claimed = ops.Claimed(runs, await lanes.first_due(tx, op.queue) or NEVER, [])
    sql = (
        "SELECT number, due, state FROM runs WHERE namespace = ? AND queue >= ? AND queue < ?"
        " AND helping AND (queue = ? OR queue > ?) LIMIT 16"
    )
    bounds = (op.queue, op.queue + _AFTER_ITS_LANES, op.queue, op.queue + SEPARATOR)
    for row in await tx.all(sql, tx.namespace, *bounds):
        with suppress(msgspec.MsgspecError):
            run = decode_run(*row)
            if run.expires == NEVER or run.expires > tx.now:
                claimed.boards += [(run.id, name) for name, b in run.boards.items() if b.wanted]
    return claimed


async def bind(tx: Transaction, op: ops.Bind) -> str:
    sql = "SELECT run FROM names WHERE namespace = ? AND name = ? AND coalesce(expires > ?, TRUE)"
    target = await tx.one(sql, tx.namespace, op.key, tx.now)
    if op.run is None or target not in (None, op.run, op.replacing):
        return target or ""
    row = (
        tx.namespace,
        op.key,
        op.run,
        None if op.ttl is None or op.ttl == NEVER else tx.now + op.ttl,
    )
    tx.ask(_BIND, *row)
    return op.run


async def _forget_expired(tx: Transaction) -> bool:
    sql = f"SELECT {', '.join(Listed._fields)} FROM runs WHERE namespace = ? AND expires <= ?"
    sql += f" ORDER BY expires LIMIT ?{tx.skip_locked}"
    expired = await tx.all(sql, tx.namespace, tx.now, _RUNS_AT_ONCE)
    tx.delete_all([Listed(*row) for row in expired])
    tx.flush()
    return len(expired) == _RUNS_AT_ONCE


async def tidy(tx: Transaction, op: ops.Tidy) -> ops.Tidied:
    more, wake = await _forget_expired(tx), []
    sql = "SELECT name FROM gates WHERE namespace = ? AND due <= ? ORDER BY due LIMIT ?"
    due = await tx.all(sql, tx.namespace, tx.now, _GATES_AT_ONCE)
    for (name,) in due:
        if not await tx.try_gate(name):
            continue
        try:
            gate = await Gate.open(tx, name)
            await gate.advance()
            wake += await gate.close(tidying=True)
        except msgspec.MsgspecError:  # A damaged gate must not hold up the others.
            tx.gates.pop(name, None)
            sql = "UPDATE gates SET due = ? WHERE namespace = ? AND name = ?"
            tx.ask(sql, tx.now + _DAMAGED_GATE_PAUSE, tx.namespace, name)
    await lanes.forget_idle(tx)
    expired = (
        f"SELECT namespace, name FROM names WHERE namespace = ? AND expires <= ?{tx.skip_locked}"
    )
    tx.ask(f"DELETE FROM names WHERE (namespace, name) IN ({expired})", tx.namespace, tx.now)
    activity.forget_old(tx)
    tx.tidy()
    return ops.Tidied(more or len(due) == _GATES_AT_ONCE, wake)


async def _tallies(tx: Transaction) -> list[tuple[str, str, int]]:
    sql = "SELECT reactor, status, CAST(sum(runs) AS BIGINT) FROM tallies WHERE namespace = ?"
    return await tx.all(f"{sql} GROUP BY status, reactor HAVING sum(runs) > 0", tx.namespace)


async def scan(tx: Transaction, op: ops.Scan) -> list[str]:
    pages = []
    for reactor, status, _ in await _tallies(tx):
        if status in op.statuses and op.reactor in (None, reactor):
            which = "attention AND ? != ''" if status == ops.ATTENTION else "status = ?"
            sql = (
                f"SELECT position FROM runs WHERE namespace = ? AND {which} AND reactor = ?"
                " AND position < ? AND position >= ? AND coalesce(expires > ?, TRUE)"
                " ORDER BY position DESC LIMIT ?"
            )
            bounds = (op.before, op.since, tx.now, op.limit)
            pages.append(tx.ask(sql, tx.namespace, status, reactor, *bounds))
    await tx.answered()
    return sorted({position for page in pages for (position,) in page}, reverse=True)[: op.limit]


async def census(tx: Transaction, op: ops.Census) -> ops.Counts:
    await _forget_expired(tx)
    queues: dict[str, tuple[str, int, int]] = {}
    first = "SELECT min(queue) FROM runs WHERE namespace = ? AND due IS NOT NULL"
    count = "SELECT count(*) FROM runs WHERE namespace = ? AND queue = ? AND due <= ?"
    found = await tx.one(first, tx.namespace)
    while found is not None:
        queue = queue_of(found)
        if queue not in queues:
            due, oldest = await lanes.count_lanes(tx, queue)
            times = [at for at in (oldest, await lanes.first_due(tx, queue)) if at is not None]
            due += await tx.one(count, tx.namespace, queue, tx.now)
            queues[queue] = (queue, due, min(times, default=tx.now))
        onward = ("> ?", queue) if found == queue else (">= ?", queue + _AFTER_ITS_LANES)
        found = await tx.one(f"{first} AND queue {onward[0]}", tx.namespace, onward[1])
    return ops.Counts(await _tallies(tx), list(queues.values()))
