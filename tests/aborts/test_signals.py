"""Real signals, sent to a real process in the middle of a run."""

import asyncio
import signal

import pytest

from asyncreactor import Aborted, Cancelled, Failure
from tests.aborts.caller import build

SIGNALS = signal.SIGTERM, signal.SIGINT


def handlers():
    return [signal.getsignal(number) for number in SIGNALS]


async def test_no_handler_is_installed_unless_asked(open_runtime):
    before = handlers()
    async with open_runtime():
        assert handlers() == before


async def test_handlers_are_put_back_on_close(open_runtime):
    def own(number, frame):
        raise AssertionError("no signal is sent here")

    original = signal.signal(signal.SIGTERM, own)
    try:
        before = handlers()
        async with open_runtime(handle_signals=True):
            assert all(new != old for new, old in zip(handlers(), before, strict=True))
        assert handlers() == before
    finally:
        signal.signal(signal.SIGTERM, original)


@pytest.mark.parametrize(
    ("number", "options"),
    [
        (signal.SIGTERM, ["--handle-signals"]),
        (signal.SIGINT, ["--handle-signals"]),
        (signal.SIGINT, []),  # asyncio.run turns this one into a cancellation by itself.
    ],
    ids=["SIGTERM", "SIGINT", "SIGINT unhandled"],
)
async def test_a_signal_aborts_the_run_and_then_ends_the_process(
    start_caller, open_runtime, effects, number, options
):
    child = await start_caller(*options)
    await effects.saw("run b")
    child.signal(number)
    assert await child.wait() == -number
    assert "run-1" in child.output

    async with open_runtime(reactors=[build(effects)]) as runtime, asyncio.timeout(10):
        outcome = await runtime.get("run-1").result()
        assert isinstance(outcome, Aborted)
        assert outcome.interrupted == ("b",)
        assert isinstance(await runtime.get("run-1").undo(), Cancelled)

    assert effects.events_of(child.pid) == ["run a", "run b"]
    assert effects.events[2:] == ["compensate b", "undo a"]


@pytest.mark.parametrize(
    ("number", "operation", "status", "events"),
    [
        (signal.SIGKILL, "recover", "completed", ["run b", "run c"]),
        (signal.SIGKILL, "join", "completed", ["run b", "run c"]),
        (signal.SIGTERM, "undo", "cancelled", ["compensate b", "undo a"]),
    ],
    ids=["SIGKILL then recover", "SIGKILL then run again", "SIGTERM unhandled then undo"],
)
async def test_a_dead_owners_run_is_taken_over(
    start_caller, open_runtime, effects, number, operation, status, events
):
    child = await start_caller("--lease-ttl=1.5")
    await effects.saw("run b")
    child.signal(number)
    assert await child.wait() == -number

    saga = build(effects)
    async with open_runtime(reactors=[saga]) as runtime, asyncio.timeout(15):
        run = runtime.get("run-1")
        assert await run.status() == "running"
        take_over = saga.using(id="run-1").run if operation == "join" else getattr(run, operation)
        assert (await take_over()).status == status

    assert effects.events == ["run a", "run b", *events]


async def test_a_rollback_cut_by_sigkill_repeats_only_the_unfinished_undo(
    start_caller, open_runtime, effects
):
    child = await start_caller("--lease-ttl=1.5", "--stuck-in=undo-b")
    await effects.saw("undo b")
    await child.kill()

    async with open_runtime(reactors=[build(effects)]) as runtime, asyncio.timeout(15):
        assert await runtime.get("run-1").status() == "rolling_back"
        outcome = await runtime.get("run-1").recover()

    assert isinstance(outcome, Failure)
    assert (outcome.step, outcome.error.message) == ("c", "declined")
    assert effects.events[3:] == ["compensate c", "undo b", "undo b", "undo a"]
