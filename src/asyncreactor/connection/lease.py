"""The right to write one run, and the writes that are waiting for the next commit."""

import asyncio
import math
from collections.abc import Callable
from time import monotonic
from typing import Any, Protocol

from asyncreactor.connection.committer import Job
from asyncreactor.connection.connection import Connection
from asyncreactor.errors import LeaseLost, StoreUnavailable
from asyncreactor.journal import messages
from asyncreactor.journal.logs import MAIN, OUTCOME, Log, seal
from asyncreactor.journal.records import AnyRecord
from asyncreactor.stores import ops
from asyncreactor.stores.ops import Blob

_CLOSED = LeaseLost("the run has been let go")


class Exists(Exception):
    """A run with this id was there first."""


class Holder(Protocol):
    def lose(self, error: Exception) -> None:
        """Nothing more will be stored."""

    def hear(self, reply: int) -> None:
        """The store said how long the inbox is, or that the board is `CLOSED`."""


class Lease(Job):
    """`board` makes it the lease of a helper, whose main log goes to the owner as mail."""

    def __init__(
        self, connection: Connection, run_id: str, owner: Holder, board: str | None = None
    ) -> None:
        super().__init__(0)
        self.run_id = run_id
        self.token = connection.token()
        self.board = board
        self.trusted = monotonic() + connection.patience
        self.opening: ops.Opening | None = None
        self.held = False
        #: The bytes of records and values that have been read or written for the run.
        self.traffic = 0
        #: An abort is worth writing however late.
        self.patient = False
        self.lost: Exception | None = None
        self._connection = connection
        self._owner = owner
        self._future = asyncio.get_running_loop().create_future
        self._seq = 0
        self._epoch: int | None = None
        self._logs: list[Log] = []
        self._chunks: list[tuple[str, int, Blob]] = []
        self._status: str | None = None
        self._format: int | None = None
        self._labels: list[str] | None = None
        self._release: ops.Release | None = None
        self._dirty = self._queued = False
        self._sent: ops.Commit | None = None
        #: Who waits for the next commit, for the one that is sent, and for a late renewal.
        self._next: list[Any] = []
        self._current: list[Any] = []
        self._overdue: list[Any] = []

    def begin(self, epoch: int | None = None) -> None:
        self.held, self._epoch = True, epoch
        self._connection.heartbeat.kept[self] = None

    def add(self, log: Log, record: AnyRecord) -> None:
        if not log.pending:
            self._logs.append(log)
            if not self._dirty:
                self._touch()
        log.pending.append(record)

    def needs_format(self, number: int) -> None:
        """From the next commit on, a release that reads only older formats must leave the run."""
        self._format = max(number, self._format or 1)

    def put(self, name: str, content: Any) -> None:
        """Write a log of one chunk."""
        self._chunks.append((name, 0, chunk := Blob(seal(content))))
        self.traffic += 0 if name == OUTCOME else len(chunk)
        self._touch()

    def show(self, status: str) -> None:
        self._status = status
        if not self._dirty:
            self._touch()

    def label(self, labels: list[str]) -> None:
        self._labels = labels
        self._touch()

    def _touch(self) -> None:
        self._dirty = True
        if not self._queued and self.lost is None:
            self._queued = True
            self.deadline = math.inf if self.patient else monotonic() + self._connection.patience
            self._connection.writer.submit(self)

    def flush(self) -> "asyncio.Future[int]":
        """Resolves when all that was written so far is stored."""
        future: asyncio.Future[int] = self._future()
        if self.lost is not None:
            future.set_exception(self.lost)
        elif self._dirty:
            self._next.append(future)
        elif self._sent is not None:
            self._current.append(future)
        else:
            future.set_result(ops.OK)
        return future

    def then(self, callback: Callable[[], object]) -> None:
        """Call back when all that was written so far is stored, if it ever is."""
        if self._dirty or self._sent is not None:
            (self._next if self._dirty else self._current).append(callback)
        elif self._overdue:
            self._overdue.append(callback)
        elif self.lost is None:
            callback()

    async def confirm(self) -> None:
        """Raises if the lease is lost. After a stall, it waits for the store to say."""
        while self.held and monotonic() > self.trusted:
            self._overdue.append(renewed := self._future())
            self._connection.heartbeat.beat()
            await renewed
        if self.lost is not None:
            raise self.lost

    async def release(self, release: ops.Release) -> bool:
        """Let go. `False` means that there is unread mail, and that the lease is still held."""
        self._release = release
        self._touch()
        return await self.flush() != ops.MAIL

    def build(self) -> ops.Commit | None:
        if self.lost is not None:
            return None
        if self._sent is None:
            chunks, mail, size = self._chunks, None, 0
            for chunk in chunks:
                size += len(chunk[2])
            for log in self._logs:
                if self.board is None or log.name != MAIN:
                    number, data = log.next_chunk()
                    chunks.append((log.name, number, Blob(data)))
                    size += len(data)
                    self.traffic += len(data)
                else:
                    relay = messages.Relay(self._connection.clock.now(), seal(log.pending))
                    mail, log.pending = Blob(messages.encode(relay)), []
            self.size = size
            self._sent = ops.Commit(
                self.run_id, self.token, self._seq + 1, chunks, self._status,
                self.opening, self._release, self.board, mail, self._format, self._labels,
                self._epoch,
            )  # fmt: skip
            self._logs, self._chunks, self._current, self._next = [], [], self._next, []
            self._status = self._release = self._format = self._labels = self._epoch = None
            self._dirty = False
        return self._sent

    def settle(self, reply: int) -> None:
        if self.lost is not None or self._sent is None:
            return
        if reply and reply in (ops.LOST, ops.EXISTS):
            self.give_up(Exists() if reply == ops.EXISTS else self.replaced())
            return
        released = self._sent.release is not None and reply != ops.MAIL
        self._seq += 1
        waiters, self._current, self._sent, self._queued = self._current, [], None, False
        if released:
            self._end()
        elif self.opening is not None:
            self.begin()
        self.opening = None
        if reply == ops.CLOSED:
            self._owner.hear(reply)
        if self._dirty:
            self._touch()
        if reply != ops.MAIL and self.held and monotonic() > self.trusted:
            # The write was fenced, but the lease may lapse any moment, and the gates may have.
            self._overdue += waiters
            self._connection.heartbeat.beat()
        else:
            if self._overdue:
                waiters, self._overdue = self._overdue + waiters, []
            _tell(waiters, reply)

    def fail(self, error: Exception) -> None:
        if self.patient and self.deadline != math.inf:
            self.deadline = math.inf
            self._connection.writer.submit(self)
        else:
            self.give_up(error)

    def renewal(self) -> ops.Renew:
        return ops.Renew(self.run_id, self.token, self._connection.ttl, self._seq, self.board)

    def renewed(self, reply: int) -> None:
        if reply != ops.LOST:
            self._owner.hear(reply)
            overdue, self._overdue = self._overdue, []
            _tell(overdue, ops.OK)
        elif self._sent is None or self._sent.release is None:  # Else it may be our own release.
            self.give_up(self.replaced())

    def unconfirmed(self, error: Exception) -> None:
        if not self.patient:
            self.give_up(error)

    def replaced(self) -> LeaseLost:
        return LeaseLost(
            f"run {self.run_id!r} is no longer owned by this process: its lease lapsed and was "
            "taken over, or the store lost writes",
            self.run_id,
        )

    def give_up(self, error: Exception) -> None:
        """Store nothing more. If the lease is still held, it lapses."""
        if self.lost is not None:
            return
        if isinstance(error, StoreUnavailable) and error.run_id is None:
            error = StoreUnavailable(f"run {self.run_id!r} was stopped: {error}", self.run_id)
        self.lost = error
        self._end()
        self._owner.lose(error)
        for waiter in (*self._overdue, *self._current, *self._next):
            if isinstance(waiter, asyncio.Future) and not waiter.done():
                waiter.set_exception(error)
        self._overdue, self._current, self._next = [], [], []

    def close(self) -> None:
        self._end()
        self.lost = self.lost or _CLOSED
        del self._owner

    def _end(self) -> None:
        self.held = False
        self._connection.heartbeat.kept.pop(self, None)


def _tell(waiters: list[Any], reply: int) -> None:
    for waiter in waiters:
        if callable(waiter):
            waiter()
        elif not waiter.done():
            waiter.set_result(reply)
