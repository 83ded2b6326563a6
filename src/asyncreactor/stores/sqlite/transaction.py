"""A transaction on SQLite, where one writer has the whole file and every answer comes at once.

Python lets go of the interpreter lock at every step of a statement, and waits for a busy event
loop to give it back. So the runs of a batch are read in one step, and written in a few.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

from asyncreactor.stores.ops import Op
from asyncreactor.stores.sql.batches import run_ids
from asyncreactor.stores.sql.state import Columns, Run
from asyncreactor.stores.sql.transaction import Chunk, Transaction, decode_run

#: Before version 3.32, a statement can have only 999 parameters.
_MOST_ROWS = 64
_HINT_LIFE = 10_000

_FETCH = (
    "SELECT group_concat(number || ' ' || ifnull(due, -1) || ' ' || hex(state))"
    " FROM runs WHERE namespace = ? AND id IN ({})"
)
_PUT = "INSERT INTO runs VALUES {} ON CONFLICT (number) DO UPDATE SET state = excluded.state"
_PUT_AND_INDEX = (
    f"{_PUT}, status = excluded.status, attention = excluded.attention, due = excluded.due,"
    " expires = excluded.expires, helping = excluded.helping"
)
_TALLY = (
    "INSERT INTO tallies VALUES {} ON CONFLICT (namespace, status, reactor)"
    " DO UPDATE SET runs = runs + excluded.runs"
)
_COUNT = (
    "INSERT INTO activity VALUES (?, ?, 0, ?, ?, ?) ON CONFLICT (namespace, period, writer)"
    " DO UPDATE SET started = started + excluded.started,"
    " completed = completed + excluded.completed, failed = failed + excluded.failed"
)
_APPEND = "INSERT OR FAIL INTO chunks VALUES {}"


def _slices(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Their lengths are powers of two, so that few statements need preparing."""
    at = 0
    while at < len(items):
        length = min(_MOST_ROWS, 1 << (len(items) - at).bit_length() - 1)
        yield items[at : at + length]
        at += length


@cache
def _widened(sql: str, count: int, width: int = 0) -> str:
    """`sql` with `count` parameters, or with that many rows of `width`."""
    return sql.format(",".join([f"({','.join('?' * width)})" if width else "?"] * count))


class SqliteTransaction(Transaction):
    def __init__(
        self, db: sqlite3.Connection, namespace: str, batch: Sequence[Op[Any]], now: int
    ) -> None:
        super().__init__(namespace, batch, now)
        self._execute = db.cursor().execute
        self._last_numbers: dict[str, int] = {}
        for part in _slices(run_ids(batch)):
            [(found,)] = self.ask(_widened(_FETCH, len(part)), namespace, *part)
            for row in found.split(",") if found else ():
                number, due, state = row.split(" ")
                self.know(decode_run(int(number), int(due), bytes.fromhex(state)))

    def ask(self, sql: str, *values: Any) -> list[Any]:
        return self._execute(sql, values).fetchall()

    def put(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Run a statement that has `{}` where its rows go."""
        for part in _slices(rows):
            self._execute(_widened(sql, len(part), len(part[0])), [*chain.from_iterable(part)])

    def new_number(self, table: str) -> int:
        sql = f"SELECT ifnull(max(number), 0) FROM {table}"
        self._last_numbers[table] = (self._last_numbers.get(table) or self.ask(sql)[0][0]) + 1
        return self._last_numbers[table]

    def _write(
        self,
        runs: list[tuple[Run, Columns | None]],
        chunks: list[Chunk],
        tallies: list[tuple[str, str, int]],
    ) -> None:
        plain, indexed = list[Any](), list[Any]()
        for run, before in runs:
            status, attention, due, expires, helping = columns = self._stored[run.number]
            row = (
                *(run.number, self.namespace, run.id, run.reactor, run.queue, status),
                *(run.position, +attention, due, expires, +helping, run.encode()),
            )
            (plain if columns == before else indexed).append(row)
        self.put(_PUT, plain)
        self.put(_PUT_AND_INDEX, indexed)
        self._append(chunks)
        self.put(_TALLY, [(self.namespace, *tally) for tally in tallies])
        if any(self.activity):
            self.ask(_COUNT, self.namespace, self.period, *self.activity)

    def _append(self, chunks: list[Chunk]) -> None:
        try:
            self.put(_APPEND, chunks)
        except sqlite3.IntegrityError:  # One of them rewrites a log, and ends it there.
            for chunk in chunks:
                self.ask("DELETE FROM chunks WHERE run = ? AND log = ? AND n >= ?", *chunk[:3])
                self.put(_APPEND, [chunk])

    def _erase(self, numbers: Sequence[int]) -> None:
        for part in _slices(numbers):
            among = _widened("IN ({})", len(part))
            self.ask(f"DELETE FROM runs WHERE number {among}", *part)
            self.ask(f"DELETE FROM chunks WHERE run {among}", *part)
            self.ask(f"DELETE FROM slots WHERE run {among}", *part)

    def tidy(self) -> None:
        self.ask("DELETE FROM tallies WHERE namespace = ? AND runs = 0", self.namespace)
        self.ask("DELETE FROM hints WHERE at < ?", self.now - _HINT_LIFE)
