"""Runs operations on SQLite, in a thread that nothing else uses."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from asyncreactor.stores.ops import Op
from asyncreactor.stores.protocol import Lane, Unreachable, redact
from asyncreactor.stores.sql.hints import Listeners
from asyncreactor.stores.sqlite.database import Database, is_busy

T = TypeVar("T")

_POLL_EVERY = 0.02
_BUSY_PAUSE = 0.001
_PATIENCE = 10.0
#: Seconds between looks at a loop that is idle, and at one that is busy.
_IDLE_CHECK, _BUSY_CHECK = 0.002, 0.0002
#: A busy loop pauses for this share of the time that it has worked, within these bounds.
_PAUSE_SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 1 / 8, 0.00005, 0.00025


async def _finished(job: Future[T]) -> T:
    """Wait for the thread, and stand aside for it while the loop is busy.

    A loop that is never idle lets go of the interpreter lock too briefly for another thread to get
    it, and too often for Python to force a switch. A commit would then take seconds. The thread
    needs the lock for a moment after each statement, so many short pauses serve it best.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check_after(delay: float) -> asyncio.TimerHandle:
        return loop.call_later(delay, give_a_turn, time.perf_counter(), time.thread_time())

    def give_a_turn(since: float, worked_before: float) -> None:
        nonlocal timer
        worked = time.thread_time() - worked_before
        busy = worked > (time.perf_counter() - since) / 2
        if busy and not job.done():
            time.sleep(min(max(worked * _PAUSE_SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        timer = check_after(_BUSY_CHECK if busy else _IDLE_CHECK)

    timer = check_after(_IDLE_CHECK)
    try:
        return await asyncio.wrap_future(job)
    finally:
        timer.cancel()


class SqliteStore:
    partitions = 1

    def __init__(self, url: str, namespace: str) -> None:
        scheme, _, rest = url.partition("://")
        path, _, query = rest.partition("?")
        options = dict(parse_qsl(query, keep_blank_values=True))
        self._synchronous = options.pop("synchronous", "full").lower()
        in_memory = scheme.lower() == "memory" or path == "/:memory:"
        shown = repr(redact(url))
        if options or self._synchronous not in ("full", "normal"):
            raise ValueError(f"{shown}: the only option is synchronous=full or synchronous=normal")
        if not in_memory and not (path.startswith("/") and path[1:]):
            raise ValueError(f"{shown}: use sqlite:///relative/file or sqlite:////absolute/file")
        try:
            self._path = None if in_memory else Path(path[1:]).expanduser().absolute()
        except (RuntimeError, ValueError):
            raise ValueError(f"{shown}: its ~ is not followed by a known user or a slash") from None
        self._namespace = namespace
        self._thread: ThreadPoolExecutor | None = None
        self._database: Database | None = None
        self._listeners = Listeners()
        self.clock: Callable[[], float] = time.time

    async def open(self) -> int:
        # Nothing is made before this, so a store can be built before a fork and opened after it.
        self._thread = ThreadPoolExecutor(1, "asyncreactor-sqlite")
        self._polling = asyncio.Lock()
        try:
            await self._insist(_PATIENCE, self._connect)
        except BaseException:
            await self.close()
            raise
        return int(self.clock() * 1000)

    def _connect(self) -> None:
        self._database = Database(self._path, self._namespace, self._synchronous)

    def _disconnect(self) -> None:
        database, self._database = self._database, None
        if database is not None:
            database.close()

    def _connected(self) -> Database:
        if self._database is None:
            raise self._unreachable("the store is closed")
        return self._database

    async def close(self) -> None:
        if (thread := self._thread) is not None:
            try:
                await self._call(self._disconnect)
            finally:
                self._thread = self._database = None
                thread.shutdown(wait=False)

    def _unreachable(self, problem: object) -> Unreachable:
        return Unreachable(f"{self._path or 'memory://'}: {problem}")

    async def _call(self, fn: Callable[..., T], *args: Any) -> T:
        if self._thread is None:
            raise self._unreachable("the store is closed")
        return await _finished(self._thread.submit(fn, *args))

    async def _insist(self, timeout: float, fn: Callable[..., T], *args: Any) -> T:
        """While another process writes, the thread is given up between tries, so reads go on."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                return await self._call(fn, *args)
            except (sqlite3.Error, OSError) as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise self._unreachable(error) from None
            await asyncio.sleep(_BUSY_PAUSE)

    async def execute(
        self, ops: Sequence[Op[Any]], lane: Lane, timeout: float
    ) -> tuple[int | None, list[Any]]:
        try:
            apply, local = self._connected().apply, self._listeners.channels
            now, replies, hints = await self._insist(timeout, apply, ops, self.clock, local)
        except Unreachable as error:
            return None, [error] * len(ops)
        self._listeners.deliver(hints)
        return now, replies

    async def listen(self, channel: str, deliver: Callable[[str], None]) -> None:
        with self._listeners.adding(channel, deliver):
            deliver("")
            async with self._polling:  # One listener polls for all.
                while self._path is not None:
                    await asyncio.sleep(_POLL_EVERY)
                    hints = await self._insist(_PATIENCE, self._connected().new_hints)
                    self._listeners.deliver(hints)
                await asyncio.Future()

    async def diagnose(self) -> dict[str, str]:
        return {
            "store": "sqlite",
            "version": sqlite3.sqlite_version,
            "path": str(self._path or ":memory:"),
            "synchronous": self._synchronous,
        }
