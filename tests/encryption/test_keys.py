"""How keys are given, and what a process with the wrong ones can do."""

import base64
import sys

import pytest

from asyncreactor import (
    DefinitionError,
    IncompatibleRun,
    Lock,
    Runtime,
    Schedule,
    Worker,
    reactor,
    sleep,
    step,
)
from asyncreactor.encryption.keys import checked_keys, new_key
from tests.encryption.helpers import NEW, OLD, OTHER, id_of, note_of
from tests.managing.helpers import work_off

KEY = bytes(range(224, 256))
TEXT = base64.b64encode(KEY).decode()
LACKING = pytest.mark.parametrize("keys", [[], [OTHER]], ids=["no key", "another key"])


@step
async def greet(name: str) -> str:
    return f"hello {name}"


@reactor(labels={"shop": "lisbon"})
def greeting(name: str) -> str:
    return greet(name)


@pytest.mark.parametrize(
    "given",
    [[KEY], KEY, (bytearray(KEY),), TEXT, [f" {TEXT}\n"], [TEXT.encode()], [TEXT.rstrip("=")],
     [base64.urlsafe_b64encode(KEY)]],
    ids=range(8),
)  # fmt: skip
def test_the_forms_of_a_key(given):
    assert checked_keys(given) == [KEY]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ([KEY[:16]], "key 1 of keys= has 16 bytes"),
        ([KEY, TEXT[:-3]], "key 2 of keys= is other text, of 41 characters"),
        (["correct horse battery staple 123"], "is other text"),
        ([KEY.hex()], "is other text"),
        ([None], "is a NoneType"),
        ([""], "is empty"),
        ({KEY, NEW}, "takes a list, whose first key encrypts"),
        (7, "takes a list"),
    ],
    ids=range(8),
)
def test_a_bad_key_is_refused_and_not_quoted(given, complaint):
    with pytest.raises(DefinitionError, match=complaint) as raised:
        Runtime("memory://", keys=given)
    assert not any(part in str(raised.value) for part in (TEXT[:8], "horse", "e0e1", r"\xe0"))


def test_bad_settings(monkeypatch):
    with pytest.raises(DefinitionError, match="needs keys="):
        Runtime("memory://", encrypt="strict")
    with pytest.raises(DefinitionError, match="Keys go in keys="):
        Runtime("memory://", encrypt=TEXT)
    monkeypatch.setenv("ASYNCREACTOR_KEYS", "")
    with pytest.raises(DefinitionError, match="key 1 of ASYNCREACTOR_KEYS is empty"):
        Runtime("memory://")


def test_the_environment_gives_keys_unless_the_program_does(monkeypatch):
    monkeypatch.setenv("ASYNCREACTOR_KEYS", f"{TEXT}, {base64.b64encode(OLD).decode()}")
    assert checked_keys(None) == [KEY, OLD]
    assert checked_keys([NEW]) == [NEW]
    assert checked_keys([]) == []
    assert len({*checked_keys([new_key(), new_key()])}) == 2


def test_only_keys_need_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.exceptions", None)
    Runtime("memory://")
    with pytest.raises(ImportError, match=r"asyncreactor\[encryption\]"):
        Runtime("memory://", keys=[KEY])


@LACKING
async def test_without_its_key_a_run_is_listed_and_waits(open_runtime, keys):
    lacks = f"encrypted with the key {id_of(NEW)}, which this process does not have"
    async with open_runtime(keys=[NEW]):
        await greeting.using(id="sealed").start("ada")
    async with open_runtime(keys=keys) as runtime:
        run, own = runtime.get("sealed"), await greeting.start("bob")
        async with Worker(runtime):
            assert lacks in await note_of(runtime, "sealed")
            assert (await own.result(timeout=30)).unwrap() == "hello bob"
        assert "sealed" in [each.id async for each in runtime.list(labels={"shop": "lisbon"})]
        report = await run.inspect()
        assert (report.summary.status, report.inputs, report.nodes) == ("pending", {}, ())
        assert lacks in report.problem
        for call in (
            run.cancel,
            run.undo,
            run.delete,
            lambda: run.send("name", "eve"),
            lambda: runtime.advance("sealed"),
            lambda: greeting.using(id="sealed").run("ada"),
        ):
            with pytest.raises(IncompatibleRun, match=lacks):
                await call()
    async with open_runtime(keys=[NEW], reactors=[greeting]) as runtime:
        assert lacks in await note_of(runtime, "sealed")
        assert (await runtime.advance("sealed")).unwrap() == "hello ada"
        assert [each async for each in runtime.list(attention=True)] == []
    async with open_runtime(keys=keys) as runtime:
        with pytest.raises(IncompatibleRun, match=lacks):
            await runtime.get("sealed").result()


@LACKING
async def test_gate_keys_and_notes_show_only_with_the_key(open_runtime, keys):
    @reactor(gates=[Lock("account:{name}")])
    def parked(name: str) -> None:
        greet.options(after=[sleep(3600)])(name)

    async def shown(runtime):
        [gate] = await runtime.gates()
        return gate.key, gate.held_by, await note_of(runtime, "unknown")

    async with open_runtime(keys=[NEW]) as runtime:
        await parked.using(id="holder").start("ada")
        await runtime.start("absent", id="unknown")
        await work_off(runtime)
        key, holders, note = await shown(runtime)
        assert (key, holders, "absent" in note) == ("account:ada", ("holder",), True)
    async with open_runtime(keys=keys) as runtime:
        assert await shown(runtime) == ("(encrypted)", ("holder",), "(encrypted)")


@LACKING
async def test_a_schedule_waits_for_its_key_too(open_runtime, logs, keys):
    yearly = Schedule("yearly", greeting, cron="0 0 1 1 *", inputs={"name": "ada"})
    async with open_runtime(keys=[NEW]) as runtime:
        await runtime.schedules.put(yearly)
    async with open_runtime(keys=keys) as runtime:
        assert await runtime.schedules.list() == []
        assert id_of(NEW) in next(e["problem"] for e in logs if e["event"] == "schedule_unreadable")
        for call in (runtime.schedules.put(yearly), runtime.schedules.trigger("yearly")):
            with pytest.raises(IncompatibleRun, match=f"`yearly` is encrypted.*{id_of(NEW)}"):
                await call
    async with open_runtime(keys=[NEW], reactors=[greeting]) as runtime:
        run = await runtime.schedules.trigger("yearly")
        assert (await runtime.advance(run.id)).unwrap() == "hello ada"


async def test_a_parent_waits_for_the_key_of_its_child(open_runtime):
    @step
    async def describe(outcome: object) -> str:
        return outcome.unwrap()

    @reactor
    def parent() -> str:
        return describe(greet.spawn("ada"))

    async with open_runtime(keys=[OLD]) as old:
        await parent.using(id="parent").start()
        await old.advance("parent")
        [child] = [run.id async for run in old.list() if run.id != "parent"]
        async with open_runtime(keys=[NEW, OLD], reactors=[parent]) as new:
            await new.advance(child)
            with pytest.raises(IncompatibleRun, match=f"{child}.*{id_of(NEW)}"):
                await old.advance("parent")
            assert child in await note_of(new, "parent")
            assert (await new.advance("parent")).unwrap() == "hello ada"
