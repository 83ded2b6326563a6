"""One connection, which sends any number of statements in one round trip.

It drives libpq's pipeline itself, because a cursor for each statement would take several times as
long as the server does.
"""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from asyncreactor.basics.tasks import resolve
from asyncreactor.stores.postgres import wire

#: Its text, its values, and the list that gets its rows.
Statement = tuple[str, Sequence[Any], list[Any]]


class ServerError(Exception):
    """The server refused a statement, and left out those that followed it."""

    def __init__(self, result: PGresult) -> None:
        message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        super().__init__(message.decode(errors="replace").strip())
        self.code = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()


@lru_cache(1024)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


def _rows(result: PGresult) -> list[tuple[Any, ...]]:
    loaders = [wire.LOADERS.get(result.ftype(n), bytes) for n in range(result.nfields)]
    return [
        tuple(
            None if (value := result.get_value(row, n)) is None else load(value)
            for n, load in enumerate(loaders)
        )
        for row in range(result.ntuples)
    ]


class Session:
    """With `direct`, no pooler is in between, so statements can stay prepared."""

    def __init__(self, db: "psycopg.AsyncConnection[Any]", *, direct: bool) -> None:
        self.direct = direct
        #: Is given the payload of each NOTIFY, and `None` once the connection has ended.
        self.notify: Callable[[bytes | None], None] = lambda payload: None
        #: Why it has ended.
        self.problem: str | None = None
        self._db, self._pg = db, db.pgconn
        self._prepared: dict[str, bytes] = {}
        self._serial = count()
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._pg.enter_pipeline_mode()
        # libpq closes its own at the first error, when the loop would still be watching it.
        self._socket = os.dup(self._pg.socket)
        self._loop.add_reader(self._socket, self._receive)

    def close(self, problem: str = "the store is closed") -> None:
        if self.problem is None:
            self.problem = problem
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self._pg.finish()
            resolve(self._waiter)
            self.notify(None)

    def _receive(self) -> None:
        try:
            self._pg.consume_input()
            while notice := self._pg.notifies():
                self.notify(notice.extra)
        except psycopg.Error as error:
            self.close(str(error))
        resolve(self._waiter)

    async def _wait(self) -> None:
        self._waiter = self._loop.create_future()
        await self._waiter
        if self.problem is not None:
            raise psycopg.OperationalError(self.problem)

    async def query(self, sql: str, *values: Any) -> list[Any]:
        rows: list[Any] = []
        await self.exchange([(sql, values, rows)])
        return rows

    async def exchange(self, statements: Sequence[Statement]) -> None:
        """After a `ServerError` it may still be open. Any other error closes it."""
        if self.problem is not None:
            raise psycopg.OperationalError(self.problem)
        try:
            expected = self._send(statements)
            while self._pg.flush():
                self._loop.add_writer(self._socket, lambda: resolve(self._waiter))
                await self._wait()
                self._loop.remove_writer(self._socket)
            error = await self._collect(expected)
        except BaseException as problem:
            self.close(str(problem) or "it did not answer in time")
            raise
        if error is not None:
            self._prepared.clear()  # Those after the error were not prepared after all.
            raise error

    def _send(self, statements: Sequence[Statement]) -> list[list[Any]]:
        pg, expected = self._pg, list[list[Any]]()
        for sql, values, rows in statements:
            data = [wire.dump(value) for value in values]
            binary = [int(isinstance(value, bytes)) for value in values]
            if not self.direct:
                pg.send_query_params(_numbered(sql), data, None, binary, 1)
            else:
                if (name := self._prepared.get(sql)) is None:
                    name = self._prepared[sql] = b"s%d" % next(self._serial)
                    pg.send_prepare(name, _numbered(sql))
                    expected.append([])
                pg.send_query_prepared(name, data, binary, 1)
            expected.append(rows)
        pg.pipeline_sync()
        return expected

    async def _collect(self, expected: list[list[Any]]) -> ServerError | None:
        pg, done, error = self._pg, 0, None
        while True:
            while pg.is_busy():
                await self._wait()
            if (result := pg.get_result()) is None:  # This follows each statement's result.
                done += 1
                if done > len(expected):
                    raise error or psycopg.OperationalError("the connection was lost")
            elif (status := result.status) == ExecStatus.TUPLES_OK:
                expected[done] += _rows(result)
            elif status == ExecStatus.PIPELINE_SYNC:
                return error
            elif status == ExecStatus.FATAL_ERROR:
                error = error or ServerError(result)
