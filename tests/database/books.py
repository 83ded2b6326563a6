"""An application's table with no key and no constraint, and transactional steps that write to it.

    a, b = books.step("a"), books.step("b", run=ValueError("boom"))
    await chain(a, b).run()
    assert await books.entries() == ["+a", "-a"]

Actions are as in `tests.support.ledger`, and come after the write.
"""

from sqlalchemy import text

from asyncreactor import current_step, step
from tests.support.ledger import label_of, perform

DRIVERS = ("asyncpg", "psycopg", "aiosqlite")


def with_driver(url, driver):
    return url.replace(":", f"+{driver}:", 1)


def create_entries(dialect):
    number = "SERIAL" if dialect == "postgresql" else "INTEGER PRIMARY KEY"
    return f"CREATE TABLE IF NOT EXISTS entries (number {number}, entry TEXT)"


async def write(entry, session=None):
    session = session or current_step().session
    insert = text("INSERT INTO entries (entry) VALUES (:entry) RETURNING number")
    return await session.scalar(insert, {"entry": entry})


class Books:
    def __init__(self, engine):
        self.engine = engine
        #: Each body and hook that began, whether or not it committed.
        self.calls = []

    async def query(self, sql, **values):
        async with self.engine.begin() as connection:
            result = await connection.execute(text(sql), values)
            return [row[0] for row in result] if result.returns_rows else None

    async def entries(self):
        return await self.query("SELECT entry FROM entries ORDER BY number")

    async def step_rows(self):
        return sorted(await self.query("SELECT kind || ' ' || path FROM asyncreactor_steps"))

    async def outbox(self):
        return await self.query("SELECT run_id FROM asyncreactor_outbox ORDER BY position")

    async def empty(self):
        for table in ("entries", "asyncreactor_steps", "asyncreactor_outbox"):
            await self.query(f"DELETE FROM {table}")
        self.calls.clear()

    def step(self, name, *, run=None, undo=None, compensate=None, undoes=True, **options):
        """It returns its argument, or else its name. It has a compensate only if given one."""

        async def act(sign, action):
            self.calls.append(entry := sign + label_of(name, current_step().path))
            await write(entry)
            await perform(action)

        async def body(value=None):
            await act("+", run)
            return name if value is None else value

        async def undo_hook(result):
            await act("-", undo)

        async def compensate_hook(error):
            await act("!", compensate)

        built = step(name=name, transactional=True, **options)(body)
        if undoes:
            built.undo(undo_hook)
        if compensate is not None:
            built.compensate(compensate_hook)
        return built
