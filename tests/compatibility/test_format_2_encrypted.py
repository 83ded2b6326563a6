"""Encrypted runs that format 2 stored are read and finished, and the manual can decrypt them."""

import re

import pytest

from asyncreactor import Runtime
from asyncreactor.journal import logs
from tests.compatibility import dumps
from tests.compatibility import sagas as s
from tests.encryption.helpers import chunks_of
from tests.stores.driver import driving
from tests.support.processes import ROOT
from tests.support.servers import RedisServer


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def restored(request, tmp_path):
    """Values are bound to their namespace, so this cannot share a Redis with other tests."""
    if request.param != "redis":
        url = request.getfixturevalue(f"{request.param}_url")
        dumps.restore(url, dumps.NAMESPACE, format="2_encrypted")
        yield url
    else:
        with RedisServer(tmp_path) as server:
            dumps.restore(server.url, dumps.NAMESPACE, format="2_encrypted")
            yield server.url


async def test_they_are_read_and_finished_after_a_change_of_key(restored):
    world, reactors = s.World(), [s.approval, s.fan, s.ask, s.guarded, s.line]
    keys = [b"n" * 32, dumps.KEY]
    async with Runtime(
        restored, namespace=dumps.NAMESPACE, keys=keys, reactors=reactors, state=world
    ) as runtime:
        assert "n:1" in [gate.key for gate in await runtime.gates()]
        assert (await runtime.get("completed").result()).unwrap() == [11, 21, 31, 41, 51]
        assert (await runtime.get("completed").undo()).rollback_failures == ()
        assert await runtime.get("sent-to").send("reply", 9, id="event-1") is False
        await runtime.get("mixed").resume("second", 20)
        ticked = await runtime.schedules.trigger("yearly")
        ids = ["mixed", "sent-to", "crashed", "crashed-in-map", ticked.id]
        values = [(await runtime.advance(run_id)).unwrap() for run_id in ids]
    assert values == [21, 8, 2, [11, 21, 31, 41, 51], 3]
    assert world.of("crashed-in-map") == ["run each[3]", "run each[4]"]


async def test_the_manual_says_how_they_are_encrypted(restored):
    manual = {}
    for block in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/format.md").read_text()):
        exec(block, manual)
    async with driving(restored, dumps.NAMESPACE) as store:
        [stamp], [chunk] = [await chunks_of(store, "completed", n) for n in ("encrypted", "inputs")]
    assert chunk[:8] == stamp[:8] == b"\xc1\x01" + manual["key_id"](dumps.KEY)
    place = f"chunk {stamp.hex()} 0 inputs"
    opened = manual["decrypt"](dumps.KEY, chunk, dumps.NAMESPACE, "completed", place)
    assert list(logs.read_inputs([opened])) == ["items"]
