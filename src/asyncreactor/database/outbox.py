"""The runs that were started in the application's transactions, on their way to the store.

A worker holds a row until its `due`. Once the store has the run, the row's `request` is cleared.
`locks` has the ids of a run's ordered locks, at which it must keep its turn. Only a worker with its
code can give it a place there, so `line` is then its queue.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.pool import PoolProxiedConnection

from asyncreactor.database.database import Database
from asyncreactor.database.schema import as_column, from_column
from asyncreactor.errors import DefinitionError

_ADD = """INSERT INTO {outbox} (namespace, run_id, nonce, line, locks, request, written, due)
VALUES (:namespace, :run_id, :nonce, :line, :locks, :request, :now, 0)
ON CONFLICT (namespace, run_id) DO NOTHING RETURNING position"""
_COLUMNS = "position, run_id, nonce, line, locks, request"
_OF_RUN = f"SELECT {_COLUMNS} FROM {{outbox}} WHERE namespace = :namespace AND run_id = :run_id"
_WAITING = "FROM {outbox} WHERE namespace = :namespace AND request IS NOT NULL"
_TAKE = (
    "UPDATE {outbox} SET due = :until WHERE due <= :now AND position IN (%s) RETURNING " + _COLUMNS
)


class Entry(NamedTuple):
    position: int
    run_id: str
    nonce: str
    line: str | None
    locks: str
    request: bytes | None


class Backlog(NamedTuple):
    """How many starts wait, and the run id and the time of the oldest."""

    starts: int
    oldest: str
    written: int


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

    async def add(self, entry: Entry, now: int) -> Entry | None:
        """Gives the entry that has this run id already, if there is one."""
        database, connection = self._database, await self._connection()
        if _autocommits(await connection.get_raw_connection()):
            raise DefinitionError(
                "session= is in autocommit mode, so the run would exist whatever became of the "
                "application's writes. Use a session without isolation_level='AUTOCOMMIT'."
            )
        if not await database.is_reached_by(connection):
            raise DefinitionError(
                "session= is on another database than Runtime(database=), where no worker would "
                "find the run. Use a session on the runtime's database."
            )
        values = entry._asdict() | {"run_id": as_column(entry.run_id), "now": now}
        values["namespace"] = database.namespace
        while await connection.scalar(database.sql(_ADD), values) is None:
            if (
                row := (await connection.execute(database.sql(_OF_RUN), values)).first()
            ) is not None:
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
        """Hold the oldest entries that nobody holds.

        It passes over those whose locks a held entry has, or they could fill every batch.
        """
        values: dict[str, object] = {f"line{n}": line for n, line in enumerate(lines)}
        due = (
            "SELECT position FROM {outbox} WHERE namespace = :namespace AND due <= :now AND "
            f"(line IS NULL OR line IN ({_marks(values)}) AND locks NOT IN "
            f"(SELECT locks {_WAITING} AND due > :now)) ORDER BY position LIMIT {most}"
        )
        values |= {"now": now, "until": until}
        if not await self._execute(due, values):  # An idle worker then only reads.
            return []
        return await self._entries(_TAKE % due, values)

    async def take_these(self, now: int, until: int, entries: Sequence[Entry]) -> list[Entry]:
        """Hold those of them that nobody holds."""
        if not (positions := _positions(entries)):
            return []
        return await self._entries(
            _TAKE % _marks(positions), positions | {"now": now, "until": until}
        )

    async def find(self, run_id: str) -> Entry | None:
        """The entry of a run that the store has yet to get."""
        sql = f"{_OF_RUN} AND request IS NOT NULL"
        return next(iter(await self._entries(sql, {"run_id": as_column(run_id)})), None)

    async def leading_to(self, entry: Entry, most: int) -> list[Entry]:
        """The oldest entries with the same locks, as far as this one."""
        if not entry.locks:
            return [entry]
        return await self._entries(
            f"SELECT {_COLUMNS} {_WAITING} AND locks = :locks AND position <= :position "
            f"ORDER BY position LIMIT {most}",
            {"locks": entry.locks, "position": entry.position},
        )

    async def others_before(self, entries: Sequence[Entry]) -> list[tuple[str, int]]:
        """Of the other entries that have locks and may be in the way: the locks, and the oldest."""
        if not (positions := _positions([entry for entry in entries if entry.locks])):
            return []
        rows = await self._execute(
            f"SELECT locks, min(position) {_WAITING} AND locks != '' AND position < :last "
            f"AND position NOT IN ({_marks(positions)}) GROUP BY locks",
            positions | {"last": max(positions.values())},
        )
        return [(row[0], row[1]) for row in rows]

    async def backlog(self) -> Backlog | None:
        rows = await self._execute(
            f"SELECT (SELECT count(*) {_WAITING}), run_id, written {_WAITING} "
            "ORDER BY position LIMIT 1",
            {},
        )
        return Backlog(rows[0][0], from_column(rows[0][1]), rows[0][2]) if rows else None

    async def _entries(self, statement: str, values: Mapping[str, object]) -> list[Entry]:
        return sorted(map(_entry, await self._execute(statement, values)))

    async def put_off(self, entries: Sequence[Entry], held: int, until: int) -> None:
        """Change a hold that was to last until `held`, unless another has the entries by now."""
        change = "UPDATE {outbox} SET due = :until WHERE due = :held AND"
        await self._change(change, entries, held=held, until=until)

    async def clear(self, entries: Sequence[Entry]) -> None:
        await self._change("UPDATE {outbox} SET request = NULL WHERE", entries)

    async def remove(self, entries: Sequence[Entry]) -> None:
        await self._change("DELETE FROM {outbox} WHERE", entries)

    async def _change(self, start: str, entries: Sequence[Entry], **values: int) -> None:
        if positions := _positions(entries):
            await self._execute(f"{start} position IN ({_marks(positions)})", positions | values)


def _positions(entries: Sequence[Entry]) -> dict[str, int]:
    return {f"at{n}": entry.position for n, entry in enumerate(entries)}


def _marks(names: Collection[str]) -> str:
    return ", ".join(f":{name}" for name in names)
