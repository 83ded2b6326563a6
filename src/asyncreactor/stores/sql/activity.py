"""The counts of runs that started, completed and failed. `stores/activity.py` says what counts."""

from asyncreactor.stores.activity import KEPT, PERIOD, Activity, Counted
from asyncreactor.stores.sql.state import Run
from asyncreactor.stores.sql.transaction import Transaction

_COLUMNS = ("started", "completed", "failed")
_ADD = (
    "INSERT INTO activity VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (namespace, period, stripe)"
    f" DO UPDATE SET {', '.join(f'{name} = activity.{name} + excluded.{name}' for name in _COLUMNS)}"
)
_SUMS = (
    f"SELECT period, {', '.join(f'CAST(sum({name}) AS BIGINT)' for name in _COLUMNS)}"
    " FROM activity WHERE namespace = ? AND period >= ? GROUP BY period ORDER BY period"
)


def count(tx: Transaction, run: Run, before: str, status: str) -> None:
    if before in ("", "pending") and status not in ("pending", "cancelled"):
        tx.activity[0] += 1
    if status == "completed" and before != status:
        tx.activity[1] += 1
    elif status == "failed" and not run.failed:
        run.failed = True
        tx.activity[2] += 1


def store(tx: Transaction) -> None:
    """Once for a whole batch, and last, so that the row is locked only briefly."""
    if any(tx.activity):
        tx.ask(_ADD, tx.namespace, tx.now - tx.now % PERIOD, tx.stripe, *tx.activity)


def forget_old(tx: Transaction) -> None:
    tx.ask("DELETE FROM activity WHERE namespace = ? AND period < ?", tx.namespace, tx.now - KEPT)


async def activity(tx: Transaction, op: Activity) -> list[Counted]:
    found: dict[int, Counted] = {}
    for period, started, completed, failed in await tx.all(_SUMS, tx.namespace, op.since):
        start = period - period % op.step
        _, *sums = found.get(start, (0, 0, 0, 0))
        found[start] = start, sums[0] + started, sums[1] + completed, sums[2] + failed
    return list(found.values())
