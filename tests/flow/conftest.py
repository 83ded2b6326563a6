import pytest

from tests.support.servers import Cluster
from tests.support.stores import stores


@pytest.fixture(scope="session")
def cluster_url(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("flow"), cluster_node_timeout=15_000) as formed:
        yield formed.url


@pytest.fixture(params=stores("sqlite", "redis", "cluster", sampled=("postgres", "pgbouncer")))
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def runtime(open_runtime, store_clock):
    """Its leases outlast whatever time a test skips."""
    async with open_runtime(lease_ttl=10**7) as opened:
        yield opened


@pytest.fixture
def skip(runtime, store_clock):
    return lambda seconds: store_clock.skip(seconds, runtime)
