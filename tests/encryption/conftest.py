import pytest

from tests.support.stores import stores


@pytest.fixture(params=stores("sqlite", "redis", "postgres"))
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(autouse=True)
def _no_ambient_keys(_no_ambient_store, monkeypatch):
    """These tests choose their keys, also when the suite is run with ASYNCREACTOR_TEST_KEYS."""
    monkeypatch.delenv("ASYNCREACTOR_KEYS", raising=False)
