"""One transaction, and the runs that it reads and changes.

An operation sees nobody else's changes to its own run, gate, name or schedule. Statements have `?`
for each value, and are carried out in order, but only `answered()` waits for them. Changes to runs
and their logs are gathered until `flush()`.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Generator, Sequence
from types import coroutine
from typing import Any, ClassVar, NamedTuple

from asyncreactor.stores import ops
from asyncreactor.stores.activity import PERIOD
from asyncreactor.stores.ops import NEVER, Blob
from asyncreactor.stores.protocol import WORK
from asyncreactor.stores.sql.extensible import Decoder
from asyncreactor.stores.sql.state import Columns, Run

#: A run's number, the name of a log, the place in it, and the data.
Chunk = tuple[int, str, int, Blob]

_decode_run = Decoder(Run)


class Listed(NamedTuple):
    """What the indexes and tallies know of a run, even of a damaged one."""

    number: int
    id: str
    reactor: str
    status: str
    attention: bool


def decode_run(number: int, due: int | None, state: bytes) -> Run:
    run = _decode_run(state)
    run.number, run.due = number, NEVER if due is None else due  # A claim moves only the column.
    return run


@coroutine
def _pause() -> Generator[None, None, None]:
    yield


class Transaction(ABC):
    #: Ends a SELECT whose rows are about to be changed, and leaves out those that others have.
    skip_locked: ClassVar[str] = ""

    def __init__(self, namespace: str, batch: Sequence[ops.Op[Any]], now: int) -> None:
        self.namespace = namespace
        self.batch = batch
        self.now = now
        self.hints: list[tuple[str, str]] = []
        #: The gates that have been read, by name.
        self.gates: dict[str, Any] = {}
        #: How many runs have started, completed and failed since the last `flush`.
        self.activity = [0, 0, 0]
        self._runs: dict[Any, Run | None] = {}
        #: By number: what the table has, and what it is yet to get.
        self._stored: dict[int, Columns] = {}
        self._unsaved: dict[int, Run] = {}
        self._chunks: list[Chunk] = []
        self._tallies: dict[tuple[str, str], int] = defaultdict(int)

    @abstractmethod
    def ask(self, sql: str, *values: Any) -> list[Any]:
        """Carry out a statement. The list has its rows once `answered()` has returned."""

    @abstractmethod
    def new_number(self, table: str) -> int:
        """A number for a new row of `runs` or `gates`."""

    @abstractmethod
    def _write(
        self,
        runs: list[tuple[Run, Columns | None]],
        chunks: list[Chunk],
        tallies: list[tuple[str, str, int]],
    ) -> None:
        """Store runs, each given with its columns so far, then chunks, then the counts."""

    @abstractmethod
    def _erase(self, numbers: Sequence[int]) -> None:
        """Delete runs with their chunks, slots and labels."""

    @abstractmethod
    def tidy(self) -> None:
        """Clear away what only this database keeps."""

    @property
    def period(self) -> int:
        """The one that `activity` counts towards."""
        return self.now - self.now % PERIOD

    @property
    def unanswered(self) -> bool:
        """Whether some statements have yet to go to the database."""
        return False

    async def exchange(self) -> None:
        """Send those statements, in one round trip."""
        raise NotImplementedError

    async def lock_lanes(self) -> bool:
        """Keep others from changing the lanes. Gives whether there may be any."""
        return True

    async def try_gate(self, name: str) -> bool:
        """Keep others from a gate that no operation names, unless one of them has it."""
        return True

    async def answered(self) -> None:
        """Wait for the statements so far. The batch's other operations go on meanwhile."""
        if self.unanswered:
            await _pause()

    async def all(self, sql: str, *values: Any) -> list[Any]:
        rows = self.ask(sql, *values)
        await self.answered()
        return rows

    async def one(self, sql: str, *values: Any) -> Any:
        rows = await self.all(sql, *values)
        return rows[0][0] if rows else None

    def know(self, run: Run) -> None:
        """Take a run as the table has it. The batch's runs are known before it is applied."""
        self._runs[run.id], self._stored[run.number] = run, run.columns()

    def load(self, run_id: Any) -> Run | None:
        run = self._runs.get(run_id)
        return run if run is not None and (run.expires == NEVER or run.expires > self.now) else None

    def hidden(self, run_id: str, until: int) -> None:
        """Note that a claim has moved a run on the agenda."""
        if (run := self._runs.get(run_id)) is not None:
            run.due = until
            self._stored[run.number] = run.columns()

    def insert(self, run: Run) -> None:
        if expired := self._runs.get(run.id):
            self.delete(expired)
        run.number = self.new_number("runs")
        self._runs[run.id] = self._unsaved[run.number] = run

    def save(self, run: Run) -> None:
        self._unsaved[run.number] = run

    def delete(self, run: Run) -> None:
        self.flush()
        self.delete_all([Listed(run.number, run.id, run.reactor, *self._stored[run.number][:2])])

    def delete_all(self, runs: Sequence[Listed]) -> None:
        for run in runs:
            self._tally(run.reactor, run.status, run.attention, -1)
            self._runs[run.id] = None
            self._stored.pop(run.number, None)
        if runs:
            self._erase([run.number for run in runs])

    def _tally(self, reactor: str, status: str, attention: bool, change: int) -> None:
        self._tallies[status, reactor] += change
        if attention:
            self._tallies[ops.ATTENTION, reactor] += change

    def flush(self) -> None:
        runs = [(run, self._stored.get(number)) for number, run in self._unsaved.items()]
        for run, before in runs:
            self._stored[run.number] = columns = run.columns()
            if before is None or before[:2] != columns[:2]:
                self._tally(run.reactor, run.status, run.attention, 1)
                if before is not None:
                    self._tally(run.reactor, before[0], before[1], -1)
        tallies = [(*key, change) for key, change in self._tallies.items() if change]
        if runs or self._chunks or tallies or any(self.activity):
            self._write(runs, self._chunks, tallies)
        self._unsaved, self._chunks, self.activity = {}, [], [0, 0, 0]
        self._tallies.clear()

    def write(self, run: Run, chunks: list[tuple[str, int, Blob]]) -> None:
        for log, n, data in chunks:
            self._chunks.append((run.number, log, n, data))

    async def read(self, run: Run, logs: Sequence[tuple[str, int]]) -> list[list[Blob]]:
        """Each of these logs, from a chunk on."""
        if not logs:
            return []
        if self._chunks:
            self.flush()
        sql = "SELECT n, data FROM chunks WHERE run = ? AND log = ? AND n >= ? ORDER BY n"
        starts = [(log, max(n, run.condensed) if log == ops.INBOX else n) for log, n in logs]
        replies = [self.ask(sql, run.number, *start) for start in starts]
        await self.answered()
        read = []
        for (log, first), found in zip(starts, map(dict, replies), strict=True):
            end = run.mail if log == ops.INBOX else max(found, default=-1) + 1
            read.append([Blob(found.get(n, b"")) for n in range(first, end)])
        return read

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
            follows=run.released if live else "" if run.ends > 0 else run.token,
        )
