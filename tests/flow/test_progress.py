"""`checkpoint` and `progress`."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import date

import pytest

from asyncreactor import (
    InvalidInput,
    InvalidState,
    LeaseLost,
    Retry,
    RetryAfter,
    Secret,
    current_step,
    reactor,
    step,
)
from asyncreactor.stores import ops
from tests.flow.helpers import cut_off
from tests.support.ledger import Hold


@dataclass
class Cursor:
    day: date
    row: int


async def test_progress_survives_a_retry_a_poll_and_a_recovery(open_runtime):
    hold, seen = Hold(), []

    @step(retry=Retry(2, delay=0))
    async def export() -> int:
        seen.append(cursor := current_step().progress)
        row = cursor.row + 1 if cursor else 1
        await current_step().checkpoint(Cursor(date(2030, 1, 1), row))
        if row < 3:
            raise OSError if row == 1 else RetryAfter(0)
        if row == 3:
            await hold()
        return current_step().progress.row

    @reactor
    def saga():
        return export()

    async with open_runtime():
        await cut_off(saga.using(id="r").run(), hold)
    async with open_runtime() as stranger:
        [node] = (await stranger.get("r").inspect()).nodes
        assert node.checkpoint == {"day": date(2030, 1, 1), "row": 3}
    async with open_runtime(reactors=[saga]) as runtime:
        assert (await runtime.get("r").recover()).value == 4
    assert [cursor and cursor.row for cursor in seen] == [None, 1, 2, 3]


async def test_hooks_see_how_far_each_element_got(runtime):
    seen = []

    @step
    def copy(rows: int) -> None:
        for row in range(rows):
            current_step().checkpoint_blocking(row)
        if rows == 3:
            raise OSError

    @copy.compensate
    async def remove(error: BaseException) -> None:
        seen.append(("compensate", current_step().progress))

    @copy.undo
    def remove_all(result: None) -> None:
        seen.append(("undo", current_step().progress))

    @reactor
    def saga():
        copy.map([0, 2, 3], concurrency=1)

    await saga.run()
    assert seen == [("compensate", 2), ("undo", 1), ("undo", None)]


async def test_a_checkpoint_replaces_the_one_before(runtime, store):
    @step
    async def export(count: int) -> None:
        for row in range(count):
            await current_step().checkpoint(f"{row:01000}")

    @reactor
    def saga(count: int):
        export(count)

    async def stored(count):
        names = [("main", 0), ("export~progress", 0)]
        found = await store(ops.Read((await saga.run(count)).run_id, names))
        return sum(len(chunk) for log in found.logs for chunk in log)

    assert 1000 < await stored(50) <= await stored(1) + 10


async def test_the_checkpoint_of_a_replaced_owner_is_refused(open_runtime, store_clock, store):
    hold, went_on = Hold(), []

    @step
    async def export() -> None:
        await current_step().checkpoint("mine")
        await hold()
        await current_step().checkpoint("stale")
        went_on.append(True)

    @reactor
    def saga():
        export()

    async with open_runtime(lease_ttl=1000) as runtime:
        running = asyncio.ensure_future(saga.using(id="r").run())
        await hold.reached()
        await store_clock.skip(1001)
        await store(ops.Take("r", "thief.1", 60_000, []))
        hold.release()
        with pytest.raises(LeaseLost):
            await running
        assert (await runtime.get("r").inspect()).nodes[0].checkpoint == "mine"
        assert not went_on


async def test_a_secret_in_a_checkpoint_is_masked(runtime):
    @step
    async def export(token: Secret[str]) -> str:
        await current_step().checkpoint({"next": f"/rows?token={token}"})
        return current_step().progress["next"][:12]

    @reactor
    def saga(token: Secret[str]):
        return export(token)

    outcome = await saga.run("hunter2-hunter2")
    assert outcome.value == "/rows?token="
    assert "hunter2" not in repr(await runtime.get(outcome.run_id).inspect())


async def test_a_checkpoint_that_could_not_be_used_is_refused(runtime):
    @dataclass
    class Local:
        n: int

    contexts = []

    @step
    async def local() -> None:
        contexts.append(current_step())
        await current_step().checkpoint(Local(1))

    @step
    async def blocks() -> None:
        current_step().checkpoint_blocking(1)

    @step
    async def stream() -> AsyncIterator[int]:
        yield 1
        await current_step().checkpoint(1)

    @reactor
    def saga():
        return local.catch(), blocks.catch(), stream.catch()

    errors = [failure.error for failure in (await saga.run()).value]
    assert [type(error) for error in errors] == [InvalidInput, InvalidState, InvalidState]
    assert "could not find the class" in str(errors[0])
    with pytest.raises(InvalidState, match="has ended"):
        await contexts[0].checkpoint(1)
