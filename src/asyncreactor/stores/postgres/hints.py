"""Carries hints between processes, on a connection of its own.

NOTIFY takes a lock on the whole server until its transaction has committed. So hints go after the
writes that caused them, many at a time, in transactions that wait for no disk.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from hashlib import blake2b

import msgspec
import psycopg

from asyncreactor.basics.log import log
from asyncreactor.basics.tasks import background
from asyncreactor.stores.postgres.session import ServerError, Session, Statement
from asyncreactor.stores.protocol import Unreachable
from asyncreactor.stores.sql.hints import Hints, Listeners, for_others

#: NOTIFY takes fewer than 8,000 bytes.
_MOST_BYTES = 7900
_MOST_WAITING = 10_000
#: Seconds between sends, between reads of the table, and between checks that the server is there.
_SEND_EVERY, _POLL_EVERY, _CHECK_EVERY = 0.002, 0.025, 5.0
_RECONNECT_PAUSE, _PATIENCE, _LAST_CHANCE = 0.25, 5.0, 0.5

_decode = msgspec.json.Decoder(tuple[str, Hints]).decode


class HintLine:
    def __init__(
        self, connect: Callable[[], Awaitable[Session]], schema: str, namespace: str
    ) -> None:
        self.listeners = Listeners()
        self._connect = connect
        self._schema = schema
        digest = blake2b(f"{schema} {namespace}".encode(), digest_size=12).hexdigest()
        self._channel = f"asyncreactor_{digest}"
        self._session: Session | None = None
        self._task: asyncio.Task[None] | None = None
        self._waiting: dict[tuple[str, str], None] = {}
        self._last = 0

    async def open(self) -> None:
        self._name, self._closing, self._stirred = os.urandom(8).hex(), False, asyncio.Event()
        await self._subscribe()
        self._task = background(self._serve(), "hint line")

    async def close(self) -> None:
        """A script that starts a run and exits still gets to tell the workers."""
        task, self._task, self._closing = self._task, None, True
        try:
            if task is not None:
                self._stirred.set()
                await asyncio.wait([task], timeout=_LAST_CHANCE)
                task.cancel()
                await asyncio.wait([task])
        finally:
            if self._session is not None:
                self._session.close()

    def send(self, hints: Hints) -> None:
        hints = list(dict.fromkeys(hints))
        others = for_others(hints, self.listeners.channels)
        self.listeners.deliver(hints)
        if others and len(self._waiting) < _MOST_WAITING:
            self._waiting |= dict.fromkeys(others)
            self._stirred.set()

    async def _subscribe(self) -> Session:
        session = self._session = await self._connect()
        if session.direct:
            session.notify = self._receive
            await session.query(f"LISTEN {self._channel}")
        else:  # A pooler would give the listening connection to another client.
            sql = f"SELECT coalesce(max(number), 0) FROM {self._schema}.hints"
            [(self._last,)] = await session.query(sql)
        return session

    async def _serve(self) -> None:
        session = self._session
        while True:
            try:
                async with asyncio.timeout(_PATIENCE):
                    if session is None:
                        session = await self._subscribe()
                        self._report_loss()
                    self._stirred.clear()
                    sent = await self._exchange(session)
            except (psycopg.Error, ServerError, Unreachable, TimeoutError) as error:
                log(logging.INFO, "hints_interrupted", problem=str(error))
                if self._session is not None:
                    self._session.close()
                if self._closing:
                    return
                session = None
                await asyncio.sleep(_RECONNECT_PAUSE)
                continue
            if self._closing and not self._waiting:
                return
            if sent:
                await asyncio.sleep(_SEND_EVERY)
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_EVERY if session.direct else _POLL_EVERY):
                    await self._stirred.wait()

    async def _exchange(self, session: Session) -> bool:
        """Send what is waiting, and read the table if need be. Gives whether it sent anything."""
        sql = f"SELECT {self._schema}.hint(?, ?)"
        sends: list[Statement] = [(sql, (self._channel, text), []) for text in self._payloads()]
        if sends:
            begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
            await session.exchange([(begin, (), []), *sends, ("COMMIT", (), [])])
        if not session.direct:
            await self._poll(session)
        elif not (sends or self._closing):
            await session.query("SELECT 1")
        return bool(sends)

    def _payloads(self) -> Iterator[str]:
        waiting, self._waiting = self._waiting, {}
        parts: list[list[msgspec.Raw]] = []
        room = 0
        for hint in map(msgspec.json.encode, waiting):
            if len(hint) >= _MOST_BYTES:
                continue
            if len(hint) >= room:
                parts.append([])
                room = _MOST_BYTES
            parts[-1].append(msgspec.Raw(hint))
            room -= len(hint) + 1
        return (msgspec.json.encode((self._name, part)).decode() for part in parts)

    async def _poll(self, session: Session) -> None:
        sql = f"SELECT number, CASE WHEN channel = ? THEN payload END FROM {self._schema}.hints"
        rows = await session.query(f"{sql} WHERE number >= ? ORDER BY 1", self._channel, self._last)
        # If the last one that was read is gone, the table has gone round or a crash has emptied it.
        if self._last and (not rows or rows[0][0] != self._last):
            self._last = 0
            self._report_loss()
        for number, payload in rows:
            if number > self._last and payload is not None:
                self._receive(payload)
            self._last = number

    def _receive(self, payload: bytes | str | None) -> None:
        if payload is None:
            self._stirred.set()
            return
        with suppress(msgspec.MsgspecError):  # Any role may NOTIFY on any channel.
            sender, hints = _decode(payload)
            if sender != self._name:
                self.listeners.deliver(hints)

    def _report_loss(self) -> None:
        self.listeners.deliver([(channel, "") for channel in self.listeners.channels])
