"""The operations that keep a run that never ends from growing."""

import re

from asyncreactor.stores import ops
from asyncreactor.stores.ops import LOST, OK
from asyncreactor.stores.sql.state import Run
from asyncreactor.stores.sql.transaction import Transaction


def _held(tx: Transaction, op: ops.Condense | ops.Forget) -> Run | None:
    run = tx.load(op.key)
    holds = run and ((run.token == op.token and run.ends > 0) or op.token in run.helpers)
    return run if holds else None


def condense(tx: Transaction, op: ops.Condense) -> int:
    if (run := _held(tx, op)) is None:
        return LOST
    if run.condensed < op.count <= run.mail:
        run.condensed = op.count - 1
        where = (run.number, ops.INBOX, run.condensed)
        tx.flush()
        tx.ask("DELETE FROM chunks WHERE run = ? AND log = ? AND n <= ?", *where)
        tx.write(run, [(ops.INBOX, run.condensed, op.message)])
        tx.save(run)
    return OK


async def forget(tx: Transaction, op: ops.Forget) -> int:
    if (run := _held(tx, op)) is None:
        return LOST
    start = f"{op.loop}["
    turn = re.compile(rf"{re.escape(start)}([0-9]+)")

    def is_old(path: str) -> bool:
        return (found := turn.match(path)) is not None and int(found[1]) < op.turn

    tx.flush()
    # A colon sorts just after the digits. An interrupt's slot begins with a digit, a letter's not.
    sql = "SELECT DISTINCT log FROM chunks WHERE run = ? AND log > ? AND log < ?"
    logs = tx.ask(sql, run.number, start, f"{start}:")
    slots = await tx.all("SELECT slot FROM slots WHERE run = ? AND slot < ':'", run.number)
    for (log,) in logs:
        if is_old(log):
            tx.ask("DELETE FROM chunks WHERE run = ? AND log = ?", run.number, log)
    for (slot,) in slots:
        if is_old(slot.split(":", 1)[-1]):
            tx.ask("DELETE FROM slots WHERE run = ? AND slot = ?", run.number, slot)
    return OK
