"""The body of a transactional step, which is the same for every system."""

from sqlalchemy import text

from benchmarks.work import Result

#: Connections in each system's pool for the application's tables.
POOL = 20
TABLE = "CREATE TABLE entries (number BIGSERIAL PRIMARY KEY, saga INT, step INT)"
INSERT = text("INSERT INTO entries (saga, step) VALUES (:id, :steps + 1) RETURNING saga, step")


def result_of(row: tuple[int, int]) -> Result:
    return {"id": row[0], "steps": row[1]}
