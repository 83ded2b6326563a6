"""Everything that a runtime says to its store, and hears from it."""

import asyncio
import itertools
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

from asyncreactor.basics.clock import Clock, milliseconds
from asyncreactor.basics.log import log
from asyncreactor.basics.tasks import background
from asyncreactor.connection.committer import Committer, Request
from asyncreactor.connection.heartbeat import TRUST, Heartbeat
from asyncreactor.encryption.cipher import Cipher
from asyncreactor.encryption.store import EncryptingStore
from asyncreactor.errors import IncompatibleRun, InvalidState, RunNotFound, StoreUnavailable
from asyncreactor.journal import pages as paging
from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Refused, Store, Unreachable
from asyncreactor.values.failures import ErrorBook
from asyncreactor.values.results import Pages

T = TypeVar("T")

_RECONNECT_PAUSE = 0.25
_FIRST_REFUSED_PAUSE, _LONGEST_PAUSE = 2.0, 60.0


def not_found(run_id: str) -> RunNotFound:
    return RunNotFound(f"there is no run {run_id!r}. It may have outlived its retention.")


class Connection:
    def __init__(self, store: Store, ttl: float, cipher: Cipher) -> None:
        self.store = store
        self.cipher = cipher
        executor = EncryptingStore(store, cipher) if cipher.header else store
        self.ttl = milliseconds(ttl)
        #: Seconds for which an operation is tried.
        self.patience = ttl * TRUST
        #: The name of this runtime's hint channel.
        self.address = os.urandom(9).hex()
        self.clock = Clock()
        self.errors = ErrorBook()
        self.writer = Committer(executor, "write", self.clock)
        self._reader = Committer(executor, "read", self.clock)
        self._beater = Committer(executor, "heartbeat", self.clock)
        self.heartbeat = Heartbeat(self._beater, ttl)
        self._serial = itertools.count()
        self._stamp = 0
        self._warned_of_hints = False
        #: The names of inbox slots that this process has used, and that no request now does.
        self.spare_slots: list[str] = []
        #: Is asked to bring in a run that the store lacks, from the application's outbox.
        self.fetch_missing: Callable[[str], Awaitable[None]] | None = None
        self.loop = asyncio.get_running_loop()
        self.thread = threading.get_ident()

    def check_loop(self) -> None:
        """From another loop, nothing would wake the committer, and the caller would hang."""
        if asyncio.get_running_loop() is not self.loop:
            raise InvalidState(
                "this runtime is open on another event loop. Open a Runtime on this one, or pass "
                "the call to that loop with asyncio.run_coroutine_threadsafe()."
            )

    async def open(self) -> None:
        sent = monotonic()
        try:
            self.clock.observe(await self.store.open(), sent)
        except Unreachable as error:
            raise StoreUnavailable(f"cannot open the store: {error}") from None
        for committer in (self.writer, self._reader, self._beater):
            committer.start()
        self.heartbeat.start()

    async def close(self) -> None:
        self.heartbeat.stop()
        for committer in (self.writer, self._reader, self._beater):
            await committer.close()
        await self.store.close()

    @property
    def reachable(self) -> bool:
        """Whether the latest read got an answer."""
        return self._reader.answered

    def token(self) -> str:
        """Never issued twice, by any process."""
        return f"{self.address}.{next(self._serial):x}"

    def stamp(self) -> int:
        """Grows with each call. It follows the store's clock, so it orders processes too."""
        self._stamp = max(self._stamp + 1, self.clock.now() * 1000)
        return self._stamp

    def send(self, op: ops.Op[T]) -> "asyncio.Future[T]":
        """Queue a write at once. It is retried, and then raises `StoreUnavailable`."""
        request = Request(op, monotonic() + self.patience)
        self.writer.submit(request)
        return request.future

    def ask(self, op: ops.Op[T]) -> "asyncio.Future[T]":
        """The same for a read or a chore, which must not hold up the commits."""
        self.check_loop()
        request = Request(op, monotonic() + self.patience)
        self._reader.submit(request)
        return request.future

    async def read(
        self, run_id: str, *names: str, watch: bool = False, labels: bool = False
    ) -> ops.Snapshot:
        watcher = self.address if watch else None
        read = ops.Read(run_id, [(name, 0) for name in names], watcher, labels)
        if (found := await self.ask(read)) is None and self.fetch_missing is not None:
            await self.fetch_missing(run_id)
            found = await self.ask(read)
        if found is None:
            raise not_found(run_id)
        return found

    async def read_pages(self, pages: Pages, numbers: Sequence[int]) -> list[bytes]:
        found = await self.read(pages.run_id, *paging.log_names(pages, numbers))
        try:
            return [
                value
                for number, chunks in zip(numbers, found.logs, strict=True)
                for value in paging.unpack_page(pages, number, chunks)
            ]
        except IncompatibleRun as error:
            raise paging.UnreadablePage(f"cannot read run {pages.run_id!r}: {error}") from None

    def listen(self, channel: str, deliver: Callable[[str], None]) -> "asyncio.Task[Any]":
        """Deliver hints until the task is cancelled. An empty one says that some may be lost."""

        async def relay() -> None:
            pause = _RECONNECT_PAUSE
            while True:
                try:
                    await self.store.listen(channel, deliver)
                except Refused as error:
                    pause = min(max(2 * pause, _FIRST_REFUSED_PAUSE), _LONGEST_PAUSE)
                    if not self._warned_of_hints:
                        self._warned_of_hints = True
                        advice = "Work is found by polling until this user may subscribe."
                        log(logging.WARNING, "hints_refused", problem=str(error), advice=advice)
                except Unreachable as error:
                    pause = _RECONNECT_PAUSE
                    log(logging.INFO, "hints_interrupted", problem=str(error))
                await asyncio.sleep(pause)

        return background(relay(), "hints")
