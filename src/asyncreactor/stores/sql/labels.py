"""The labels and marks of runs, and the search by them. `finding.py` says what it does."""

from asyncreactor.stores import ops
from asyncreactor.stores.finding import MARK, Found, Search
from asyncreactor.stores.sql.state import Run
from asyncreactor.stores.sql.transaction import Transaction
from asyncreactor.stores.sql.upkeep import scan

_NEWEST = (
    "SELECT found.position, status, reactor, attention, coalesce(expires > ?, TRUE) FROM ("
    " SELECT position, run FROM labels"
    " WHERE namespace = ? AND label = ? AND position {} ? AND position >= ?"
    " ORDER BY position DESC LIMIT 1"
    ") AS found CROSS JOIN runs WHERE number = run"
)
_ADD = "INSERT INTO labels VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
_BELOW, _UP_TO = _NEWEST.format("<"), _NEWEST.format("<=")


def relabel(tx: Transaction, run: Run, labels: list[str], *, marks: bool = False) -> None:
    sql = "DELETE FROM labels WHERE run = ? AND (substr(label, 1, 1) = ?) = ?"
    tx.ask(sql, run.number, MARK, marks)
    for label in labels:
        tx.ask(_ADD, tx.namespace, label, run.position, run.number)
    if marks:
        run.marked = bool(labels)


async def labels_of(tx: Transaction, run: Run) -> list[str]:
    rows = await tx.all("SELECT label FROM labels WHERE run = ?", run.number)
    return [label for (label,) in rows]


async def search(tx: Transaction, op: Search) -> Found:
    positions, sql, bound, at = list[str](), _BELOW, op.before, ""
    for _ in range(op.effort):
        if not (rows := await tx.all(sql, tx.now, tx.namespace, op.labels[0], bound, op.since)):
            return Found(positions, "")
        at, status, reactor, attention, unexpired = rows[0]
        sql, bound = _BELOW, at
        for label in op.labels[1:]:
            if not (rows := await tx.all(_UP_TO, tx.now, tx.namespace, label, at, op.since)):
                return Found(positions, "")
            if rows[0][0] != at:
                sql, bound = _UP_TO, rows[0][0]
                break
        if bound != at or not unexpired:
            continue
        statuses = [status, ops.ATTENTION] if attention else [status]
        if op.reactor in (None, reactor) and not set(statuses).isdisjoint(op.statuses):
            positions.append(at)
            if len(positions) >= op.limit:
                break
        elif wanted := await scan(tx, ops.Scan(0, op.statuses, at, op.since, 1, op.reactor)):
            sql, bound = _UP_TO, wanted[0]
        else:
            return Found(positions, "")
    return Found(positions, at)
