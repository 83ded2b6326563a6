import logging
import os
import signal
import uuid

import pytest

import asyncreactor
from tests.stores.driver import driving
from tests.support.ledger import Ledger
from tests.support.missing import report_skips
from tests.support.postgres_schemas import Schemas, schema_of
from tests.support.postgres_server import PgBouncer, shared_postgres
from tests.support.processes import EffectLog, Processes
from tests.support.servers import Cluster
from tests.support.shared_redis import delete_namespace, shared_redis
from tests.support.store_clock import StoreClock
from tests.support.stores import is_left_out, stores
from tests.support.waiting import library_tasks


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, and child processes would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    items[:] = [test for test in items if not is_left_out(test)]


def pytest_terminal_summary(terminalreporter):
    report_skips(terminalreporter)


@pytest.fixture(autouse=True)
def _no_ambient_store(monkeypatch):
    """A developer's own ASYNCREACTOR_URL must never receive a test's runs."""
    monkeypatch.delenv("ASYNCREACTOR_URL", raising=False)
    monkeypatch.delenv("ASYNCREACTOR_KEYS", raising=False)
    if keys := os.environ.get("ASYNCREACTOR_TEST_KEYS"):
        monkeypatch.setenv("ASYNCREACTOR_KEYS", keys)


@pytest.fixture(autouse=True)
async def _no_leaked_tasks():
    yield
    leaked = library_tasks()
    assert not leaked, f"tasks outlived their runtime: {leaked}"


@pytest.fixture(scope="session")
def _shared_redis_url(tmp_path_factory):
    with shared_redis(tmp_path_factory.mktemp("shared")) as url:
        yield url


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def redis_url(_shared_redis_url, namespace):
    """The shared Redis. Every key with `namespace` in its name is deleted afterwards."""
    yield _shared_redis_url
    delete_namespace(_shared_redis_url, namespace)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Three primaries, for tests that leave them as they are."""
    with Cluster(tmp_path_factory.mktemp("cluster"), cluster_node_timeout=15_000) as formed:
        yield formed


@pytest.fixture
def cluster_url(cluster):
    return cluster.url


@pytest.fixture(scope="session")
def postgres_server_url():
    """The shared PostgreSQL. `new_database()` makes a database of a test's own there."""
    with shared_postgres() as url:
        yield url


@pytest.fixture(scope="session")
def pgbouncer_server_url(postgres_server_url):
    with PgBouncer(postgres_server_url) as bouncer:
        yield bouncer.url


@pytest.fixture(scope="session")
def _schemas(postgres_server_url):
    with Schemas(postgres_server_url) as schemas:
        yield schemas


@pytest.fixture
def postgres_url(_schemas):
    """A schema on the shared PostgreSQL that is empty, and is this test's alone."""
    with _schemas.lend() as url:
        yield url


@pytest.fixture
def pgbouncer_url(postgres_url, pgbouncer_server_url):
    return f"{pgbouncer_server_url}?schema={schema_of(postgres_url)}"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'runs.db'}"


@pytest.fixture(params=stores("sqlite", "redis", sampled=("postgres", "pgbouncer")))
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def open_runtime(url, namespace):
    """Makes unopened runtimes that share this test's store."""
    return lambda **options: asyncreactor.Runtime(url, namespace=namespace, **options)


@pytest.fixture
async def runtime(open_runtime):
    async with open_runtime() as opened:
        yield opened


@pytest.fixture
async def store(url, namespace):
    """A plain connection to this test's store, for operations that no runtime sends."""
    async with driving(url, namespace) as driver:
        yield driver


@pytest.fixture
def store_clock(url, monkeypatch):
    return StoreClock(url, monkeypatch)


@pytest.fixture
def ledger():
    ledger = Ledger()
    yield ledger
    assert not ledger.violations


@pytest.fixture
def logs():
    """The library's log events, each as a dict of its fields."""
    captured = []

    class Capture(logging.Handler):
        def emit(self, record):
            captured.append(
                vars(record) | {"event": record.args[0], "log_level": record.levelname.lower()}
            )

    logger, handler = logging.getLogger("asyncreactor"), Capture()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    yield captured
    logger.removeHandler(handler)
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def effects(tmp_path):
    return EffectLog(tmp_path / "effects.log")
