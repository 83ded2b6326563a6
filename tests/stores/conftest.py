import pytest

from tests.stores.certificate import Certificate
from tests.support.footprint import footprint
from tests.support.stores import stores


@pytest.fixture(params=stores("sqlite", "redis", "cluster", "postgres"))
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def leftovers(request, url, namespace):
    """What the store still holds, apart from its own bookkeeping."""
    sharded = "+cluster" in url
    urls = [node.url for node in request.getfixturevalue("cluster").nodes] if sharded else [url]

    def find():
        names = [name for url in urls for name in footprint(url, namespace)]
        return [name for name in names if not name.endswith(("partitions", "hints", "sequence"))]

    return find


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("tls"))
