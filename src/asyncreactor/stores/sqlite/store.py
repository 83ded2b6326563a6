"""Runs operations on SQLite, in a thread that nothing else uses."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec

from asyncreactor.stores import ops
from asyncreactor.stores.protocol import WORK, Damaged, Lane, Unreachable
from asyncreactor.stores.sqlite import gates, runs, upkeep
from asyncreactor.stores.sqlite.rows import Transaction

T = TypeVar("T")

_SCHEMA_VERSION = 1
_POLL_EVERY = 0.02
_BUSY_PAUSE = 0.001
_OPEN_PATIENCE = 10.0
_ONLY_READ = (ops.Scan, ops.Gates)

_HANDLERS: dict[type, Callable[[Transaction, Any], Any]] = {
    op: getattr(module, op.__name__.lower())
    for op in ops.Op.__subclasses__()
    for module in (runs, gates, upkeep)
    if hasattr(module, op.__name__.lower())
}


class SqliteStore:
    partitions = 1

    def __init__(self, url: str, namespace: str) -> None:
        scheme, _, rest = url.partition("://")
        path, _, query = rest.partition("?")
        options = dict(parse_qsl(query))
        self._synchronous = options.pop("synchronous", "full").lower()
        in_memory = scheme.lower() == "memory" or path == "/:memory:"
        if options or self._synchronous not in ("full", "normal"):
            raise ValueError(f"{url!r}: the only option is synchronous=full or synchronous=normal")
        if not in_memory and not (path.startswith("/") and path[1:]):
            raise ValueError(f"{url!r}: use sqlite:///relative/file or sqlite:////absolute/file")
        self._path = None if in_memory else Path(path[1:]).expanduser().absolute()
        self._namespace = namespace
        self._name = os.urandom(8).hex()
        self._thread = ThreadPoolExecutor(1, "asyncreactor-sqlite")
        self._db: sqlite3.Connection | None = None
        self._listeners: dict[str, list[Callable[[str], None]]] = {}
        self._polling = asyncio.Lock()
        self._last_hint = 0
        self._closing = False
        self.clock: Callable[[], float] = time.time

    async def _call(self, fn: Callable[..., T], *args: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, fn, *args)
        except (sqlite3.Error, OSError) as error:
            raise Unreachable(f"{self._path or 'memory://'}: {error}") from None

    async def open(self) -> int:
        await self._call(self._connect)
        return int(self.clock() * 1000)

    def _connect(self) -> None:
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        db = self._db = sqlite3.connect(self._path or ":memory:", timeout=0, isolation_level=None)
        deadline = time.monotonic() + _OPEN_PATIENCE
        self._insist(deadline, db.execute, "PRAGMA journal_mode = WAL")
        db.execute(f"PRAGMA synchronous = {self._synchronous}")
        self._insist(deadline, db.execute, "BEGIN IMMEDIATE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > _SCHEMA_VERSION:
            raise sqlite3.DatabaseError(f"has schema {version}, from a newer release or program")
        if version < _SCHEMA_VERSION:
            schema = (files("asyncreactor.stores.sqlite") / "schema.sql").read_text("utf-8")
            for statement in schema.split(";\n"):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {_SCHEMA_VERSION}")
        self._last_hint = db.execute("SELECT ifnull(max(number), 0) FROM hints").fetchone()[0]
        db.execute("COMMIT")

    def _insist(self, deadline: float, fn: Callable[..., T], *args: Any) -> T:
        """Wait for another process's write. SQLite's own back-off would starve this one."""
        while True:
            try:
                return fn(*args)
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or self._closing or time.monotonic() > deadline:
                    raise
                time.sleep(_BUSY_PAUSE)

    async def close(self) -> None:
        self._closing = True
        try:
            if self._db is not None:
                await self._call(self._db.close)
        finally:
            self._thread.shutdown(wait=False)

    async def execute(
        self, batch: Sequence[ops.Op[Any]], lane: Lane, timeout: float
    ) -> tuple[int | None, list[Any]]:
        try:
            tx, replies = await self._call(self._apply, batch, time.monotonic() + timeout)
        except Unreachable as error:
            return None, [error] * len(batch)
        self._deliver(tx.hints)
        return tx.now, replies

    def _apply(self, batch: Sequence[ops.Op[Any]], deadline: float) -> tuple[Transaction, list[Any]]:
        db = self._db
        assert db is not None  # noqa: S101
        writes = not all(
            isinstance(op, _ONLY_READ) or (isinstance(op, ops.Read) and op.watcher is None)
            for op in batch
        )
        self._insist(deadline, db.execute, "BEGIN IMMEDIATE" if writes else "BEGIN")
        try:
            tx = Transaction(db, self._namespace, int(self.clock() * 1000))
            replies = [self._reply(tx, op) for op in batch]
            tx.save_tallies()
            if tx.hints and self._path is not None:
                rows = [
                    (self._namespace, self._name, channel, text, tx.now)
                    for channel, text in dict.fromkeys(tx.hints)
                    if channel == WORK or channel not in self._listeners
                ]
                db.executemany("INSERT INTO hints VALUES (NULL, ?, ?, ?, ?, ?)", rows)
            db.execute("COMMIT")
        finally:
            if db.in_transaction:
                db.execute("ROLLBACK")
        return tx, replies

    @staticmethod
    def _reply(tx: Transaction, op: ops.Op[Any]) -> Any:
        try:
            return _HANDLERS[type(op)](tx, op)
        except (msgspec.MsgspecError, TypeError, ValueError) as error:
            return Damaged(str(error))

    def _deliver(self, hints: Sequence[tuple[str, str]]) -> None:
        for channel, text in hints:
            for deliver in self._listeners.get(channel, ()):
                deliver(text)

    async def listen(self, channel: str, deliver: Callable[[str], None]) -> None:
        listeners = self._listeners.setdefault(channel, [])
        listeners.append(deliver)
        try:
            deliver("")
            async with self._polling:  # One listener polls for all.
                while self._path is not None:
                    await asyncio.sleep(_POLL_EVERY)
                    self._deliver(await self._call(self._new_hints))
                await asyncio.Future()
        finally:
            listeners.remove(deliver)

    def _new_hints(self) -> list[tuple[str, str]]:
        assert self._db is not None  # noqa: S101
        sql = "SELECT number, namespace, sender, channel, text FROM hints WHERE number > ?"
        rows = self._db.execute(sql, (self._last_hint,)).fetchall()
        self._last_hint = max((row[0] for row in rows), default=self._last_hint)
        return [row[3:] for row in rows if row[1] == self._namespace and row[2] != self._name]

    async def diagnose(self) -> dict[str, str]:
        return {
            "store": "sqlite",
            "version": sqlite3.sqlite_version,
            "path": str(self._path or ":memory:"),
            "synchronous": self._synchronous,
        }
