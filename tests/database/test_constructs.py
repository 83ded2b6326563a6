"""Each construct, with its process lost before each of its writes to the store in turn."""

import asyncio
import itertools
from collections import Counter

import pytest

from asyncreactor import (
    Fail,
    Lock,
    Worker,
    first,
    reactor,
    sleep,
    switch,
)
from asyncreactor.stores import ops
from tests.database.books import write
from tests.database.helpers import on_postgres
from tests.support.ledger import at
from tests.support.sagas import chain, launch
from tests.support.taps import Tap
from tests.support.waiting import eventually
from tests.workers.sharing import Meeting

NO = Fail("no")


def plain(books):
    return books.step("a", gates=[Lock("account")]), "+a"


def child(books):
    return chain(books.step("a"), books.step("b"), name="kid"), "+a +b"


def mapped(books):
    return lambda after: books.step("e").map([0, 1], concurrency=1), "+e[0] +e[1]"


def partial(books):
    @reactor
    def element(item):
        return books.step("f", run=at(0, NO))(books.step("e")(item))

    return lambda after: element.map([0, 1], atomic=False), "+e[0] -e[0] +e[1] +f[1]"


def distributed(books):
    options = {"distribute": True, "batch_size": 1, "concurrency": 1}
    return lambda after: books.step("e").map([0, 1], **options), "+e[0] +e[1]"


def in_bulk(books):
    async def undo_all(results):
        async for index in results:
            await write(f"-e[{index}]")

    element = books.step("e", undoes=False)
    return lambda after: element.map([0, 1], concurrency=1, undo_all=undo_all), "+e[0] +e[1]"


def looped(books):
    return lambda after: books.step("t").loop(0, max_turns=2), "+t[0] +t[1]"


def fallen_back(books):
    choice = chain(books.step("a"), books.step("b", run=NO), name="kid")
    return lambda after: choice.fallback(books.step("c"))(), "+a -a +c"


def caught(books):
    return lambda after: books.step("a").catch(), "+a"


def raced(books):
    def race(after):
        loser = chain(books.step("a"), lambda after: sleep(600, after=after), name="loser")
        return first(loser(), chain(books.step("b"), books.step("c"), name="winner")())

    return race, "+b +c"


def branched(books):
    return lambda after: switch(1, {1: books.step("a"), 2: books.step("b")}), "+a"


SHAPES = [plain, child, mapped, partial, distributed, in_bulk, looped, fallen_back, caught, raced]
SHAPES += [branched]


def in_place(entries):
    """Nothing may be written twice, or taken back before it was written."""
    assert max(Counter(entries).values(), default=1) == 1, entries
    left = []
    for entry in entries:
        if entry[0] == "+":
            left.append(entry)
        else:
            assert f"+{entry[1:]}" in left, entries
            left.remove(f"+{entry[1:]}")
    return sorted(left)


async def no_gate_is_held(runtime):
    return not any(gate.holders for gate in await runtime.gates())


async def crash_at(number, runtime, saga, run_id):
    """Whether the run got as far as that write."""
    tap, commits = Tap(runtime), itertools.count(1)

    async def die(op):
        if isinstance(op, ops.Commit) and next(commits) == number:
            tap.die()

    tap.before = die
    async with runtime:
        await asyncio.gather(launch(saga, id=run_id, runtime=runtime), return_exceptions=True)
        await tap.lapse(gates=True)
    return tap.dead


@pytest.mark.parametrize(
    "ending", [pytest.param("completes", marks=pytest.mark.long), "fails", "is undone"]
)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "pair",
    [
        "redis-asyncpg",
        pytest.param("postgres-psycopg", marks=pytest.mark.long),
        pytest.param("sqlite-aiosqlite", marks=pytest.mark.long),
    ],
)
async def test_each_entry_is_written_once_wherever_the_crash(open_runtime, books, shape, ending):
    node, effects = shape(books)
    saga = chain(node, books.step("z", run=NO if ending == "fails" else None))
    wanted = in_place([*effects.split(), "+z"]) if ending == "completes" else []
    async with open_runtime(reactors=[saga]) as heir:
        for number in itertools.count(2):
            await books.empty()
            run = heir.get(f"run-{number}")
            crashed = await crash_at(number, open_runtime(), saga, run.id)
            committed = await books.entries()
            books.calls.clear()
            if ending == "is undone":
                await run.undo()
            else:
                await launch(saga, id=run.id, runtime=heir)
            assert in_place(await books.entries()) == wanted, number
            assert not set(committed) & set(books.calls), "a body that had committed ran again"
            assert not (await run.inspect()).rollback_failures
            if not crashed:
                break
        assert number > 3
        await eventually(lambda: no_gate_is_held(heir), timeout=5)


@on_postgres
async def test_workers_share_a_map_and_its_rollback(open_runtime, books):
    element = books.step("e", run=Meeting("owner", "helper"), undo=Meeting("owner", "helper"))
    options = {"distribute": True, "batch_size": 2, "concurrency": 1}
    saga = chain(lambda after: element.map(list(range(8)), **options), books.step("z", run=NO))
    async with (
        open_runtime(reactors=[saga], state="helper") as helper,
        Worker(helper),
        open_runtime(state="owner") as owner,
    ):
        assert (await launch(saga, runtime=owner)).rollback_failures == ()
    assert sorted(await books.entries()) == sorted(f"{s}e[{n}]" for s in "+-" for n in range(8))
