import contextlib

import pytest

from asyncreactor import LeaseLost, RunNotFound
from asyncreactor.stores import ops
from tests.managing.helpers import work_off
from tests.support.sagas import launch
from tests.support.taps import Tap
from tests.support.waiting import eventually


def only(*pairs):
    return pytest.mark.parametrize("pair", pairs)


once = only("redis-asyncpg")
on_postgres = only("redis-asyncpg", "postgres-psycopg")


async def crash_after(entry, books, open_runtime, saga, *arguments):
    """Lose a process once this entry is committed, before the store hears of it."""
    async with open_runtime() as doomed:
        tap = Tap(doomed)

        async def die(op):
            if isinstance(op, ops.Commit) and entry in books.calls:
                tap.die()

        tap.before = die
        with pytest.raises(LeaseLost):
            await launch(saga, *arguments, runtime=doomed)
        assert entry in await books.entries()
        await tap.lapse(gates=True)


@contextlib.asynccontextmanager
async def frozen_at(hold, open_runtime, saga, **options):
    """A process that is inside `hold` and has not noticed that its lease is gone."""
    async with open_runtime(lease_ttl=600, **options) as frozen:
        tap = Tap(frozen)
        task = launch(saga, runtime=frozen)
        await hold.reached()
        await tap.lapse()
        try:
            yield task
        finally:
            hold.release()
            await eventually(task.done)


async def drain(runtime):
    """Carry the outbox, serve what is due, and stop."""
    await runtime._application.carry_all()
    await work_off(runtime)


async def is_gone(run):
    try:
        await run.status()
    except RunNotFound:
        return True
    return False
