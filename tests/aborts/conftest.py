import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.proxy import Proxy


@pytest.fixture
async def outage(url):
    """`outage.url` is the test's store, which takes no writes from `begin()` until `end()`."""
    if url.startswith("sqlite"):
        path = url.removeprefix("sqlite:///")
        with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as other:
            yield SimpleNamespace(
                url=url, begin=lambda: other.execute("BEGIN IMMEDIATE"), end=other.rollback
            )
    else:
        async with Proxy(url) as proxy:
            yield SimpleNamespace(url=proxy.url, begin=proxy.cut, end=proxy.restore)


@pytest.fixture
def start_caller(processes, url, namespace, effects):
    """Starts `caller.py` on this test's store, with these command-line options."""
    program = "-m", "tests.aborts.caller", url, namespace, effects.path
    return lambda *options: processes.python(*program, *options)
