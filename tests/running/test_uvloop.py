"""The runtime works on uvloop as on asyncio's own loop."""

import pytest

from asyncreactor import Worker, reactor


def test_a_worker_rolls_a_map_back(open_runtime, ledger):
    uvloop = pytest.importorskip("uvloop")
    each, last = ledger.steps("each last", last=ValueError())

    @reactor
    def saga(items: list[int]):
        last(each.map(items))

    async def main():
        async with open_runtime() as runtime, Worker(runtime):
            return await (await saga.start(list(range(250)))).result()

    assert uvloop.run(main()).path == "last"
    assert (len(ledger.events), ledger.in_place) == (502, [])
