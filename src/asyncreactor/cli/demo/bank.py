"""The outside world of the demo: accounts and transfers in SQLite. It knows nothing of sagas."""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from asyncreactor.cli._terminal import CommandError

T = TypeVar("T")

# The triggers make a transfer, and its reversal, one atomic statement.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE accounts (name TEXT PRIMARY KEY, cents INTEGER NOT NULL CHECK (cents >= 0));
CREATE TABLE transfers (
    key TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    cents INTEGER NOT NULL,
    reversed INTEGER NOT NULL DEFAULT 0
);
CREATE TRIGGER move AFTER INSERT ON transfers BEGIN
    UPDATE accounts SET cents = cents - new.cents WHERE name = new.source;
    UPDATE accounts SET cents = cents + new.cents WHERE name = new.target;
END;
CREATE TRIGGER move_back AFTER UPDATE OF reversed ON transfers BEGIN
    UPDATE accounts SET cents = cents - new.cents WHERE name = new.target;
    UPDATE accounts SET cents = cents + new.cents WHERE name = new.source;
END;
"""


class Bank:
    """One thread serves calls in order, so a reversal never overtakes its transfer."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="bank")

    async def __aenter__(self) -> Self:
        try:
            self._path.touch(exist_ok=False)
        except OSError as error:
            raise CommandError(
                f"cannot make a new ledger at {self._path}: {error.strerror}"
            ) from None
        self._db = await self._call(lambda: sqlite3.connect(self._path, isolation_level=None))
        await self._call(lambda: self._db.executescript(_SCHEMA).close())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._call(self._db.close)
        self._thread.shutdown()

    async def open_accounts(self, balances: Mapping[str, int]) -> None:
        insert = "INSERT INTO accounts VALUES (?, ?)"
        await self._call(lambda: self._db.executemany(insert, balances.items()).close())

    async def transfer(self, key: str, source: str, target: str, cents: int) -> None:
        """Move money, once for each `key` however often it is called."""
        await self._execute(
            "INSERT INTO transfers VALUES (?, ?, ?, ?, 0) ON CONFLICT (key) DO NOTHING",
            *(key, source, target, cents),
        )

    async def reverse(self, key: str) -> None:
        """Take a transfer back. Nothing happens if it was never made, or is already reversed."""
        await self._execute("UPDATE transfers SET reversed = 1 WHERE key = ? AND NOT reversed", key)

    async def balances(self) -> dict[str, int]:
        return dict(await self._execute("SELECT name, cents FROM accounts"))

    async def payments_from(self, source: str) -> tuple[int, int]:
        """How many transfers have left this account, and how many of those were reversed."""
        [(made, taken_back)] = await self._execute(
            "SELECT count(*), coalesce(sum(reversed), 0) FROM transfers WHERE source = ?", source
        )
        return made, taken_back

    async def _execute(self, sql: str, *parameters: object) -> list[Any]:
        return await self._call(lambda: self._db.execute(sql, parameters).fetchall())

    async def _call(self, function: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function)
