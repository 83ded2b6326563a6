"""Runs operations on PostgreSQL, a batch to a transaction."""

import asyncio
from collections.abc import Callable, Sequence
from hashlib import blake2b
from time import monotonic
from typing import Any, get_args

import msgspec
import psycopg

from asyncreactor.basics.clock import Clock
from asyncreactor.stores.ops import Bind, Commit, Op, Renew
from asyncreactor.stores.postgres import health, schema
from asyncreactor.stores.postgres.address import Address
from asyncreactor.stores.postgres.hints import HintLine
from asyncreactor.stores.postgres.session import ServerError, Session
from asyncreactor.stores.postgres.transaction import NeedsLocks, PostgresTransaction, Row
from asyncreactor.stores.protocol import CredentialProvider, Damaged, Lane, TooLong, Unreachable

_PATIENCE = 10.0
#: A duplicate key, a serialization failure and a deadlock: another transaction was in the way.
_CONFLICTS, _CONFLICT_TRIES = ("23505", "40001", "40P01"), 3
#: Bad data, a value past a limit and a corrupt page: the fault lies with one operation.
_OWN_FAULTS, _PAST_A_LIMIT = ("22", "54", "XX001"), "54000"
_MOST_REMEMBERED = 20_000
#: How far, in seconds, the time that a batch was worked out for may lag. A lease is that much
#: shorter, so it is also kept to a small part of the time that the batch may take.
_MOST_SLACK, _SLACK_SHARE = 0.25, 1 / 8
_LONGEST_NAME = 400
_TROUBLE = (psycopg.Error, ServerError, Unreachable, TimeoutError, OSError)


def _fitted(op: Op[Any]) -> Op[Any]:
    """A correlation id may be longer than an index takes, and is never read back."""
    if type(op) is Bind and len(name := str(op.key)) >= _LONGEST_NAME:
        digest = blake2b(name.encode(), digest_size=16).hexdigest()
        return msgspec.structs.replace(op, key=name[:_LONGEST_NAME] + digest)
    return op


class PostgresStore:
    partitions = 1

    def __init__(self, url: str, namespace: str, provider: CredentialProvider | None) -> None:
        self.address = Address(url, provider)
        #: Whether it applies pending migrations, or refuses to open.
        self.migrates = True
        self._schema = self.address.quoted_schema
        self._namespace = namespace
        self._hints = HintLine(self._connect, self._schema, namespace)
        self._sessions: dict[Lane, Session] = {}
        #: The rows of the runs that this process holds, as it last wrote them.
        self._remembered: dict[str, Row] = {}
        self._clock = Clock()
        self._open = False

    async def open(self) -> int:
        # Every connection is made now, so that a server that fills up later stops no heartbeat.
        try:
            async with asyncio.timeout(_PATIENCE):
                for lane in get_args(Lane):
                    self._sessions[lane] = await self._connect()
                await self._hints.open()
                sent = monotonic()
                [(now,)] = await self._sessions["write"].query(f"SELECT {self._schema}.clock()")
        except BaseException as error:
            await self.close()
            if isinstance(error, _TROUBLE):
                raise self._unreachable(error) from None
            raise
        self._clock.observe(now, sent)
        self._open = True
        return int(now)

    async def close(self) -> None:
        self._open = False
        self._remembered.clear()
        while self._sessions:
            self._sessions.popitem()[1].close()
        await self._hints.close()

    async def _connect(self) -> Session:
        db = await self.address.connect()
        try:
            if self._open or not self._sessions:  # After a failover it may be another database.
                prepare = schema.migrate if self.migrates else schema.require_latest
                await prepare(db, self.address.schema)
            # A pooler makes up the number that it gives at login.
            [(pid,)] = await (await db.execute("SELECT pg_backend_pid()")).fetchall()
            return Session(db, direct=pid == db.info.backend_pid)
        except BaseException:
            await db.close()
            raise

    def _unreachable(self, error: BaseException) -> Unreachable:
        problem = " ".join(str(error).split()) or "it did not answer in time"
        return Unreachable(f"{self.address.shown}: {problem}")

    async def execute(
        self, ops: Sequence[Op[Any]], lane: Lane, timeout: float
    ) -> tuple[int | None, list[Any]]:
        now, replies = None, list[Any]()
        try:
            async with asyncio.timeout(timeout):
                if not self._open:
                    raise Unreachable("the store is closed")
                if (session := self._sessions[lane]).problem is not None:
                    session = self._sessions[lane] = await self._connect()
                batch = [*map(_fitted, ops)]
                now, replies = await self._apply(session, batch, timeout)
                if len(replies) < len(batch):  # One of them failed, and the others must not.
                    for op in batch:
                        time, [reply] = await self._apply(session, [op], timeout)
                        now = time or now
                        replies.append(reply)
        except BaseException as error:
            if lane in self._sessions:  # Its transaction is in no known state.
                self._sessions[lane].close()
            if not isinstance(error, _TROUBLE):
                raise
            replies += [self._unreachable(error)] * (len(ops) - len(replies))
        return now, replies

    async def _apply(
        self, session: Session, batch: Sequence[Op[Any]], timeout: float
    ) -> tuple[int | None, list[Any]]:
        """If an operation is at fault: its `Damaged`, or no replies at all for a longer batch."""
        from_memory, conflicts = all(map(self._can_remember, batch)), 0
        while True:
            tx = PostgresTransaction(session, self._schema, self._namespace, batch)
            sent = monotonic()
            try:
                if from_memory:
                    slack = int(min(timeout * _SLACK_SHARE, _MOST_SLACK) * 1000)
                    replies = await tx.apply_remembered(self._remembered, self._clock.now(), slack)
                else:
                    replies = await tx.apply_locked(timeout)
            except NeedsLocks:
                pass
            except Exception as error:
                code = error.code if isinstance(error, ServerError) else ""
                if code in _CONFLICTS and (conflicts := conflicts + 1) <= _CONFLICT_TRIES:
                    await session.query("ROLLBACK")
                elif isinstance(error, _TROUBLE) and not code.startswith(_OWN_FAULTS):
                    raise
                else:
                    await session.query("ROLLBACK")
                    return None, [_blame(error, code)] if len(batch) == 1 else []
            else:
                self._committed(tx, sent)
                return tx.now, replies
            from_memory = False

    def _can_remember(self, op: Op[Any]) -> bool:
        if type(op) is Commit and op.opening is not None:
            return op.opening.deadline is None and op.opening.replaces is None
        return type(op) in (Commit, Renew) and op.key in self._remembered

    def _committed(self, tx: PostgresTransaction, sent: float) -> None:
        self._clock.observe(tx.server_time, sent)
        remembered = self._remembered
        for op in tx.batch:
            if type(op) in (Commit, Renew):
                remembered.pop(str(op.key), None)
        remembered |= tx.leased
        if len(remembered) > _MOST_REMEMBERED:  # Leases that were lost leave their rows behind.
            remembered.clear()
        if tx.hints:
            self._hints.send(tx.hints)

    async def listen(self, channel: str, deliver: Callable[[str], None]) -> None:
        with self._hints.listeners.adding(channel, deliver):
            deliver("")
            await asyncio.Future()

    async def diagnose(self) -> dict[str, str]:
        try:
            async with asyncio.timeout(_PATIENCE), await self.address.connect() as db:
                pooled = not self._sessions["write"].direct
                return await health.settings(db, self.address.schema) | {"pooled": str(pooled)}
        except _TROUBLE as error:
            raise self._unreachable(error) from None


def _blame(error: Exception, code: str) -> Damaged:
    if code == _PAST_A_LIMIT:
        return TooLong(
            "its id, with its namespace and one label or name, takes more than the 2,700 bytes "
            f"that PostgreSQL can index ({error})"
        )
    return Damaged(f"{type(error).__name__}: {error}")
