"""What happens to a test that needs Redis on a machine without it."""

import os

import pytest

MARK = "No Redis"
ADVICE = """\
To run them, do one of these:
  - install redis-server or valkey-server (apt install redis-server, brew install redis)
  - install micromamba or conda, and `nox -s tests` puts conda-forge's build under .nox/
  - set ASYNCREACTOR_TEST_REDIS_URL, or start Docker (both leave out the tests that
    restart a server, or need Sentinel or Cluster)"""


def redis_missing(detail):
    """Skip the test; in CI, where half a suite must not pass for a whole one, fail it."""
    if os.environ.get("CI"):
        pytest.fail(f"{MARK}: {detail}. CI does not skip Redis tests.\n{ADVICE}", pytrace=False)
    pytest.skip(f"{MARK}: {detail}")


def report_skips(terminal):
    skipped = [r for r in terminal.stats.get("skipped", ()) if MARK in str(r.longrepr)]
    if skipped:
        terminal.section(f"{len(skipped)} REDIS TESTS DID NOT RUN", "!", red=True, bold=True)
        terminal.line(ADVICE, red=True)
