"""Which stores a test runs on."""

import os
from zlib import crc32

import pytest

_ONE_IN = 16


def stores(*usual, sampled=()):
    """These, unless ASYNCREACTOR_TEST_STORES names others, as in `postgres,pgbouncer`.

    Only some tests run on the `sampled` stores, always the same ones.
    """
    if chosen := os.environ.get("ASYNCREACTOR_TEST_STORES"):
        return chosen.split(",")
    return [*usual, *(pytest.param(name, marks=pytest.mark.sampled) for name in sampled)]


def is_left_out(test):
    if chosen := os.environ.get("ASYNCREACTOR_TEST_STORES"):
        params = test.callspec.params if hasattr(test, "callspec") else {}
        return params.get("url") not in chosen.split(",")
    return test.get_closest_marker("sampled") and crc32(test.nodeid.encode()) % _ONE_IN
