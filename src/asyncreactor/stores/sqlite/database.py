"""One connection to a database. Every method blocks, and all are called from one thread."""

import os
import sqlite3
import time
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Damaged
from asyncreactor.stores.sql import batches
from asyncreactor.stores.sql.hints import Hints, for_others
from asyncreactor.stores.sqlite import schema
from asyncreactor.stores.sqlite.transaction import SqliteTransaction

_BUSY_PAUSE = 0.001
_BUSY_TRIES = 20
#: What a checkpoint cuts the write-ahead log back to, after a large value has grown it.
_LOG_BYTES = 32 * 2**20


def is_busy(error: BaseException) -> bool:
    """Whether another connection was in the way, and nothing was changed."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class Database:
    def __init__(self, path: Path | None, namespace: str, synchronous: str) -> None:
        self._shared = path is not None
        self._namespace = namespace
        self._name = os.urandom(8).hex()
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path or ":memory:", timeout=0, isolation_level=None)
        try:
            self._prepare(synchronous)
            sql = "SELECT ifnull(max(number), 0) FROM hints"
            self._last_hint: int = self._db.execute(sql).fetchone()[0]
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def _prepare(self, synchronous: str) -> None:
        db = self._db
        current = schema.is_current(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(f"PRAGMA synchronous = {synchronous}")
        db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        db.execute("PRAGMA temp_store = MEMORY")
        if not current:
            self._begin_writing()
            schema.migrate(db)
            db.execute("COMMIT")

    def _begin_writing(self) -> None:
        """SQLite's own busy handler backs off to 100 ms, and would starve behind a busy writer."""
        for tries_left in reversed(range(_BUSY_TRIES)):
            try:
                self._db.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not (tries_left and is_busy(error)):
                    raise
            time.sleep(_BUSY_PAUSE)

    def apply(
        self, batch: Sequence[ops.Op[Any]], clock: Callable[[], float], local: Container[str]
    ) -> tuple[int, list[Any], Hints]:
        """Apply a batch in one transaction. Gives the time, the replies and the hints.

        Hints for `local` channels are left to the caller.
        """
        db = self._db
        if all(map(batches.only_reads, batch)):
            db.execute("BEGIN")
        else:
            self._begin_writing()
        try:
            try:
                now = int(clock() * 1000)
                replies, hints = self._apply(batch, now, local)
            except sqlite3.OperationalError:
                raise
            except Exception:
                # Savepoints would slow every batch down, so only this rare one pays for them.
                db.execute("ROLLBACK")
                self._begin_writing()
                now, hints = int(clock() * 1000), []
                replies = [self._apply_alone(op, now, local, hints) for op in batch]
            db.execute("COMMIT")
        finally:
            if db.in_transaction:
                db.execute("ROLLBACK")
        return now, replies, hints

    def _apply_alone(self, op: ops.Op[Any], now: int, local: Container[str], hints: Hints) -> Any:
        self._db.execute("SAVEPOINT op")
        try:
            [reply], own = self._apply([op], now, local)
            hints += own
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            self._db.execute("ROLLBACK TO op")
            reply = Damaged(f"{type(error).__name__}: {error}")
        self._db.execute("RELEASE op")
        return reply

    def _apply(
        self, batch: Sequence[ops.Op[Any]], now: int, local: Container[str]
    ) -> tuple[list[Any], Hints]:
        tx = SqliteTransaction(self._db, self._namespace, batch, now)
        try:
            batches.apply(tx).send(None)  # It has nothing to wait for.
        except StopIteration as finished:
            replies: list[Any] = finished.value
        hints = list(dict.fromkeys(tx.hints))
        if hints and self._shared:
            rows = [
                (None, self._namespace, self._name, *hint, now) for hint in for_others(hints, local)
            ]
            tx.put("INSERT INTO hints VALUES {}", rows)
        return replies, hints

    def new_hints(self) -> Hints:
        """What other connections have posted since the last call."""
        sql = "SELECT number, namespace, sender, channel, text FROM hints WHERE number > ?"
        rows = self._db.execute(sql, (self._last_hint,)).fetchall()
        self._last_hint = max((row[0] for row in rows), default=self._last_hint)
        return [row[3:] for row in rows if row[1] == self._namespace and row[2] != self._name]
