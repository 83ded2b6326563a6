"""What only PostgreSQL has: its URLs and schemas, its limits, and writers side by side."""

import asyncio
import uuid
from contextlib import AsyncExitStack

import pytest
from psycopg.conninfo import conninfo_to_dict

from asyncreactor import InvalidInput, Runtime, StoreUnavailable, reactor, step
from asyncreactor.stores.ops import OK, Bind, Claim, Commit, Take
from asyncreactor.stores.postgres import schema
from tests.stores.driver import LONG, acquire, driving, release
from tests.support.postgres_schemas import connect, schema_of
from tests.support.postgres_server import new_database, query


@step
async def echo(text: str) -> str:
    return text


@reactor
def greet(text: str):
    return echo(text)


@pytest.fixture
def unmade(postgres_server_url):
    """The URL of a schema that does not exist yet."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    yield f"{postgres_server_url}?schema={name}"
    query(postgres_server_url, f"DROP SCHEMA IF EXISTS {name} CASCADE")


@pytest.fixture(params=["postgres", "pgbouncer"])
async def processes(request):
    url = request.getfixturevalue(f"{request.param}_url")
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(driving(url)) for _ in range(4)]


async def refusal(url):
    with pytest.raises(StoreUnavailable) as raised:
        await Runtime(url).__aenter__()
    return str(raised.value)


async def test_the_variables_of_psql_fill_in_what_a_url_leaves_out(postgres_url, monkeypatch):
    parts = conninfo_to_dict(postgres_url.partition("?")[0])
    for name, value in parts.items():
        monkeypatch.setenv("PGDATABASE" if name == "dbname" else f"PG{name.upper()}", value)
    async with Runtime(f"postgres://?schema={schema_of(postgres_url)}", reactors=[greet]):
        await greet.using(id="r").run("hello")
    async with Runtime(postgres_url.replace("://", "+asyncpg://"), reactors=[greet]) as runtime:
        assert (await runtime.get("r").result()).value == "hello"


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ("/db?schema=Bad-Name", "schema= takes"),
        ("/db?schema=pg_own", "schema= takes"),
        ("/db?pool_size=5", 'invalid URI query parameter: "pool_size"'),
        ("/d%zzb", "percent-encode"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(rest, complaint):
    with pytest.raises(ValueError, match=complaint) as raised:
        Runtime(f"postgresql://shop:hunter2@127.0.0.1{rest}")
    assert "hunter2" not in str(raised.value)


async def test_processes_that_start_together_make_the_schema_once(unmade):
    async def start(run):
        async with driving(unmade) as store:
            await store.begin(run)

    await asyncio.gather(*map(start, "abcde"))
    async with driving(unmade) as store:
        assert await store.listed() == list("abcde")


async def test_a_migration_that_fails_leaves_the_schema_as_it_was(unmade, monkeypatch):
    async with driving(unmade) as store:
        await store.begin()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "DELETE FROM runs; SELECT 1 / 0;"))
        assert "division by zero" in await refusal(unmade)
    async with driving(unmade) as store:
        assert await store.log() == ["first"]


async def test_a_newer_schema_is_refused(unmade, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "CREATE TABLE later ();"))
        async with driving(unmade):
            pass
    assert "from a newer release" in await refusal(unmade)


async def test_another_programs_schema_is_left_alone(unmade):
    with connect(unmade) as db:
        db.execute(f"CREATE SCHEMA {schema_of(unmade)}; CREATE TABLE runs (miles integer)")
    assert "has another program's tables" in await refusal(unmade)


async def test_a_database_that_is_not_utf8_is_refused(postgres_server_url):
    url = new_database(postgres_server_url, "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    assert "encoding is LATIN1, and the store needs UTF8" in await refusal(url)


async def test_a_name_too_long_for_an_index_is_refused_alone(postgres_url):
    noise = "".join(uuid.uuid4().hex for _ in range(100))
    async with Runtime(postgres_url, reactors=[greet], max_id_length=10_000):
        runs = [greet.using(id=id).run("hello") for id in ("before", noise, "after")]
        before, refused, after = await asyncio.gather(*runs, return_exceptions=True)
    assert (before.value, type(refused), after.value) == ("hello", InvalidInput, "hello")
    assert "2,700 bytes" in str(refused)


async def test_each_due_run_is_claimed_by_one_process(processes):
    lanes = ["default", "default\x1f0\x1fa", "default\x1f5\x1fb"]
    for n in range(90):
        await processes[n % 4].begin(f"r{n}", queue=lanes[n % 3], release=release(due=0))

    async def claim_all(store):
        claimed = []
        while runs := (await store.once(Claim(0, "default", 4, LONG))).runs:
            claimed += runs
        return claimed

    shares = await asyncio.gather(*map(claim_all, processes))
    assert sorted(run for share in shares for run in share) == sorted(f"r{n}" for n in range(90))


async def test_batches_in_opposite_orders_give_each_thing_to_one_process(processes):
    names = [f"n{n}" for n in range(20)]
    for name in names:
        await processes[0].begin(name, release=release())

    async def want_all(number, store):
        me, order = f"p{number}.1", names[:: 1 if number % 2 else -1]
        batch = [
            op
            for name in order
            for op in (Take(name, me, LONG, []), acquire(me, name), Bind(name, me, LONG))
        ]
        replies = await store.batch(*batch)
        assert not [reply for reply in replies if isinstance(reply, Exception)]
        return [reply.info.id for reply in replies[::3] if reply.info.owner == me]

    taken = await asyncio.gather(*(want_all(*pair) for pair in enumerate(processes)))
    assert sorted(name for share in taken for name in share) == sorted(names)
    for name in names:
        assert [len(line) for line in await processes[0].line(name)] == [1, 3]


async def test_counts_add_up_whichever_process_wrote_them(processes):
    async def complete(number, store):
        for n in range(10):
            await store.begin(run := f"r{number}-{n}")
            assert await store.once(Commit(run, "a.1", 2, [], "completed", release=release())) == OK
            await store.tidy()

    await asyncio.gather(*(complete(*pair) for pair in enumerate(processes)))
    assert await processes[0].census() == {("saga", "completed"): 40}
