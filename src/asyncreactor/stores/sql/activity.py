"""The counts of runs that started, completed and failed. `stores/activity.py` says what counts."""

from asyncreactor.stores.activity import KEPT, Activity, Counted
from asyncreactor.stores.sql.state import Run
from asyncreactor.stores.sql.transaction import Transaction

_COLUMNS = ("started", "completed", "failed")
_KEY = "namespace, period, writer"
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


def forget_old(tx: Transaction) -> None:
    old = f"SELECT {_KEY} FROM activity WHERE namespace = ? AND period < ?{tx.skip_locked}"
    tx.ask(f"DELETE FROM activity WHERE ({_KEY}) IN ({old})", tx.namespace, tx.now - KEPT)


async def activity(tx: Transaction, op: Activity) -> list[Counted]:
    found: dict[int, Counted] = {}
    for period, started, completed, failed in await tx.all(_SUMS, tx.namespace, op.since):
        start = period - period % op.step
        _, *sums = found.get(start, (0, 0, 0, 0))
        found[start] = start, sums[0] + started, sums[1] + completed, sums[2] + failed
    return list(found.values())
