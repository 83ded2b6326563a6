"""What happens to a test that needs a server or a browser on a machine without it."""

import os

import pytest

ADVICE = {
    "Redis": """\
To run them, do one of these:
  - install redis-server or valkey-server (apt install redis-server, brew install redis)
  - install micromamba or conda, and `nox -s tests` puts conda-forge's build under .nox/
  - set ASYNCREACTOR_TEST_REDIS_URL, or start Docker (both leave out the tests that
    restart a server, or need Sentinel or Cluster)""",
    "PostgreSQL": """\
To run them, do one of these:
  - install the server (apt install postgresql, brew install postgresql)
  - install micromamba or conda, and `nox -s tests` puts conda-forge's build under .nox/
  - set ASYNCREACTOR_TEST_POSTGRES_URL, or start Docker (both leave out the tests that
    restart a server)""",
    "PgBouncer": "To run them, install it (apt install pgbouncer, brew install pgbouncer).",
    "Chromium": "To run them, put it on PATH (apt install chromium).",
    "Firefox": "To run them, put it on PATH (apt install firefox-esr).",
}


def missing(server, detail):
    """Skip the test; in CI, where half a suite must not pass for a whole one, fail it."""
    if os.environ.get("CI"):
        problem = f"No {server}: {detail}. CI does not skip {server} tests.\n{ADVICE[server]}"
        pytest.fail(problem, pytrace=False)
    pytest.skip(f"No {server}: {detail}")


def report_skips(terminal):
    for server, advice in ADVICE.items():
        skipped = [
            r for r in terminal.stats.get("skipped", ()) if f"No {server}" in str(r.longrepr)
        ]
        if skipped:
            title = f"{len(skipped)} {server.upper()} TESTS DID NOT RUN"
            terminal.section(title, "!", red=True, bold=True)
            terminal.line(advice, red=True)
