"""How a claim chooses among a queue's lanes. Triggers enter a lane as its runs become due.

The runs that are in no lane take their turn under the queue's own name.
"""

from asyncreactor.stores import ops
from asyncreactor.stores.lanes import priority_of
from asyncreactor.stores.sql.transaction import Transaction

_WAKE_AT_ONCE = 500
_OF_QUEUE = "FROM lanes WHERE namespace = ? AND queue = ?"


async def first_due(tx: Transaction, lane: str) -> int | None:
    sql = "SELECT min(due) FROM runs WHERE namespace = ? AND queue = ? AND due IS NOT NULL"
    due: int | None = await tx.one(sql, tx.namespace, lane)
    return due


async def hide_due(tx: Transaction, lane: str, limit: int, ttl: int) -> list[str]:
    """It does not read the runs, so a damaged one cannot stop a queue."""
    sql = "SELECT number, id FROM runs WHERE namespace = ? AND queue = ? AND due <= ?"
    rows = await tx.all(
        f"{sql} ORDER BY due LIMIT ?{tx.skip_locked}", tx.namespace, lane, tx.now, limit
    )
    for number, run_id in rows:
        tx.ask("UPDATE runs SET due = ? WHERE number = ?", tx.now + ttl, number)
        tx.hidden(run_id, tx.now + ttl)
    return [run_id for _, run_id in rows]


async def has_lanes(tx: Transaction, queue: str) -> bool:
    sql = f"SELECT 1 {_OF_QUEUE} LIMIT 1"
    return await tx.lock_lanes() and await tx.one(sql, tx.namespace, queue) is not None


async def _settle(tx: Transaction, queue: str, lane: str, *, served: bool) -> None:
    """Put a lane where its first run says. One that is in line stays there until it is served."""
    due, names = await first_due(tx, lane), (tx.namespace, lane)
    if due is not None and due <= tx.now:
        priority = priority_of(lane)
        sql = (
            f"INSERT INTO lanes SELECT ?, ?, ?, NULL, ?, coalesce(max(turn), 0) + 1 {_OF_QUEUE}"
            " AND priority = ? AND turn IS NOT NULL"
            " ON CONFLICT (namespace, lane) DO UPDATE SET due = NULL, priority = excluded.priority,"
            " turn = CASE WHEN lanes.turn IS NULL OR ? THEN excluded.turn ELSE lanes.turn END"
        )
        tx.ask(sql, *names, queue, priority, tx.namespace, queue, priority, served)
    elif due is None or lane == queue:
        tx.ask("DELETE FROM lanes WHERE namespace = ? AND lane = ?", *names)
    else:
        sql = "UPDATE lanes SET due = ?, turn = NULL WHERE namespace = ? AND lane = ?"
        tx.ask(sql, due, *names)


async def _next_lane(tx: Transaction, queue: str) -> int | None:
    """When the first of the lanes that are not due will be. A lane's own time may be too early."""
    sql, due = f"SELECT lane, due {_OF_QUEUE} AND due > ? ORDER BY due LIMIT 1", None
    for _ in range(_WAKE_AT_ONCE):
        [(lane, due)] = await tx.all(sql, tx.namespace, queue, tx.now) or [("", None)]
        if due is None or due == await first_due(tx, lane):
            break
        await _settle(tx, queue, lane, served=False)
    return due


async def claim_in_turn(tx: Transaction, op: ops.Claim) -> ops.Claimed:
    mine, runs = (tx.namespace, op.queue), list[str]()
    sql = f"SELECT lane {_OF_QUEUE} AND due <= ? ORDER BY due, lane LIMIT ?"
    for (lane,) in [(op.queue,), *await tx.all(sql, *mine, tx.now, _WAKE_AT_ONCE)]:
        await _settle(tx, op.queue, lane, served=False)
    sql = f"SELECT lane, priority {_OF_QUEUE} AND turn IS NOT NULL"
    sql += " ORDER BY priority DESC, turn LIMIT ?"
    while front := await tx.all(sql, *mine, max(room := op.limit - len(runs), 1)):
        lane, top = front[0]
        if (await first_due(tx, lane) or tx.now + 1) > tx.now:  # It has nothing due any more.
            await _settle(tx, op.queue, lane, served=True)
            continue
        if room < 1 or (op.least is not None and top < op.least):
            return ops.Claimed(runs, tx.now, [], top)
        equals = [lane for lane, priority in front if priority == top]
        for lane in equals:
            runs += await hide_due(tx, lane, room // len(equals), op.ttl)
            await _settle(tx, op.queue, lane, served=True)
        if room == op.limit - len(runs):  # Others are at work on all that is due there.
            return ops.Claimed(runs, tx.now, [], top)
    if await tx.one(f"SELECT 1 {_OF_QUEUE} AND due <= ? LIMIT 1", *mine, tx.now):
        return ops.Claimed(runs, tx.now, [])
    times = [await first_due(tx, op.queue), await _next_lane(tx, op.queue)]
    return ops.Claimed(runs, min(filter(None, times), default=ops.NEVER), [])


async def count_lanes(tx: Transaction, queue: str) -> tuple[int, int | None]:
    """How many runs are due in a queue's lanes, and when the first was or will be."""
    if not await has_lanes(tx, queue):
        return 0, None
    of_lane = "FROM runs WHERE namespace = awake.namespace AND queue = lane AND due"
    awake = f"SELECT namespace, lane {_OF_QUEUE} AND lane != queue AND"
    sql = (
        f"SELECT CAST(sum((SELECT count(*) {of_lane} <= ?)) AS BIGINT),"
        f" min((SELECT min(due) {of_lane} IS NOT NULL))"
        f" FROM ({awake} turn IS NOT NULL UNION {awake} due <= ?) AS awake"
    )
    mine = (tx.namespace, queue)
    [(due, first)] = await tx.all(sql, tx.now, *mine, *mine, tx.now)
    later = await _next_lane(tx, queue)
    return due or 0, min(filter(None, (first, later)), default=None)


async def forget_idle(tx: Transaction) -> None:
    """A queue's own turn is left over if its runs were taken without a claim."""
    sql = "SELECT min(queue) FROM lanes WHERE namespace = ? AND queue > ?"
    queue = ""
    if not await tx.lock_lanes():
        return
    while (queue := await tx.one(sql, tx.namespace, queue)) is not None:
        if await first_due(tx, queue) is None:
            tx.ask("DELETE FROM lanes WHERE namespace = ? AND lane = ?", tx.namespace, queue)
