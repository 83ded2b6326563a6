"""Which stores a test runs on."""

import os


def stores(*usual):
    """These, unless ASYNCREACTOR_TEST_STORES names others, as in `postgres,pgbouncer`."""
    chosen = os.environ.get("ASYNCREACTOR_TEST_STORES")
    return chosen.split(",") if chosen else list(usual)
