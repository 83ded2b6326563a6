"""The transaction of a step or hook, and its row.

The starts of a step are numbered by how many before them were cut off. One below the row's `fence`
can never commit, and none can once the row has a result. A transaction locks its row first.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

from asyncreactor.database import schema, trouble
from asyncreactor.database.database import Database, as_trouble, give_back
from asyncreactor.database.guard import Guard
from asyncreactor.database.trouble import Contended, Disconnected, Held

_UPSERT = """INSERT INTO {steps} AS stored
SELECT :nonce, :path, :kind, :namespace, :run_id, :fence, %s, :due WHERE %s
ON CONFLICT (nonce, path, kind) DO UPDATE SET %s RETURNING fence, %s"""
_RAISE_FENCE = "fence = CASE WHEN stored.fence > :fence THEN stored.fence ELSE :fence END"
# A lock on a row that is not committed cannot be tried or traced, and this one can.
_LOCKED = "pg_try_advisory_xact_lock(:high, :low)"
_CLAIM = {
    True: _UPSERT % ("NULL", _LOCKED, _RAISE_FENCE, "result"),
    False: _UPSERT % ("NULL", "TRUE", _RAISE_FENCE, "result"),
}
# An UPDATE would read the table, which makes serializable transactions conflict with each other.
_STORE = _UPSERT % (":result", "TRUE", "result = excluded.result", "NULL")
_EVICT = """SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE locktype = 'advisory' AND granted AND objsubid = 2
AND CAST(classid AS BIGINT) = :high AND CAST(objid AS BIGINT) = :low
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_NO_CLAIM = -1


class Key(NamedTuple):
    """`kind` is "step" or that of a hook. At `due`, a sweep looks whether the run is gone."""

    run_id: str
    nonce: str
    path: str
    kind: str
    due: int


class Raised(NamedTuple):
    """An error of the step's own. One that came out of the commit may have come after it."""

    error: BaseException
    in_doubt: bool = False


class StepRow:
    """Each method raises `Trouble` for what is not the step's fault."""

    def __init__(self, database: Database, key: Key) -> None:
        self._database = database
        self._what = f"`{key.path}`" if key.kind == "step" else f"the {key.kind} of `{key.path}`"
        digest = blake2b(f"{key.nonce} {key.kind} {key.path}".encode(), digest_size=8).digest()
        self._values = key._asdict() | {
            "run_id": schema.as_column(key.run_id),
            "namespace": database.namespace,
            "high": int.from_bytes(digest[:4]) >> 1,
            "low": int.from_bytes(digest[4:]) >> 1,
        }
        self._claim = _CLAIM[database.is_postgres]

    async def fence(self, start: int) -> bytes | None:
        """Shut out the starts below this one, and give the result if one has committed."""
        rows = await self._database.execute(self._claim, self._values | {"fence": start})
        if not rows:
            raise Held(f"an earlier transaction of {self._what} is still open")
        result: bytes | None = rows[0][1]
        return result

    async def evict(self) -> None:
        """End the transaction that has the row, which rolls it back."""
        await self._database.execute(_EVICT, self._values)

    async def commit(
        self,
        start: int,
        work: Callable[[AsyncSession], Awaitable[bytes]],
        confirm: Callable[[], Awaitable[None]],
    ) -> bytes | Raised | None:
        """The result, of `work` or from before. `None` means that this start is shut out.

        `confirm` raises if the run is no longer this process's. It is asked with the row locked,
        so a process that slept until its run and its row were both gone still commits nothing.
        """
        database, connection = self._database, None
        async with database.turns:
            try:
                try:
                    connection = await database.engine.connect()
                    values = self._values | {"fence": start}
                    row = (await connection.execute(database.sql(self._claim), values)).first()
                except Exception as error:
                    if connection is not None:
                        await database.discard(connection)
                    raise as_trouble(error) from None
                if row is None:
                    raise Held(f"an earlier transaction of {self._what} is still open")
                found: bytes | None = row[1]
                if found is not None or row[0] > start:
                    return found
                await confirm()
                return await self._work(connection, work, confirm)
            finally:
                with suppress(Exception):
                    if connection is not None:
                        await give_back(connection)

    async def _work(
        self,
        connection: AsyncConnection,
        work: Callable[[AsyncSession], Awaitable[bytes]],
        confirm: Callable[[], Awaitable[None]],
    ) -> bytes | Raised:
        database, guard = self._database, Guard(connection, self._what)
        session = database.sessions(
            bind=connection, binds=None, join_transaction_mode="control_fully"
        )
        try:
            try:
                await session.connection()  # From here on, ending it ends the transaction.
                result = await work(session)
                guard.check()
                values = self._values | {"fence": _NO_CLAIM, "result": result}
                if await connection.scalar(database.sql(_STORE), values) == _NO_CLAIM:
                    raise guard.ended()
            except GeneratorExit:
                raise
            except BaseException as error:
                return await self._failed(connection, guard, error)
            await confirm()
            guard.lifted = True
            try:
                await session.commit()
            except Exception as error:
                lost = connection.invalidated or trouble.is_outage(error)
                await database.discard(connection)
                if isinstance(problem := as_trouble(error), Contended) or lost or _cut(error):
                    raise problem from None
                return Raised(error, in_doubt=True)
            return result
        finally:
            with suppress(Exception):
                await session.close()

    async def _failed(
        self, connection: AsyncConnection, guard: Guard, error: BaseException
    ) -> Raised:
        """Roll back after the body, or what follows it, has raised."""
        if guard.refused is not None:
            await self._database.discard(connection)
            return Raised(guard.refused if isinstance(error, Exception) else error)
        lost = any(getattr(each, "connection_invalidated", False) for each in trouble.causes(error))
        lost &= guard.invalidated
        try:
            await connection.rollback()
        except Exception:
            await self._database.discard(connection)
            lost = lost or _cut(error)
        if isinstance(error, Exception) and trouble.is_conflict(error):
            raise Contended(trouble.in_words(error))
        if isinstance(error, Exception) and lost:
            raise Disconnected(trouble.in_words(error)) from error
        return Raised(guard.explained(error))


def _cut(error: BaseException) -> bool:
    """asyncpg lets the socket's own errors through."""
    return trouble.is_outage(error) or any(
        isinstance(each, ConnectionError) for each in trouble.causes(error)
    )
