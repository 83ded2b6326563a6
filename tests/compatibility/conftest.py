import pytest

from tests.support.stores import stores


@pytest.fixture(params=stores("sqlite", "redis", "postgres"))
def url(request):
    return request.getfixturevalue(f"{request.param}_url")
