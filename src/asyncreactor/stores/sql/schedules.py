"""The operations on schedules. `stores/schedules.py` says what each does."""

from asyncreactor.stores.ops import LOST, NEVER, OK, Blob
from asyncreactor.stores.protocol import WORK
from asyncreactor.stores.schedules import HINT, Due, DueSchedules, Load, Prompt, Save, Saved
from asyncreactor.stores.sql.transaction import Transaction

_NAMED = "WHERE namespace = ? AND name = ?"
_PUT = (
    "INSERT INTO schedules VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (namespace, name) DO UPDATE SET"
    " revision = excluded.revision, due = excluded.due, waits = excluded.waits,"
    " data = excluded.data"
)


async def load(tx: Transaction, op: Load) -> list[Saved]:
    sql = "SELECT name, revision, data FROM schedules WHERE namespace = ? AND name >= ?"
    rows = await tx.all(f"{sql} ORDER BY name LIMIT ?", tx.namespace, op.first, op.limit)
    return [Saved(name, revision, Blob(data)) for name, revision, data in rows]


async def save(tx: Transaction, op: Save) -> int:
    names = (tx.namespace, op.name)
    revision = await tx.one(f"SELECT revision FROM schedules {_NAMED}", *names) or ""
    if revision == op.revision or (not revision and op.data is None):
        return OK
    if revision != op.expected:
        return LOST
    if op.data is None:
        tx.ask(f"DELETE FROM schedules {_NAMED}", *names)
        return OK
    row = (*names, op.revision, None if op.due == NEVER else op.due, op.waits, op.data)
    tx.ask(_PUT, *row)
    if op.due != NEVER:
        tx.hints.append((WORK, f"{op.due} 0 {HINT}"))
    return OK


async def prompt(tx: Transaction, op: Prompt) -> int:
    names = (tx.namespace, op.name)
    if await tx.one(f"SELECT waits FROM schedules {_NAMED}", *names):
        changes = "revision = revision || '+', waits = FALSE, due = due - due + ?"  # NULL stays.
        tx.ask(f"UPDATE schedules SET {changes} {_NAMED}", tx.now, *names)
        tx.hints.append((WORK, f"{tx.now} 0 {HINT}{op.name}"))
    return OK


async def due(tx: Transaction, op: Due) -> DueSchedules:
    sql = "SELECT name FROM schedules WHERE namespace = ? AND due <= ? ORDER BY due, name LIMIT ?"
    names = [name for (name,) in await tx.all(sql, tx.namespace, tx.now, op.limit)]
    if names:
        hide = f"UPDATE schedules SET due = ? WHERE namespace = ? AND name IN ({sql})"
        tx.ask(hide, tx.now + op.ttl, tx.namespace, tx.namespace, tx.now, op.limit)
    sql = "SELECT min(due) FROM schedules WHERE namespace = ? AND due IS NOT NULL"
    return DueSchedules(names, await tx.one(sql, tx.namespace) or NEVER)
