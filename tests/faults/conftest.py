import pytest

from tests.faults.backends import Redis, Sqlite


@pytest.fixture(scope="module")
def on_sqlite():
    with Sqlite() as backend:
        yield backend


@pytest.fixture(scope="module")
def on_redis(_shared_redis_url):
    with Redis(_shared_redis_url) as backend:
        yield backend
