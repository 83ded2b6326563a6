"""Runs that format 1 stored, in every status, are opened and finished."""

import json

import pytest

from asyncreactor import (
    AlreadyResumed,
    Fail,
    InvalidPayload,
    RunConflict,
    Runtime,
    Status,
    Worker,
)
from tests.compatibility import dumps
from tests.compatibility import sagas as s
from tests.support.waiting import reaches

STORED = {
    "pending": {"pending", "delayed", "in-line"},
    "running": {"handed-off", "retrying", "spawning", "resumed", "at-a-gate"}
    | {"crashed", "crashed-in-map", "cancel-requested"},
    "rolling_back": {"crashed-rollback", "retrying-undo"},
    "paused": {"paused", "paused-too-long", "paused-in-map"},
    "aborted": {"aborted", "aborted-rollback", "past-pivot"},
    "completed": {"completed", "kinds", "period", "spawn-reported", "edited"},
    "failed": {"failed", "dismissed", "mended", "spawn-withdrawn"},
    "halted": {"halted"},
    "cancelled": {"undone", "cancelled"},
}
NAMED = set().union(*STORED.values())
MAPPED = [11, 21, 31, 41, 51]

# What each comes to, as a value or a status, and the calls that this takes.
BY_A_WORKER = {
    "pending": (3, ["run a", "run b", "run c"]),
    "delayed": (3, ["run a", "run b", "run c"]),
    "handed-off": (2, ["run b"]),
    "in-line": (12, ["run a", "run b"]),
    "retrying": (2, ["run flaky", "run b"]),
    "retrying-undo": ("failed", ["undo stubborn"]),
    "spawning": (3, ["run collect"]),
    "resumed": (21, ["run c"]),
    "crashed": (2, ["run gated"]),
    "at-a-gate": (2, ["run gated"]),
    "crashed-in-map": (MAPPED, ["run each[3]", "run each[4]"]),
    "crashed-rollback": ("failed", ["undo each[1]", "undo each[0]"]),
    "cancel-requested": ("cancelled", []),
    "paused-too-long": ("failed", ["undo a"]),
}
BY_AN_OPERATOR = {
    "aborted": ("recover", MAPPED, ["run each[3]", "run each[4]"]),
    "aborted-rollback": ("undo", "cancelled", ["compensate c", "undo b", "undo a"]),
    "past-pivot": ("recover", 3, ["run c"]),
    "completed": ("undo", "cancelled", ["undo c", "undo a"]),
    "failed": ("undo", "failed", ["undo a"]),
    "halted": ("undo", "cancelled", ["compensate b", "undo a"]),
    "mended": ("undo", "failed", []),
    "edited": ("undo", "cancelled", ["undo b", "undo a"]),
    "undone": ("undo", "cancelled", []),
    "cancelled": ("undo", "cancelled", ["undo a"]),
    "kinds": (
        "undo",
        "cancelled",
        [*(f"undo switch.line.{name}" for name in "cba"), "undo b[0]", "undo_all each"],
    ),
}


@pytest.fixture
def stored(url, namespace):
    return {"url": url, "namespace": dumps.restore(url, namespace)}


@pytest.fixture
def world():
    return s.World()


@pytest.fixture
async def opened(stored, world):
    async with Runtime(**stored, reactors=s.REACTORS, state=world) as runtime:
        yield runtime


def gist(outcome):
    return outcome.value if outcome.status == "completed" else outcome.status


def assert_repeats_have_their_old_keys(url, world, at_least):
    path = dumps.calls_file(url)
    before = {(run, call): key for run, call, key in map(json.loads, path.read_text().splitlines())}
    repeats = [(key, before[run, call]) for run, call, key in world.calls if (run, call) in before]
    assert len(repeats) >= at_least
    assert [new for new, _ in repeats] == [old for _, old in repeats]


async def test_every_run_is_listed_and_read_without_its_definition(stored):
    assert set(STORED) == set(Status)
    async with Runtime(**stored) as runtime:
        for status, ids in STORED.items():
            assert {run.id async for run in runtime.list(status=status)} & NAMED == ids
        attention = {run.id async for run in runtime.list(attention=True)}
        assert attention == {*STORED["aborted"], "failed"}
        for summary in [summary async for summary in runtime.list()]:
            report = await runtime.get(summary.id).inspect()
            assert (summary.id, summary.created.year, report.problem) == (summary.id, 2020, "")
        assert (await runtime.get("kinds").inspect()).inputs["card"]["pin"] == "********"
        assert {"ledger", "account", "once"} <= {gate.key for gate in await runtime.gates()}


async def test_values_and_errors_come_back_as_they_were(opened):
    echoed, streamed, (good, bad), chosen = (await opened.get("kinds").result()).unwrap()
    assert repr(echoed) == repr((s.CARD, s.LOOSE))
    assert [n async for n in streamed] == [1, 2, 3]
    assert (good.value, bad.index, bad.item, bad.error.code, chosen) == (1, 1, 1, "card", 3)

    failed = await opened.get("failed").result()
    assert (failed.path, type(failed.error), failed.error.details) == ("c", Fail, {"tries": (1, 2)})
    (left,) = failed.rollback_failures
    assert (left.path, left.kind, left.reason, str(left.error)) == (
        "a",
        "undo",
        "raised",
        "OSError: down",
    )
    assert (await opened.get("halted").result()).reason == "enough"
    assert (await opened.get("aborted").result()).interrupted == ("each[3]",)
    assert (await opened.get("paused-in-map").result()).waiting == ("ask[1].reply",)
    assert await opened.get("crashed-in-map").value("each[2]") == 31


async def test_a_worker_finishes_what_is_unfinished(opened, world, url):
    async with Worker(opened):
        await reaches(opened.get("paused-too-long"), "failed")
        outcomes = {name: await opened.get(name).result(timeout=30) for name in BY_A_WORKER}
    assert {name: (gist(end), world.of(name)) for name, end in outcomes.items()} == BY_A_WORKER
    ran = [run for run, _, _ in world.calls]
    assert ran.index("handed-off") < ran.index("in-line")
    assert set(ran) & NAMED <= set(BY_A_WORKER)
    assert len(set(ran) - NAMED) == 1  # One spawned run was pending, and one is withdrawn.
    assert [gate.key for gate in await opened.gates() if gate.holders or gate.waiters] == []
    assert_repeats_have_their_old_keys(url, world, at_least=4)


async def test_an_operator_recovers_or_undoes_the_rest(opened, world, url):
    found = {}
    for name, (verb, _, _) in BY_AN_OPERATOR.items():
        outcome = await getattr(opened.get(name), verb)()
        found[name] = (verb, gist(outcome), world.of(name))
        assert not getattr(outcome, "rollback_failures", ())
    assert found == BY_AN_OPERATOR
    assert [run.id async for run in opened.list(attention=True)] == []
    assert_repeats_have_their_old_keys(url, world, at_least=4)


async def test_paused_runs_are_resumed(opened, world):
    run = await opened.find("order-1")
    await run.resume("first", 10)
    async with Worker(opened):
        assert gist(await run.result(timeout=30)) == 21  # By the payload that came early.
    assert world.of("paused") == ["run b", "run c"]

    in_map = opened.get("paused-in-map")
    with pytest.raises(AlreadyResumed):
        await in_map.resume("ask[0].reply", 0)
    assert gist(await in_map.resume("ask[1].reply", 20)) == [11, 21]


async def test_an_invalid_payload_is_still_counted(opened):
    with pytest.raises(InvalidPayload):
        await opened.get("paused").resume("first", "not a number")
    async with Worker(opened):
        await reaches(opened.get("paused"), "failed")


async def test_ids_and_periods_are_still_taken(opened, world):
    assert gist(await s.line.using(id="completed").run(0)) == 3
    assert (await s.kinds.using(id="kinds").run(s.CARD, s.LOOSE)).status == "completed"
    with pytest.raises(RunConflict):
        await s.line.using(id="completed").run(1)
    assert (await s.once.run(0)).reason == "period"
    assert world.calls == []
