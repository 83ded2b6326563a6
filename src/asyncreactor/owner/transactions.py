"""The transactions of one run's steps and hooks. It waits out trouble with the database."""

import asyncio
import logging
import math
import random
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any, Protocol, TypeVar

from asyncreactor.connection.lease import Lease
from asyncreactor.database import rows
from asyncreactor.database.database import Database
from asyncreactor.database.steps import Key, Raised, StepRow
from asyncreactor.database.trouble import Contended, Disconnected, Held, Trouble
from asyncreactor.engine.failures import Failures
from asyncreactor.engine.phase import Cut, RunPhase
from asyncreactor.engine.user_code import UserCode
from asyncreactor.errors import StoreUnavailable
from asyncreactor.journal import logs
from asyncreactor.journal.paths import in_turn_before
from asyncreactor.journal.state import RunState
from asyncreactor.owner import row_values
from asyncreactor.owner.row_values import Cell
from asyncreactor.owner.services import Services

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 1.0
#: Seconds that an earlier owner's transaction gets to end by itself.
_BEFORE_EVICTING = 0.5
_LONG_WAIT = 10
#: A body that loses its connection this often is taken to be the cause.
_MOST_DISCONNECTIONS = 10


class Transacting(Protocol):
    id: str
    state: RunState
    lease: Lease
    services: Services
    phase: RunPhase
    code: UserCode
    failures: Failures


class Transactions:
    def __init__(self, run: Transacting, database: Database) -> None:
        self._run = run
        self._database = database
        self._cipher = run.services.connection.cipher
        self._known_stamp: bytes | None = None

    def _row(self, path: str, kind: str) -> tuple[StepRow, Cell]:
        run, nonce = self._run, self._run.state.opened.nonce
        due = row_values.next_sweep(run.services, run.services.retention_of(run.state))
        row = StepRow(self._database, Key(run.id, nonce, path, kind, due))
        return row, Cell(run.id, nonce, f"{kind} {path}")

    async def _stamp(self) -> bytes:
        if self._known_stamp is None:
            self._known_stamp = await row_values.stamp_of(self._run.services, self._run.id)
        return self._known_stamp

    async def _read(self, cell: Cell, stored: bytes | None) -> bytes | None:
        if stored is None:
            return None
        return cell.read(self._cipher, stored, logs.VALUES, await self._stamp())[0]

    async def settle(self, path: str, kind: str, start: int) -> bytes | None:
        await self._run.lease.flush()  # Whatever has ruled that start out must last.
        row, cell = self._row(path, kind)
        return await self._read(cell, await self._persist(row, path, partial(row.fence, start + 1)))

    async def commit(
        self, path: str, kind: str, start: int, work: Callable[[Any], Awaitable[bytes]]
    ) -> bytes | BaseException | None:
        run, (row, cell) = self._run, self._row(path, kind)
        stamp = b"" if self._cipher.encrypts else await self._stamp()
        value = written = b""

        async def stored_work(session: Any) -> bytes:
            nonlocal value, written
            value = await work(session)
            written = cell.write(self._cipher, [value], stamp)
            return written

        attempt = partial(row.commit, start, stored_work, run.lease.confirm)
        try:
            outcome = await self._persist(row, path, attempt)
        except Disconnected as lost:
            return lost.__cause__ or lost
        if not isinstance(outcome, Raised):
            return value if outcome is written else await self._read(cell, outcome)
        look = partial(row.fence, start)
        if outcome.in_doubt and (await self._persist(row, path, look)) is not None:
            problem = run.failures.describe(outcome.error)
            run.failures.report(logging.ERROR, "raised_after_commit", problem, False, path=path)
            return value
        return outcome.error

    async def _persist(self, row: StepRow, path: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """If the database stays away, the run is let go as it is, for a worker to carry on."""
        run, pause, disconnections = self._run, _FIRST_PAUSE, 0
        held: float | None = None
        down: float | None = None
        warn_at = monotonic() + _LONG_WAIT
        self._database.in_flight += 1
        try:
            with run.code.open_to_aborts():
                while True:
                    try:
                        if held is not None and monotonic() > held + _BEFORE_EVICTING:
                            await run.lease.confirm()
                            run.failures.log(logging.WARNING, "transaction_evicted", path=path)
                            await row.evict()
                            held = None
                        return await attempt()
                    except Held:
                        held, down = held or monotonic(), None
                    except Contended as problem:
                        held = down = None
                        if monotonic() > warn_at:
                            warn_at, why = math.inf, f"the application's database ({problem})"
                            run.failures.log(
                                logging.WARNING, "still_waiting", path=path, waiting_for=why
                            )
                    except Trouble as problem:
                        held = None
                        if isinstance(problem, Disconnected):
                            down, disconnections = None, disconnections + 1
                            if disconnections == _MOST_DISCONNECTIONS:
                                raise
                        down = self._bear(problem, path, down)
                    run.phase.check()
                    await asyncio.sleep(pause * random.uniform(0.25, 1))
                    pause = min(2 * pause, _LONGEST_PAUSE)
        finally:
            self._database.in_flight -= 1

    def _bear(self, problem: Trouble, path: str, since: float | None) -> float:
        run = self._run
        if since is None:
            run.failures.log(logging.WARNING, "database_unavailable", path=path, error=str(problem))
            return monotonic()
        if monotonic() > since + run.services.connection.patience:
            why = f"run {run.id!r} waits at `{path}` for the application's database: {problem}"
            run.phase.leave_untouched("the database is unavailable", StoreUnavailable(why, run.id))
            raise Cut
        return since

    async def forget_turns(self, loop: str, turn: int) -> None:
        """The next call makes up for one that fails."""
        nonce = self._run.state.opened.nonce
        try:
            await rows.delete_paths(
                self._database, nonce, lambda at: in_turn_before(at, loop, turn)
            )
        except Trouble as problem:
            self._run.failures.log(logging.INFO, "database_unavailable", error=str(problem))
