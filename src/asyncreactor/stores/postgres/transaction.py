"""A transaction on PostgreSQL, where other processes write at the same time.

It takes its locks first, and always in one order: the rows of its runs by id, then its gates, names
and schedules, then the lanes. What it comes across later it skips if another has it.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from zlib import crc32

from asyncreactor.stores import ops
from asyncreactor.stores.postgres.session import Session, Statement
from asyncreactor.stores.schedules import Due, Prompt, Save
from asyncreactor.stores.sql import batches
from asyncreactor.stores.sql.state import Columns, Run
from asyncreactor.stores.sql.transaction import Chunk, Transaction, decode_run

#: A run's number, its time on the agenda and its state.
Row = tuple[int, int | None, bytes]

#: Gates and names have advisory locks, as they may have no row yet. They share this many, so that
#: they cannot fill the server's table of locks.
_LOCKS = 1024
_SCHEDULES, _LANES = _LOCKS, -1
_COLUMNS = ("status", "attention", "due", "expires", "helping")

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# A process that freezes loses its connection, and with it its locks. Every statement has an index,
# and must use it even while the statistics still say that a table is empty.
_SETTINGS = """
SELECT set_config('search_path', ?, true),
    set_config('idle_in_transaction_session_timeout', ?, true), set_config('lock_timeout', ?, true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)
"""
_LONGEST_IDLE = 3.0
_LISTED = "ANY(ARRAY(SELECT jsonb_array_elements_text(?){}))"
_RUNS = f"FROM runs WHERE namespace = ? AND id = {_LISTED.format('')} ORDER BY id"
_LOCK = "SELECT pg_advisory_xact_lock(locks_of(?), n::integer) FROM jsonb_array_elements(?) AS n"
_LOCK_LANES = (
    f"SELECT pg_advisory_xact_lock(locks_of(?), {_LANES})"
    " WHERE EXISTS (SELECT FROM lanes WHERE namespace = ?)"
)
_FOLD_TALLIES = """
WITH folded AS (
    DELETE FROM tallies WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM tallies WHERE namespace = ? FOR UPDATE SKIP LOCKED
    )) RETURNING *
)
INSERT INTO tallies SELECT namespace, status, reactor, sum(runs) FROM folded
GROUP BY namespace, status, reactor HAVING sum(runs) != 0
ON CONFLICT (namespace, status, reactor, writer) DO UPDATE SET runs = tallies.runs + excluded.runs
"""
_FOLD_ACTIVITY = """
WITH folded AS (
    DELETE FROM activity WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM activity WHERE namespace = ? AND period < ? AND writer > 0
        FOR UPDATE SKIP LOCKED
    )) RETURNING *
)
INSERT INTO activity AS a
SELECT namespace, period, -pg_backend_pid(), sum(started), sum(completed), sum(failed) FROM folded
GROUP BY namespace, period
ON CONFLICT (namespace, period, writer) DO UPDATE SET started = a.started + excluded.started,
    completed = a.completed + excluded.completed, failed = a.failed + excluded.failed
"""


def _lock_of(name: object) -> int:
    return crc32(str(name).encode()) % _LOCKS


def _locks(batch: Sequence[ops.Op[Any]]) -> Iterator[int]:
    for op in batch:
        if isinstance(op, ops.Acquire | ops.Leave) or (isinstance(op, ops.Bind) and op.run):
            yield _lock_of(op.key)
        elif isinstance(op, Save | Prompt | Due):
            yield _SCHEDULES


class NeedsLocks(Exception):
    """What this process remembers is not enough for a batch, or is out of date."""


class PostgresTransaction(Transaction):
    skip_locked = " FOR UPDATE SKIP LOCKED"

    def __init__(
        self, session: Session, schema: str, namespace: str, batch: Sequence[ops.Op[Any]]
    ) -> None:
        super().__init__(namespace, batch, 0)
        #: What the server's clock said. `now` may have been an estimate of it.
        self.server_time = 0
        #: The rows that it has written of runs that have an owner.
        self.leased: dict[str, Row] = {}
        self._session = session
        self._schema = schema
        self._statements: list[Statement] = []
        self._save = f"SELECT {schema}.save(?, ?, ?, ?)"
        self._last_number = 0
        self._has_lanes = False

    async def apply_locked(self, timeout: float) -> list[Any]:
        """Lock, read, work out the changes, and write them: two round trips or more."""
        writing = not all(map(batches.only_reads, self.batch))
        self.ask(_BEGIN if writing else _BEGIN_READING)
        idle = min(timeout / 2, _LONGEST_IDLE)
        self.ask(_SETTINGS, self._schema, int(idle * 1000) + 1, int(timeout * 1000) + 1)
        ids = batches.run_ids(self.batch)
        lock = " FOR UPDATE" if writing else ""
        if ids and writing:
            # A run that is replaced during the wait shows only to a later statement.
            self.ask(f"SELECT {_RUNS}{lock}", self.namespace, ids)
        rows = (
            self.ask(f"SELECT number, due, state {_RUNS}{lock}", self.namespace, ids) if ids else []
        )
        if locks := sorted(set(_locks(self.batch))):
            self.ask(_LOCK, self.namespace, locks)
        time = self.ask("SELECT clock()")
        await self.exchange()
        self.now = self.server_time = time[0][0]
        for row in rows:
            self.know(decode_run(*row))
        replies = await batches.apply(self)
        self.ask("COMMIT")
        await self.exchange()
        return replies

    async def apply_remembered(self, rows: Mapping[str, Row], now: int, slack: int) -> list[Any]:
        """Work from `rows` and `now`, and let the write check both: one round trip, and no lock is
        held while this process has the turn. A run with no row is taken not to exist.
        """
        self.now, runs = now, []
        for run_id in sorted(batches.run_ids(self.batch)):
            if row := rows.get(run_id):
                self.know(decode_run(*row))
            runs.append({"id": run_id, "state": row and row[2]})
        replies = await batches.apply(self)
        if [sql for sql, _, _ in self._statements] != [self._save]:
            raise NeedsLocks
        values = self._statements.pop()[1][:-1]
        self.ask(_BEGIN)
        saved = self.ask(self._save, *values, {"runs": runs, "from": now, "to": now + slack})
        self.ask("COMMIT")
        await self.exchange()
        if saved[0][0] is None:
            raise NeedsLocks
        self.server_time = saved[0][0]
        return replies

    def ask(self, sql: str, *values: Any) -> list[Any]:
        rows: list[Any] = []
        self._statements.append((sql, values, rows))
        return rows

    @property
    def unanswered(self) -> bool:
        return bool(self._statements)

    async def exchange(self) -> None:
        statements, self._statements = self._statements, []
        await self._session.exchange(statements)

    async def lock_lanes(self) -> bool:
        if not self._has_lanes:
            self._has_lanes = bool(await self.all(_LOCK_LANES, self.namespace, self.namespace))
        return self._has_lanes

    async def try_gate(self, name: str) -> bool:
        sql = "SELECT pg_try_advisory_xact_lock(locks_of(?), ?)"
        return bool(await self.one(sql, self.namespace, _lock_of(name)))

    def new_number(self, table: str) -> int:
        """It follows the time, to keep indexes compact. One that is taken repeats the batch."""
        self._last_number = (self._last_number or self.now << 20 | secrets.randbits(19)) + 1
        return self._last_number

    def _write(
        self,
        runs: list[tuple[Run, Columns | None]],
        chunks: list[Chunk],
        tallies: list[tuple[str, str, int]],
    ) -> None:
        rows, places, start = [], [], 0
        for run, before in sorted(runs, key=lambda changed: changed[0].id):
            state, columns = run.encode(), self._stored[run.number]
            row: dict[str, Any] = {"number": run.number, "state": state}
            if columns != before:
                row.update(zip(_COLUMNS, columns, strict=True))
            if before is None:
                row.update(id=run.id, reactor=run.reactor, queue=run.queue, position=run.position)
            rows.append(row)
            self.leased.pop(run.id, None)
            if run.ends > 0:
                self.leased[run.id] = (run.number, columns[2], state)
        for number, log, n, data in chunks:
            places.append({"run": number, "log": log, "n": n, "start": start, "size": len(data)})
            start += len(data)
        changes: dict[str, Any] = {"runs": rows, "chunks": places, "tallies": tallies}
        if any(self.activity):
            changes["activity"] = [self.period, *self.activity]
        self.ask(self._save, self.namespace, changes, b"".join([c[3] for c in chunks]), None)

    def _erase(self, numbers: Sequence[int]) -> None:
        among = _LISTED.format("::bigint")
        self.ask(f"DELETE FROM runs WHERE number = {among}", numbers)
        for table in ("chunks", "slots", "labels"):
            self.ask(f"DELETE FROM {table} WHERE run = {among}", numbers)

    def tidy(self) -> None:
        self.ask(_FOLD_TALLIES, self.namespace)
        self.ask(_FOLD_ACTIVITY, self.namespace, self.period)
