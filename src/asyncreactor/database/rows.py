"""Finds and deletes the rows of runs. Each function raises `Trouble`."""

from collections.abc import Callable, Mapping, Sequence

from asyncreactor.database.database import Database
from asyncreactor.database.schema import as_column, from_column


async def due(database: Database, now: int, most: int) -> dict[str, str]:
    """By nonce, the ids of some runs that may be gone by now."""
    rows = await database.execute(
        "SELECT nonce, run_id FROM {steps} WHERE namespace = :namespace AND due <= :now "
        "ORDER BY due LIMIT :most",
        {"now": now, "most": most},
    )
    return {row[0]: from_column(row[1]) for row in rows}


async def put_off(database: Database, until: Mapping[str, int]) -> None:
    if values := [{"nonce": nonce, "due": at} for nonce, at in sorted(until.items())]:
        await database.execute("UPDATE {steps} SET due = :due WHERE nonce = :nonce", values)


async def delete(database: Database, nonces: Sequence[str]) -> None:
    if values := [{"nonce": nonce} for nonce in sorted(nonces)]:
        await database.execute("DELETE FROM {steps} WHERE nonce = :nonce", values)


async def delete_entry(database: Database, run_id: str, nonce: str) -> None:
    await database.execute(
        "DELETE FROM {outbox} WHERE namespace = :namespace AND run_id = :run_id AND nonce = :nonce",
        {"run_id": as_column(run_id), "nonce": nonce},
    )


async def delete_paths(database: Database, nonce: str, wanted: Callable[[str], bool]) -> None:
    rows = await database.execute("SELECT path FROM {steps} WHERE nonce = :nonce", {"nonce": nonce})
    if values := [{"nonce": nonce, "path": row[0]} for row in rows if wanted(row[0])]:
        await database.execute("DELETE FROM {steps} WHERE nonce = :nonce AND path = :path", values)


async def delete_namespace(database: Database) -> None:
    for table in ("{steps}", "{outbox}"):
        await database.execute(f"DELETE FROM {table} WHERE namespace = :namespace", {})
