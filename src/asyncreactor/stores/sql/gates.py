"""The operations on a gate. `ops.py` says what each does."""

from typing import Any

import msgspec

from asyncreactor.stores import ops
from asyncreactor.stores.ops import NEVER
from asyncreactor.stores.sql.entries import Entries, Entry
from asyncreactor.stores.sql.extensible import Decoder, Extensible
from asyncreactor.stores.sql.transaction import Transaction

_FAR = 2**52
#: How many holders are looked at for one of a waiter's own run.
_KIN_AMONG = 32
_PUT = (
    "INSERT INTO gates VALUES (?, ?, ?, ?, ?)"
    " ON CONFLICT (number) DO UPDATE SET due = excluded.due, state = excluded.state"
)
#: When a charge was made. Charges of one millisecond have no order, so the greatest stands for all.
_CHARGED = (
    "SELECT at, (SELECT max(charge) FROM charges WHERE gate = nth.gate AND at = nth.at)"
    " FROM charges AS nth WHERE gate = ? AND serial = ?"
)


class _State(Extensible):
    label: str = ""
    ticket: int = 0
    #: Tickets up to this one are poisoned.
    poison: int = 0
    mark: int = 0
    #: The longest window that anyone has asked for, and when its last charge ages out.
    span: int = 0
    busy: int = 0
    #: The runs, by holder, that were granted the gate while they had no owner.
    untold: dict[str, str] = msgspec.field(default_factory=dict)


_decode_state = Decoder(_State)


class Gate:
    def __init__(self, tx: Transaction, name: str, number: int, state: _State) -> None:
        self.tx = tx
        self.name = name
        self.number = number
        self.state = state
        self.entries = Entries(tx, number)
        self._fresh: list[str] = []

    @staticmethod
    async def open(tx: Transaction, name: Any) -> "Gate":
        """Read a gate, or begin it, once for all the batch's operations on it."""
        gate: Gate | None = tx.gates.get(name)
        if gate is None:
            sql = "SELECT number, state FROM gates WHERE namespace = ? AND name = ?"
            if rows := await tx.all(sql, tx.namespace, name):
                gate = Gate(tx, name, rows[0][0], _decode_state(rows[0][1]))
                own = [op for op in tx.batch if op.key == name]
                await gate.entries.read(
                    *{op.holder for op in own if isinstance(op, ops.Acquire | ops.Leave)}
                )
            else:
                gate = Gate(tx, name, tx.new_number("gates"), _State())
            tx.gates[name] = gate
        return gate

    def drop(self, holder: str) -> None:
        self.entries.drop(holder)
        self.state.untold.pop(holder, None)

    async def advance(self, asking: str | None = None) -> None:
        now, entries = self.tx.now, self.entries
        while (lapsed := await entries.first(granted=True)) and lapsed.expires <= now:
            self.drop(lapsed.holder)
        while entry := await entries.first(granted=False):
            if entry.expires <= now and entry.grace is None:
                self.drop(entry.holder)
                continue
            if entry.rate or await entries.count(granted=True) >= entry.limit:
                return
            entry.granted, entry.expires = True, max(entry.expires, now + (entry.grace or 1))
            entries.put(entry)
            if entry.holder != asking and entry.address:
                self.tx.hints.append((entry.address, f"wake {entry.run}\n{entry.holder}"))
            elif entry.holder != asking:
                self.state.untold[entry.holder] = entry.run
                self._fresh.append(entry.run)

    async def close(self, *, tidying: bool = False) -> list[str]:
        """Save the gate or delete it, and give the runs that must be woken."""
        tx, state, holder = self.tx, self.state, await self.entries.first(granted=True)
        due = holder.expires if holder else max(state.mark, state.busy)
        if state.untold or (not holder and await self.entries.first(granted=False)):
            due = min(due if holder else _FAR, tx.now + 1000)
        if due > tx.now:
            tx.ask(_PUT, self.number, tx.namespace, self.name, due, state.encode())
        else:
            tx.ask("DELETE FROM gates WHERE number = ?", self.number)
            self.forget_charges(_FAR)
            self.state = _State()
        fresh, self._fresh = self._fresh, []
        return list(state.untold.values()) if tidying or len(state.untold) < 2 else fresh

    def forget_charges(self, until: int) -> None:
        self.tx.ask("DELETE FROM charges WHERE gate = ? AND at <= ?", self.number, until)

    async def serial_of(self, run: str, charge: str | None) -> int | None:
        sql = "SELECT serial FROM charges WHERE gate = ? AND charge = ?"
        serial: int | None = await self.tx.one(sql, self.number, f"{_charges_of(run)}{charge}")
        return serial

    def refund(self, serial: int | None) -> None:
        """Serials have no gaps, so that the nth newest charge can be looked up."""
        if serial is not None:
            where = self.number, serial
            self.tx.ask("DELETE FROM charges WHERE gate = ? AND serial = ?", *where)
            self.tx.ask(
                "UPDATE charges SET serial = serial - 1 WHERE gate = ? AND serial > ?", *where
            )


def _charges_of(run: str) -> str:
    return f"{len(run.encode())}:{run}"


def _lapses_at(start: int, ttl: int) -> int:
    return _FAR if ttl == NEVER else start + max(ttl, 1)


async def acquire(tx: Transaction, op: ops.Acquire) -> ops.Admission:
    gate = await Gate.open(tx, op.key)
    state, entry = gate.state, gate.entries.named(op.holder)
    marked = state.mark > tx.now
    answer = ops.Admission("gone", 0, kin=False, marked=marked, poisoned=False, wake=[])
    if entry is None and op.mode == "join":
        state.ticket, state.label = state.ticket + 1, op.label
        entry = Entry(op.holder, op.run, state.ticket, op.epoch, rate=op.windows is not None)
    if entry and entry.obeys(op) and (op.mode != "renew" or entry.address):
        await _stand_in_line(gate, op, entry, answer)
    else:
        await gate.advance()
        # Passing a rate limit leaves no entry, so only the charge can tell a repeat.
        if op.windows is not None and await gate.serial_of(op.run, op.charge) is not None:
            answer.state = "granted"
    answer.wake = await gate.close()
    return answer


async def _stand_in_line(gate: Gate, op: ops.Acquire, entry: Entry, answer: ops.Admission) -> None:
    now = gate.tx.now
    entry.epoch, entry.stamp = op.epoch, op.stamp
    entry.address, entry.limit, entry.grace = op.address, op.limit, op.grace
    entry.expires = _lapses_at(now, op.ttl)
    if entry.granted and op.grace:
        entry.expires = max(entry.expires, now + op.grace)
    gate.state.untold.pop(op.holder, None)
    gate.entries.put(entry)
    await gate.advance(op.holder)
    answer.state, answer.poisoned = "waiting", entry.ticket <= gate.state.poison
    if op.windows is not None:
        await _pass_rate(gate, op, entry, answer)
    elif (advanced := gate.entries.named(op.holder)) and advanced.granted:
        answer.state = "granted"
    else:
        await _describe_wait(gate, op, answer)


async def _describe_wait(gate: Gate, op: ops.Acquire, answer: ops.Admission) -> None:
    holders = await gate.entries.front(_KIN_AMONG, granted=True)
    head = await gate.entries.first(granted=False)
    if holders and holders[0].expires < _FAR and head and head.holder == op.holder:
        answer.retry_at = holders[0].expires
    answer.kin = op.mode != "renew" and any(holder.run == op.run for holder in holders)


async def _pass_rate(gate: Gate, op: ops.Acquire, entry: Entry, answer: ops.Admission) -> None:
    tx, state, windows, own = gate.tx, gate.state, op.windows or [], _charges_of(op.run)
    latest = tx.ask("SELECT coalesce(max(serial), 0) FROM charges WHERE gate = ?", gate.number)
    spent = await gate.serial_of(op.run, op.charge)
    if spent is None or op.again:
        rank, at = await gate.entries.ahead_of(entry) if spent is None else 0, tx.now
        [(newest,)] = latest
        for length, limit in windows:
            laps, ahead = divmod(rank, limit)
            serial = newest - (limit - 1 - ahead)
            serial -= spent is not None and spent >= serial
            [(charged, charge)] = await tx.all(_CHARGED, gate.number, serial) or [(-_FAR, "")]
            free = max(tx.now, charged + length + 1) + laps * (length + 1)
            if free > at:
                at, answer.kin = free, charge.startswith(own)
        if at > tx.now:
            head = await gate.entries.first(granted=False)
            answer.kin |= rank > 0 and head is not None and head.run == op.run
            answer.retry_at, entry.expires = at, _lapses_at(at, op.ttl)
            gate.entries.put(entry)
            return
        state.span = max(state.span, *(length + 1 for length, _ in windows))
        state.busy = tx.now + state.span
        gate.refund(spent)
        gate.forget_charges(tx.now - state.span)
        row = (gate.number, f"{own}{op.charge}", tx.now, newest + (spent is None))
        tx.ask("INSERT INTO charges VALUES (?, ?, ?, ?)", *row)
    gate.drop(op.holder)
    answer.state = "granted"


async def leave(tx: Transaction, op: ops.Leave) -> list[str]:
    gate = await Gate.open(tx, op.key)
    entry = gate.entries.named(op.holder)
    gate.state.mark = max(gate.state.mark, op.mark or 0)
    if op.mark == 0:  # An operator's reset.
        gate.state.mark = gate.state.busy = gate.state.poison = 0
        gate.forget_charges(_FAR)
    if op.refund is not None:
        gate.refund(await gate.serial_of(*op.refund))
    if entry and entry.obeys(op):
        if op.poison and entry.granted:
            gate.state.poison = gate.state.ticket
        gate.drop(op.holder)
    await gate.advance()
    return await gate.close()


async def gates(tx: Transaction, op: ops.Gates) -> list[ops.GateInfo]:
    if isinstance(op.key, str):
        rows = await tx.all(
            "SELECT name FROM gates WHERE namespace = ? AND name = ?", tx.namespace, op.key
        )
    else:
        sql = "SELECT name FROM gates WHERE namespace = ? ORDER BY due, name LIMIT ?"
        rows = await tx.all(sql, tx.namespace, op.limit)
    return [await _describe(await Gate.open(tx, name), op.limit) for (name,) in rows]


async def _describe(gate: Gate, limit: int) -> ops.GateInfo:
    found = await gate.entries.front(limit, granted=True)
    found += await gate.entries.front(limit - len(found), granted=False)
    return ops.GateInfo(
        gate=gate.name,
        label=gate.state.label or gate.name,
        holders=await gate.entries.count(granted=True),
        waiters=await gate.entries.count(granted=False),
        mark=gate.state.mark,
        entries=[
            ops.Entry(e.holder, e.run, e.granted, e.expires if e.expires < _FAR else NEVER)
            for e in found
        ],
    )
