"""`Run.send`."""

import asyncio
from dataclasses import dataclass

import pytest

from asyncreactor import (
    AlreadyResumed,
    Busy,
    InvalidInput,
    InvalidPayload,
    InvalidState,
    RunNotFound,
    Worker,
    first,
    interrupt,
    reactor,
    transform,
)
from asyncreactor.runtime import sending
from tests.support.ledger import Hold
from tests.support.waiting import reaches


@dataclass
class Note:
    text: str


@reactor
def read_one(notes: list[str]) -> list[str]:
    return transform(lambda notes, note: [*notes, note.text], notes, interrupt("note", Note))


@reactor
def reader(count: int) -> list[str]:
    return read_one.loop([], until=lambda notes: notes[-1] == "end")


async def test_payloads_are_taken_in_order_each_once_and_sending_runs_nothing(runtime):
    run, texts = await reader.start(0), [*map(str, range(80)), "end"]
    for text in texts[:50]:
        assert await run.send("note", {"text": text}) is True
    assert await run.status() == "pending"
    await runtime.advance(run.id)
    for text in texts[50:]:
        await run.send("note", Note(text))
    await runtime.advance(run.id)
    assert ((await run.result()).value, (await run.inspect()).unapplied) == (texts, ())


async def test_a_repeated_id_is_ignored_also_after_the_end(runtime):
    run = await reader.start(0)
    sent = await asyncio.gather(*(run.send("note", Note("a"), id="one") for _ in range(5)))
    assert sorted(sent) == [False] * 4 + [True]
    await run.send("note", Note("end"), id="two")
    await runtime.advance(run.id)
    assert (await run.result()).value == ["a", "end"]
    assert await run.send("note", Note("end"), id="two") is False
    with pytest.raises(InvalidState, match="it is completed"):
        await run.send("note", Note("late"))


async def test_each_element_takes_one_and_a_worker_carries_the_run_on(runtime):
    @reactor
    def element(item: int):
        return interrupt("vote", int)

    @reactor
    def saga():
        return element.map(range(250), distribute=True)

    run = runtime.get((await saga.run()).run_id)
    async with Worker(runtime):
        await asyncio.gather(*(run.send("vote", n) for n in range(250)))
        await reaches(run, "completed")
    assert sorted((await run.result()).value) == list(range(250))
    with pytest.raises(AlreadyResumed):
        await run.resume("element[0].vote", 1)


def at_one_moment(letter):
    return lambda _, *fields: letter(1, *fields)


async def test_a_race_takes_the_oldest_payload_and_leaves_the_others(runtime, monkeypatch):
    @reactor
    def turn(seen: list[str]):
        return transform(
            lambda a, b: [*a, b], seen, first(interrupt("a", str), interrupt("b", str))
        )

    @reactor
    def saga():
        return turn.loop([], max_turns=4)

    run = await saga.start()
    with monkeypatch.context() as patch:
        patch.setattr(sending.messages, "Letter", at_one_moment(sending.messages.Letter))
        for name, text in (("b", "1"), ("a", "2"), ("a", "3"), ("b", "4")):
            await run.send(name, text)
    await runtime.advance(run.id)
    assert (await run.result()).value == ["1", "2", "3", "4"]


async def test_what_a_run_ends_without_is_listed(runtime, ledger, logs):
    hold = Hold()
    last = ledger.step("last", run=hold)

    @reactor
    def saga():
        last(interrupt("note", int))

    run = await saga.start()
    await run.send("note", 1)
    advancing = asyncio.ensure_future(runtime.advance(run.id))
    await hold.reached()
    await run.send("note", 2)
    await run.send("note", 3)
    hold.release()
    await advancing
    report = await run.inspect()
    assert (report.summary.status, report.unapplied) == ("completed", ("note", "note"))


async def test_a_run_with_too_many_unread_is_busy_until_it_reads(runtime, monkeypatch):
    assert sending.MOST_UNREAD == 10_000
    monkeypatch.setattr(sending, "MOST_UNREAD", 40)
    run = await reader.start(0)
    for _ in range(3):
        sent = await asyncio.gather(
            *(run.send("note", Note("x")) for _ in range(45)), return_exceptions=True
        )
        assert [type(each) for each in sent].count(Busy) == 5
        await runtime.advance(run.id)


async def test_a_sender_with_the_definition_is_told_what_is_wrong(runtime):
    run = await reader.start(0)
    with pytest.raises(InvalidPayload, match="Did you mean `note`"):
        await run.send("notes", Note("a"))
    with pytest.raises(InvalidPayload, match=r"payload\.text"):
        await run.send("note", {"text": 5})
    with pytest.raises(InvalidInput, match="as its id"):
        await run.send("note", Note("a"), id="")
    with pytest.raises(RunNotFound):
        await runtime.get("nobody").send("note", Note("a"))
    assert (await run.inspect()).unapplied == ()


async def test_a_misfit_from_a_sender_without_the_definition_is_set_aside(runtime, open_runtime):
    run = await reader.start(0)
    async with open_runtime() as stranger:
        for name, payload in (("note", {"text": 5}), ("other", 1), ("note", Note("a"))):
            assert await stranger.get(run.id).send(name, payload)
        for _ in range(40):
            await stranger.get(run.id).send("note", {"text": "b"})
        await runtime.advance(run.id)
        report = await run.inspect()
        assert (report.waiting, report.unapplied) == (("read_one[41].note",), ("note", "other"))
        await stranger.get(run.id).send("note", {"text": "end"})
    await runtime.advance(run.id)
    assert (await run.result()).value == ["a", *"b" * 40, "end"]


async def test_interrupts_of_one_name_each_take_the_payloads_of_their_own_type(runtime):
    @reactor
    def numbers():
        return interrupt("note", int)

    @reactor
    def saga():
        return read_one.options(after=[number := numbers()])([]), number

    run = await saga.start()
    await run.send("note", Note("a"))
    await run.send("note", 5)
    await runtime.advance(run.id)
    assert (await run.result()).value == (["a"], 5)


async def test_a_payload_is_taken_while_another_step_is_in_flight(runtime, ledger):
    slow, reads = ledger.steps("slow reads", slow=(hold := Hold()))

    @reactor
    def saga():
        return slow(), reads(interrupt("note", str))

    running = asyncio.ensure_future(saga.using(id="r").run())
    await hold.reached()
    await runtime.get("r").send("note", "hello")
    await ledger.saw("run reads")
    hold.release()
    assert list((await running).value) == ["slow", "hello"]
