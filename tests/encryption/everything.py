"""Puts a marker text in each place where a user's value can reach a store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar

from asyncreactor import (
    Fail,
    Halt,
    IncompatibleRun,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Schedule,
    Secret,
    Semaphore,
    Worker,
    current_step,
    interrupt,
    reactor,
    step,
)
from tests.managing.helpers import work_off
from tests.support.ledger import Hold
from tests.support.waiting import eventually

PLACES = """
    input secret carried result argument checkpoint item element streamed turn outcome payload
    letter bundled send_id note error details undo_error halt reason request spawned
    by_name lock semaphore rate period ordered schedule_input tick_error helper_error
""".split()  # noqa: SIM905
MARKERS = {place: f"MARK-{place}-KRAM" for place in PLACES}
M = MARKERS
TENANT = ContextVar("tenant")


@step(gates=[Semaphore(M["semaphore"], 2), RateLimit(M["rate"], per_day=100)])
async def begin(text: str) -> str:
    await current_step().checkpoint(M["checkpoint"])
    return M["result"]


@step(gates=[Period(M["period"], every="year")])
async def yearly() -> None:
    pass


@step
async def stream() -> AsyncIterator[str]:
    yield M["streamed"]


@step
async def element(item: str) -> str:
    return M["element"]


@step
async def turn(state: str) -> str:
    return M["turn"]


@step
async def child(text: str) -> str:
    return text


@step
async def finish(payload: str, letter: str) -> str:
    return M["outcome"]


@reactor(gates=[OrderedLock(M["ordered"])], fair="{text}")
def tour(text: str, secret: Secret[str]) -> str:
    done = [
        begin(M["argument"]),
        yearly(),
        element.map([M["item"]]),
        element.options(name="again").map(stream()),
        turn.loop("", max_turns=2),
        child.spawn(M["spawned"]),
    ]
    return finish(interrupt("payload", str, after=done), interrupt("letter", str, after=done))


@reactor
def listen(last: str) -> str:
    return interrupt("letter", str)


@reactor
def listener() -> str:
    return listen.loop("", max_turns=None, final=True)


@step
async def first() -> None:
    pass


@first.undo
async def take_back(_: None) -> None:
    raise OSError(M["undo_error"])


@step
async def decline(after: None) -> None:
    raise Fail(M["error"], details={"why": M["details"]})


@reactor
def failing() -> None:
    return decline(first())


@step
async def stop() -> None:
    raise Halt(M["halt"])


@reactor
def halting() -> None:
    return stop()


@step(gates=[Lock(M["lock"])])
async def hold() -> None:
    await current_step().state()


@reactor
def holding() -> None:
    return hold()


@reactor
def echo(text: str) -> str:
    return child(text)


@step
async def shared(item: int) -> None:
    if current_step().state == "helper":
        raise ValueError(M["helper_error"])
    await current_step().state()


@reactor
def distributed() -> list[None]:
    return shared.map(list(range(8)), distribute=True, batch_size=1, concurrency=1)


@reactor(name="edited")
def before_editing(counts: dict[str, str]) -> None:
    return first()


@reactor(name="edited")
def edited(counts: dict[str, int]) -> None:
    """Its complaint about the stored input quotes a key."""
    return first()


def no_inputs(tick):
    raise ValueError(M["tick_error"])


@asynccontextmanager
async def everything_stored(open_runtime):
    """Yields while a lock is held, and a request and a helper's failure are in inboxes."""
    held = Hold()
    broken = Schedule("broken", echo, every=0.05, inputs=no_inputs)
    async with open_runtime(state=held, carry=[TENANT], schedules=[broken]) as runtime:
        await _finished_runs(runtime)
        await _schedules(runtime)
        await before_editing.using(id="edited").start({M["note"]: "many"})
        async with open_runtime(reactors=[edited]) as other:
            with suppress(IncompatibleRun):
                await other.advance("edited")
        callers = [
            asyncio.create_task(saga.using(id=saga.name, runtime=runtime).run())
            for saga in (holding, distributed)
        ]

        async def helper_failed():
            return [each async for each in runtime.get("distributed").elements("shared")]

        try:
            await held.reached(2)
            await runtime.get("holding").cancel(reason=M["request"])
            async with open_runtime(state="helper", reactors=[distributed]) as other, Worker(other):
                await eventually(helper_failed)
            yield runtime
        finally:
            held.release()
            await asyncio.gather(*callers)


async def _finished_runs(runtime):
    TENANT.set(M["carried"])
    await tour.using(id="tour").run(M["input"], M["secret"])
    await runtime.get("tour").send("letter", M["letter"], id=M["send_id"])
    await runtime.get("tour").resume("payload", M["payload"])
    await failing.using(id="failing").run()
    await halting.run()
    await (await echo.start("")).cancel(reason=M["reason"])
    await runtime.start("absent", {"text": M["by_name"]}, queue="elsewhere")
    run = await listener.using(id="listener").start()
    for _ in range(33):
        await run.send("letter", M["bundled"])
    await work_off(runtime)
    assert (await runtime.get("tour").result()).unwrap() == M["outcome"]
    await tour.using(id="waiting").run(M["input"], M["secret"])


async def _schedules(runtime):
    inputs = {"text": M["schedule_input"]}
    await runtime.schedules.put(Schedule("stored", echo, cron="0 0 1 1 *", inputs=inputs))

    async def has_failed():
        return any(each.problem for each in await runtime.schedules.list())

    async with Worker(runtime):
        await eventually(has_failed)
    await runtime.schedules.pause("broken")
