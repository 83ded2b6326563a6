import pytest
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.pool import AsyncAdaptedQueuePool

import asyncreactor
from asyncreactor.database import schema
from tests.database.books import Books, create_entries, with_driver
from tests.support.postgres_server import new_database, query


@pytest.fixture(
    params=[
        "redis-asyncpg",
        pytest.param("postgres-psycopg", marks=pytest.mark.long),
        "sqlite-aiosqlite",
    ]
)
def pair(request):
    """A store and a driver. They never meet, so each of them once is enough."""
    return request.param


@pytest.fixture
def url(request, pair):
    return request.getfixturevalue(f"{pair.partition('-')[0]}_url")


@pytest.fixture(scope="session")
def application_url(postgres_server_url):
    url = new_database(postgres_server_url)
    yield url
    query(postgres_server_url, f"DROP DATABASE {url.split('/')[3].partition('?')[0]} WITH (FORCE)")


@pytest.fixture
def database_url(request, pair, tmp_path):
    if (driver := pair.partition("-")[2]) == "aiosqlite":
        return f"sqlite+aiosqlite:///{tmp_path / 'application.db'}"
    return with_driver(request.getfixturevalue("application_url"), driver)


@pytest.fixture
async def make_engine(database_url):
    made = []

    def make(url=database_url, **options):
        if url.endswith(".db"):  # Older releases of SQLAlchemy give such an engine no pool.
            options["poolclass"] = AsyncAdaptedQueuePool
        made.append(create_async_engine(url, **options))
        return made[-1]

    yield make
    for engine in made:
        await engine.dispose()


@pytest.fixture
async def books(make_engine):
    books = Books(engine := make_engine())
    for statement in (create_entries(engine.dialect.name), *schema.statements(engine.dialect.name)):
        await books.query(statement)
    await books.empty()
    yield books
    assert engine.pool.checkedout() == 0


@pytest.fixture
def open_runtime(url, namespace, books):
    return lambda **options: asyncreactor.Runtime(
        url, **{"namespace": namespace, "database": books.engine, **options}
    )
