"""A hint wakes an idle worker, and a sweep makes up for a hint that was lost."""

import asyncio

from asyncreactor import Runtime, Success, Worker
from asyncreactor.runtime import agenda
from tests.support.sagas import chain
from tests.workers.helpers import HOUR, let_workers_look, outcome_of, start


async def test_a_new_run_does_not_wait_for_a_sweep(client, fleet, ledger, monkeypatch):
    monkeypatch.setattr(agenda, "_LONGEST_SWEEP", HOUR * 1000)
    saga = chain(ledger.step("a"))
    await fleet.worker(saga, lease_ttl=HOUR)
    await let_workers_look(client)
    assert isinstance(await outcome_of(await start(client, saga)), Success)


async def test_with_no_hints_a_sweep_finds_it(client, open_runtime, ledger, monkeypatch):
    async def deaf(channel, deliver):
        await asyncio.Event().wait()

    monkeypatch.setattr(agenda, "_LONGEST_SWEEP", 50)
    saga = chain(ledger.step("a"))
    runtime = open_runtime(reactors=[saga])
    runtime._store.listen = deaf
    async with runtime, Worker(runtime):
        for id in ["first", "second"]:
            assert isinstance(await outcome_of(await start(client, saga, id=id)), Success)


async def test_idling_past_the_socket_timeout_is_no_error(redis_url, namespace, ledger, logs):
    saga, joiner = chain(ledger.step("a")), "&" if "?" in redis_url else "?"
    url = f"{redis_url}{joiner}socket_timeout=0.5"
    async with Runtime(url, namespace=namespace, reactors=[saga]) as runtime, Worker(runtime):
        await asyncio.sleep(1.1)
        assert logs == []
        assert isinstance(await outcome_of(await saga.start()), Success)
