"""The runs that were started in the application's transactions, on their way to the store.

A worker holds a row until its `due`. Once the store has the run, the row's `request` is cleared.
`line` is the queue of a run that takes a place at an ordered lock, and so must keep its turn.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.pool import PoolProxiedConnection

from asyncreactor.database.database import Database
from asyncreactor.database.schema import as_column, from_column
from asyncreactor.errors import DefinitionError

_ADD = """INSERT INTO {outbox} (namespace, run_id, nonce, line, request, due)
VALUES (:namespace, :run_id, :nonce, :line, :request, 0)
ON CONFLICT (namespace, run_id) DO NOTHING RETURNING position"""
_OF_RUN = "FROM {outbox} WHERE namespace = :namespace AND run_id = :run_id"
_TAKE = """UPDATE {outbox} SET due = :until WHERE due <= :now AND position IN (%s)
RETURNING position, run_id, nonce, line, request"""


class Entry(NamedTuple):
    position: int
    run_id: str
    nonce: str
    line: str | None
    request: bytes | None


class Writer:
    """Adds to the outbox in the application's transaction, whose errors are the application's."""

    def __init__(self, database: Database, session: object) -> None:
        session = session() if isinstance(session, async_scoped_session) else session
        if not isinstance(session, AsyncSession | AsyncConnection):
            raise DefinitionError(
                "session= takes a SQLAlchemy AsyncSession or AsyncConnection, not a "
                f"{type(session).__name__}"
            )
        self._database, self._session = database, session

    async def _connection(self) -> AsyncConnection:
        session, engine = self._session, self._database.engine
        if isinstance(session, AsyncConnection):
            return session
        routed = session.sync_session.bind is None  # Each of its models has an engine.
        return await session.connection({"bind": engine.sync_engine} if routed else None)

    async def add(self, entry: Entry) -> Entry | None:
        """Gives the entry that has this run id already, if there is one."""
        database, connection = self._database, await self._connection()
        if _autocommits(await connection.get_raw_connection()):
            raise DefinitionError(
                "session= is in autocommit mode, so the run would exist whatever became of the "
                "application's writes. Use a session without isolation_level='AUTOCOMMIT'."
            )
        values = entry._asdict() | {"run_id": as_column(entry.run_id)}
        values["namespace"] = database.namespace
        while await connection.scalar(database.sql(_ADD), values) is None:
            found = database.sql(f"SELECT position, run_id, nonce, line, request {_OF_RUN}")
            if (row := (await connection.execute(found, values)).first()) is not None:
                return _entry(row)
        return None

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Only a session tells. It may also call for a later transaction, or not at all."""
        if isinstance(session := self._session, AsyncSession) and callback not in session.info:
            session.info[callback] = True
            event.listen(session.sync_session, "after_commit", lambda _: callback())


def _autocommits(pooled: PoolProxiedConnection) -> bool:
    """Both drivers for PostgreSQL say so. With SQLite, an application may send BEGIN itself."""
    return getattr(pooled.dbapi_connection, "autocommit", None) is True


def _entry(row: Sequence[object]) -> Entry:
    entry = Entry._make(row)
    return entry._replace(run_id=from_column(entry.run_id))


class Outbox:
    """Each method raises `Trouble`."""

    def __init__(self, database: Database) -> None:
        self._execute = database.execute

    async def take(self, now: int, until: int, lines: Collection[str], most: int) -> list[Entry]:
        """Hold the oldest entries that nobody holds."""
        values: dict[str, object] = {f"line{n}": line for n, line in enumerate(lines)}
        due = (
            "SELECT position FROM {outbox} WHERE namespace = :namespace AND due <= :now AND "
            f"(line IS NULL OR line IN ({_marks(values)})) "
            f"ORDER BY position LIMIT {most}"
        )
        return await self._take(due, values | {"now": now, "until": until}) or []

    async def take_run(self, now: int, until: int, run_id: str) -> list[Entry] | None:
        """`None` if the outbox lacks it, and nothing if somebody holds it."""
        values = {"now": now, "until": until, "run_id": as_column(run_id)}
        return await self._take(f"SELECT position {_OF_RUN} AND request IS NOT NULL", values)

    async def _take(self, which: str, values: dict[str, object]) -> list[Entry] | None:
        if not await self._execute(which, values):  # An idle worker then only reads.
            return None
        return sorted(map(_entry, await self._execute(_TAKE % which, values)))

    async def waiting_in(self, line: str, most: int) -> list[int]:
        """The positions of the oldest entries of a line that the store has yet to get."""
        rows = await self._execute(
            "SELECT position FROM {outbox} WHERE namespace = :namespace AND line = :line "
            "AND request IS NOT NULL ORDER BY position LIMIT :most",
            {"line": line, "most": most},
        )
        return [row[0] for row in rows]

    async def put_off(self, entries: Sequence[Entry], until: int) -> None:
        await self._change("UPDATE {outbox} SET due = :until", entries, until=until)

    async def clear(self, entries: Sequence[Entry]) -> None:
        await self._change("UPDATE {outbox} SET request = NULL", entries)

    async def remove(self, entries: Sequence[Entry]) -> None:
        await self._change("DELETE FROM {outbox}", entries)

    async def _change(self, statement: str, entries: Sequence[Entry], **values: int) -> None:
        if positions := {f"at{n}": entry.position for n, entry in enumerate(entries)}:
            where = f"WHERE position IN ({_marks(positions)})"
            await self._execute(f"{statement} {where}", positions | values)


def _marks(names: Collection[str]) -> str:
    return ", ".join(f":{name}" for name in names)
