"""One transaction, and the runs that it reads and changes."""

import sqlite3
from collections import Counter
from typing import Any

import msgspec

from asyncreactor.stores import ops
from asyncreactor.stores.ops import NEVER, Blob
from asyncreactor.stores.protocol import WORK


class Board(msgspec.Struct):
    total: int
    next: int = 0
    open: bool = True
    #: Each token's latest draw: which one it was, and what it got.
    draws: dict[str, tuple[int, int]] = {}

    @property
    def wanted(self) -> bool:
        return self.open and self.next < self.total


class Helper(msgspec.Struct):
    board: str
    ends: int
    seq: int = 0


class Run(msgspec.Struct, omit_defaults=True):
    id: str
    format: int
    reactor: str
    queue: str
    born: str
    token: str
    #: When the lease ends, or 0 once it is released.
    ends: int
    created: int
    updated: int
    epoch: int
    number: int = 0
    status: str = ""
    seq: int = 0
    stale: bool = False
    #: The token before this one, if it let go by itself.
    released: str = ""
    due: int = NEVER
    kept: bool = False
    retention: int = NEVER
    expires: int = NEVER
    mail: int = 0
    heard: int = 0
    attention: bool = False
    note: str = ""
    nudged: list[str] = []
    watchers: list[str] = []
    boards: dict[str, Board] = {}
    helpers: dict[str, Helper] = {}
    #: The helpers whose lease was taken away.
    revoked: list[str] = []

    def columns(self) -> tuple[Any, ...]:
        """What the indexes know of it."""
        due, expires = (None if at == NEVER else at for at in (self.due, self.expires))
        helping = any(board.wanted for board in self.boards.values())
        return self.status, self.attention, due, expires, helping


encode = msgspec.msgpack.Encoder().encode
_decode_run = msgspec.msgpack.Decoder(Run).decode


class Transaction:
    def __init__(self, db: sqlite3.Connection, namespace: str, now: int) -> None:
        self.db = db
        self.namespace = namespace
        self.now = now
        self.hints: list[tuple[str, str]] = []
        self.tallies: Counter[tuple[str, str]] = Counter()
        self._loaded: dict[int, tuple[Any, ...]] = {}

    def one(self, sql: str, *values: Any) -> Any:
        row = self.db.execute(sql, values).fetchone()
        return None if row is None else row[0]

    def all(self, sql: str, *values: Any) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def load(self, run_id: Any) -> Run | None:
        sql = "SELECT number, due, state FROM runs WHERE namespace = ? AND id = ?"
        for number, due, state in self.all(sql, self.namespace, run_id):
            run = _decode_run(state)
            run.number, run.due = number, NEVER if due is None else due  # A claim moves `due`.
            self._loaded[number] = run.columns()
            return run if run.expires == NEVER or run.expires > self.now else None
        return None

    def insert(self, run: Run) -> None:
        sql = "SELECT number FROM runs WHERE namespace = ? AND id = ?"
        if self._loaded and (expired := self.one(sql, self.namespace, run.id)) is not None:
            self.delete(expired)
        columns = run.columns()
        names = (self.namespace, run.id, run.reactor, run.queue, f"{run.created:013}{run.id}")
        run.number = self.db.execute(  # type: ignore[assignment]
            "INSERT INTO runs (namespace, id, reactor, queue, position, status, attention, due,"
            " expires, helping, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*names, *columns, encode(run)),
        ).lastrowid
        self._loaded[run.number] = columns
        self._tally(run.reactor, run.status, run.attention, 1)

    def save(self, run: Run) -> None:
        before, columns = self._loaded[run.number], run.columns()
        if columns == before:
            self.db.execute("UPDATE runs SET state = ? WHERE number = ?", (encode(run), run.number))
            return
        self.db.execute(
            "UPDATE runs SET status = ?, attention = ?, due = ?, expires = ?, helping = ?,"
            " state = ? WHERE number = ?",
            (*columns, encode(run), run.number),
        )
        self._loaded[run.number] = columns
        self._tally(run.reactor, before[0], before[1], -1)
        self._tally(run.reactor, run.status, run.attention, 1)

    def delete(self, number: int) -> None:
        sql = "SELECT reactor, status, attention FROM runs WHERE number = ?"
        for reactor, status, attention in self.all(sql, number):
            self._tally(reactor, status, attention, -1)
        self.db.execute("DELETE FROM runs WHERE number = ?", (number,))
        self.db.execute("DELETE FROM chunks WHERE run = ?", (number,))
        self.db.execute("DELETE FROM slots WHERE run = ?", (number,))

    def _tally(self, reactor: str, status: str, attention: bool, change: int) -> None:
        self.tallies[status, reactor] += change
        if attention:
            self.tallies[ops.ATTENTION, reactor] += change

    def flush(self) -> None:
        if changes := [(self.namespace, *key, n) for key, n in self.tallies.items() if n]:
            self.db.executemany(
                "INSERT INTO tallies VALUES (?, ?, ?, ?) ON CONFLICT (namespace, status, reactor)"
                " DO UPDATE SET runs = runs + excluded.runs",
                changes,
            )
        self.tallies.clear()

    def write(self, run: Run, chunks: list[tuple[str, int, Blob]]) -> None:
        for log, n, data in chunks:
            self.all("DELETE FROM chunks WHERE run = ? AND log = ? AND n >= ?", run.number, log, n)
            self.all("INSERT INTO chunks VALUES (?, ?, ?, ?)", run.number, log, n, data)

    def read(self, run: Run, log: str, first: int) -> list[Blob]:
        sql = "SELECT n, data FROM chunks WHERE run = ? AND log = ? AND n >= ? ORDER BY n"
        found = dict(self.all(sql, run.number, log, first))
        return [Blob(found.get(n, b"")) for n in range(first, max(found, default=-1) + 1)]

    def deliver(self, run: Run, message: Blob) -> None:
        self.write(run, [(ops.INBOX, run.mail, message)])
        run.mail += 1

    def tell_owner(self, run: Run, text: str) -> None:
        self.hints.append((run.token.partition(".")[0], text))

    def tell_watchers(self, run: Run) -> None:
        self.hints += [(address, f"run {run.id}") for address in run.watchers]
        run.watchers = []

    def call_workers(self, run: Run, due: int) -> None:
        self.hints.append((WORK, f"{due} 0 {run.queue}"))

    def make_due(self, run: Run) -> None:
        run.due, run.expires, run.retention = self.now, NEVER, NEVER
        self.call_workers(run, self.now)

    def expire(self, run: Run) -> None:
        if not run.kept and run.retention != NEVER:
            run.expires = self.now + run.retention

    def acquire(self, run: Run, token: str, ttl: int) -> bool:
        """Give the lease to `token` if nobody else has it, and unless it has let go."""
        if run.token == token:
            if run.ends > 0:
                run.due = run.ends = max(run.ends, self.now + ttl)
            return run.ends > 0
        if run.ends > self.now:
            return False
        run.stale = run.ends > 0
        run.released = "" if run.stale else run.token
        run.token, run.seq, run.nudged, run.expires = token, 0, [], NEVER
        run.due = run.ends = self.now + ttl
        run.epoch = max(run.epoch + 1, self.now)
        return True

    def summary(self, run: Run) -> ops.RunInfo:
        live = run.ends > self.now
        return ops.RunInfo(
            *(run.id, run.format, run.reactor, run.queue, run.status, run.created, run.updated),
            owner=run.token if live else "",
            until=run.ends if live else 0,
            stale=run.stale if live else run.ends > 0,
            epoch=run.epoch,
            due=run.due,
            mail=run.mail,
            heard=run.heard,
            attention=run.attention,
            note=run.note,
        )
