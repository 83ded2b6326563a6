import pytest

from tests.faults.backends import Postgres, Redis, Sqlite
from tests.support.postgres_schemas import Schemas


@pytest.fixture(scope="session")
def on_sqlite():
    with Sqlite() as backend:
        yield backend


@pytest.fixture(scope="module")
def on_redis(_shared_redis_url):
    with Redis(_shared_redis_url) as backend:
        yield backend


@pytest.fixture(scope="module")
def on_postgres(postgres_server_url):
    with Schemas(postgres_server_url) as schemas, schemas.lend() as url, Postgres(url) as backend:
        yield backend
