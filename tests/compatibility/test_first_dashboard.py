"""The routes of release 0.1.0 answer as that release does, though JSON may have more."""

import asyncio
import inspect
import json
import re

import pytest
from starlette.applications import Starlette

from tests.compatibility.releases import FIRST, source_of

_VARYING = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+]+|\b[0-9a-f]{32}\b|\b\d{13}")


def differences(old, new, place=""):
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - {"traceback"}:
            yield from differences(old[key], new.get(key, "(missing)"), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        if place.endswith("timeline"):  # It may have more, and entries of one instant may swap.
            yield from ((place, a, new) for a in old if all(any(differences(a, b)) for b in new))
        else:
            for pair in zip(old, new, strict=True):
                yield from differences(*pair, place)
    elif old != (
        new[: len(old)] if place.endswith("explode.body.message") else new
    ):  # It lists more actions.
        yield place, old, new


@pytest.mark.skipif(
    "max_body_size" not in inspect.signature(Starlette).parameters,
    reason="the dashboard of release 0.1.0 does not start on this Starlette",
)
async def test_the_same_requests_get_the_same_replies(processes, tmp_path):
    async def replies(env):
        child = await processes.python("-m", "tests.compatibility.dashboard_replies", env=env)
        assert await child.wait(timeout=60) == 0, child.output
        source, *lines = child.output.splitlines()
        assert (str(tmp_path) in source) == bool(env)
        return [json.loads(_VARYING.sub("*", line)) for line in lines]

    old, new = await asyncio.gather(replies(source_of(FIRST, tmp_path / "old")), replies(None))

    assert {reply["code"] for reply in old} == {200, 303, 404, 409, 422}
    for before, now in zip(old, new, strict=True):
        assert list(differences(before, now, before["request"])) == []
