"""A request that timed out can still reach the store, long after its repeat was answered."""

import pytest

from asyncreactor import Lock, Worker, reactor, sleep
from asyncreactor.stores.ops import NEVER, Acquire, Gates
from tests.gates.harness import parked


@pytest.fixture
def sent(runtime, monkeypatch):
    """Every request for a place at a gate that this runtime's runs make."""
    seen, send = [], runtime._link.send

    def record(op):
        if isinstance(op, Acquire) and op.run:
            seen.append(op)
        return send(op)

    monkeypatch.setattr(runtime._link, "send", record)
    return seen


async def test_a_late_join_cannot_make_a_sleeping_runs_lock_lapse(runtime, sent):
    @reactor(gates=[Lock("k")])
    def saga() -> None:
        sleep(3600, name="night")

    async with Worker(runtime, grace=0):
        await parked(await saga.start())
    [join] = [op for op in sent if op.mode == "join"]
    await runtime._link.send(join)
    [gate] = await runtime._link.ask(Gates(join.key, 1))
    assert [(entry.granted, entry.expires) for entry in gate.entries] == [(True, NEVER)]
