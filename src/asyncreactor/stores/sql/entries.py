"""The holders and waiters of one gate. Only the front of each line is read, and only once."""

import math
from dataclasses import dataclass, field

from asyncreactor.stores import ops
from asyncreactor.stores.sql.extensible import Decoder, Extensible
from asyncreactor.stores.sql.transaction import Transaction

#: How many entries of a line are read at a time.
_FRONT = 32

_OF_LINE = "FROM entries WHERE gate = ? AND granted = ?"
_IN_ORDER = f"SELECT state {_OF_LINE} ORDER BY place, holder LIMIT ?"
_NAMED = "FROM entries WHERE gate = ? AND holder = ?"
_PUT = (
    "INSERT INTO entries VALUES (?, ?, ?, ?, ?) ON CONFLICT (gate, holder) DO UPDATE SET"
    " granted = excluded.granted, place = excluded.place, state = excluded.state"
)


class Entry(Extensible):
    holder: str
    run: str
    ticket: int
    epoch: int
    rate: bool
    limit: int = 1
    expires: int = 0
    granted: bool = False
    address: str | None = None
    grace: int | None = None
    stamp: int = 0

    def order(self) -> tuple[int, str]:
        return self.expires if self.granted else self.ticket, self.holder

    def obeys(self, op: ops.Acquire | ops.Leave) -> bool:
        latest, asked = (self.epoch, self.stamp), (op.epoch, op.stamp)
        return latest == asked if isinstance(op, ops.Leave) and op.exact else latest <= asked


_decode = Decoder(Entry)
_END = (math.inf, "")


@dataclass
class _Line:
    #: By holder, every entry whose order is at most `known`.
    front: dict[str, Entry] = field(default_factory=dict)
    known: tuple[float, str] = _END
    #: It is `None` until a line that is longer than its front has been counted.
    length: int | None = 0

    def fill(self, rows: list[tuple[bytes]], limit: int) -> None:
        entries = [_decode(state) for (state,) in rows]
        self.front = {entry.holder: entry for entry in entries}
        if len(rows) < limit:
            self.known, self.length = _END, len(rows)
        else:
            self.known, self.length = entries[-1].order(), None


class Entries:
    """It begins empty, as for a new gate, and `read()` fills it."""

    def __init__(self, tx: Transaction, gate: int) -> None:
        self._tx = tx
        self._gate = gate
        self._lines = {True: _Line(), False: _Line()}
        #: What has been found or stored by name, and whether it was then granted.
        self._named: dict[str, tuple[Entry, bool] | None] = {}

    async def read(self, *names: str) -> None:
        """Read the front of both lines, and the entries of these holders."""
        tx = self._tx
        fronts = [tx.ask(_IN_ORDER, self._gate, granted, 2 * _FRONT) for granted in self._lines]
        named = [tx.ask(f"SELECT state {_NAMED}", self._gate, name) for name in names]
        await tx.answered()
        for line, rows in zip(self._lines.values(), fronts, strict=True):
            line.fill(rows, 2 * _FRONT)
        for name, rows in zip(names, named, strict=True):
            self._named[name] = (entry := _decode(rows[0][0]), entry.granted) if rows else None

    def named(self, holder: str) -> Entry | None:
        """The entry of a holder that was given to `read()`."""
        found = self._named.get(holder)
        return found[0] if found else None

    async def front(self, count: int, *, granted: bool) -> list[Entry]:
        line = self._lines[granted]
        if len(line.front) < count and line.known != _END:
            limit = count + _FRONT
            line.fill(await self._tx.all(_IN_ORDER, self._gate, granted, limit), limit)
        return sorted(line.front.values(), key=Entry.order)[:count]

    async def first(self, *, granted: bool) -> Entry | None:
        return next(iter(await self.front(1, granted=granted)), None)

    async def count(self, *, granted: bool) -> int:
        line = self._lines[granted]
        if line.length is None:
            line.length = int(
                await self._tx.one(f"SELECT count(*) {_OF_LINE}", self._gate, granted)
            )
        return line.length

    async def ahead_of(self, waiter: Entry) -> int:
        line = self._lines[False]
        if waiter.order() <= line.known:
            return sum(other.ticket < waiter.ticket for other in line.front.values())
        sql = f"SELECT count(*) {_OF_LINE} AND place < ?"
        return int(await self._tx.one(sql, self._gate, False, waiter.ticket))

    def put(self, entry: Entry) -> None:
        self._take_out(entry.holder)
        line, order = self._lines[entry.granted], entry.order()
        if order <= line.known:
            line.front[entry.holder] = entry
        if line.length is not None:
            line.length += 1
        self._named[entry.holder] = entry, entry.granted
        self._tx.ask(_PUT, self._gate, entry.holder, entry.granted, order[0], entry.encode())

    def drop(self, holder: str) -> None:
        self._take_out(holder)
        self._named[holder] = None
        self._tx.ask(f"DELETE {_NAMED}", self._gate, holder)

    def _take_out(self, holder: str) -> None:
        found = self._named.get(holder)
        for granted, line in self._lines.items():
            was_there = line.front.pop(holder, None) or (found and found[1] == granted)
            if was_there and line.length is not None:
                line.length -= 1
