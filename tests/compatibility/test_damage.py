"""A damaged record gives a clear error for its own run, and for no other."""

import pytest
import redis

from asyncreactor import IncompatibleRun, ReactorError, Worker, interrupt, reactor
from tests.compatibility.sagas import World, a, b, each
from tests.support.shared_redis import namespace_keys
from tests.support.sql_stores import execute, is_sql
from tests.support.waiting import eventually

PAYLOAD = 0x7A7A7A7A


@reactor
def saga(items: list[int]) -> list[int]:
    first = each.map(items, concurrency=1, batch_size=2)
    answer = interrupt("answer", int, after=[a.options(after=[first])(0)], background=True)
    return b.options(after=[answer]).map(first, concurrency=1, batch_size=2)


def flip(data):
    """One bit, in the payload if there is one, so that what is left still parses."""
    at = data.find(PAYLOAD.to_bytes(4)[1:]) % len(data)
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {"truncated": lambda data: data[: len(data) // 2], "altered": flip, "lost": lambda _: None}


@pytest.fixture
def damage(url, namespace):
    """Change a chunk of the run `victim`, or its summary if `log` is `None`."""

    def in_sql(log, n, change):
        [(run, state)] = execute(url, "SELECT number, state FROM runs WHERE id = 'victim'")
        if log is None:
            execute(url, "UPDATE runs SET state = ? WHERE number = ?", change(state), run)
            return lambda: in_sql(log, n, lambda _: state)
        place, where = (run, log, n), "FROM chunks WHERE run = ? AND log = ? AND n = ?"
        [(old,)] = execute(url, f"SELECT (SELECT data {where})", *place)
        execute(url, f"DELETE {where}", *place)
        if (new := change(old)) is not None:
            execute(url, "INSERT INTO chunks VALUES (?, ?, ?, ?)", *place, new)
        return lambda: in_sql(log, n, lambda _: old)

    def in_redis(log, n, change):
        (key,) = [key for key in namespace_keys(url, namespace) if key.endswith(b":run:victim")]
        field = "run" if log is None else f"{n}#{log}"
        with redis.Redis.from_url(url) as client:
            old = client.hget(key, field)
            new = change(old)
            client.hdel(key, field) if new is None else client.hset(key, field, new)
        return lambda: in_redis(log, n, lambda _: old)

    return in_sql if is_sql(url) else in_redis


@pytest.fixture
def world():
    return World()


@pytest.fixture
async def runtime(open_runtime, world):
    """Two runs that have done half their work, and have a payload in the inbox."""
    async with open_runtime(state=world, reactors=[saga]) as runtime:
        for name in ("victim", "bystander"):
            await saga.using(id=name).run([1, 2, 3])
            await runtime.get(name).resume("answer", PAYLOAD)
        world.calls.clear()
        yield runtime


async def finish_the_bystander(runtime):
    async with Worker(runtime):
        assert (await runtime.get("bystander").result(timeout=30)).unwrap() == [3, 4, 5]
        assert (await saga.run([])).status == "paused"
    assert "bystander" in [summary.id async for summary in runtime.list()]


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize(
    ("log", "n"), [("main", 0), ("main", 2), ("inputs", 0), ("inbox", 0)], ids=str
)
async def test_a_log_that_every_owner_reads(runtime, world, damage, log, n, how):
    repair = damage(log, n, DAMAGE[how])
    victim = runtime.get("victim")

    async def notes():
        return {run.id: run.note async for run in runtime.list(attention=True)}

    async with Worker(runtime):
        noted = await eventually(notes, timeout=10)
    assert list(noted) == ["victim"]
    assert "damaged" in noted["victim"]
    assert log in noted["victim"]
    assert "damaged" in (await victim.inspect()).problem
    with pytest.raises(IncompatibleRun, match=f"damaged.*{log}|{log}.*damaged"):
        await runtime.advance("victim")
    await finish_the_bystander(runtime)
    assert world.of("victim") == []

    repair()
    assert (await runtime.advance("victim")).unwrap() == [3, 4, 5]
    assert world.of("victim") == ["run b[0]", "run b[1]", "run b[2]"]


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("log", ["each#0", "each@0"])
async def test_a_page_is_never_skipped_or_run_again(runtime, world, damage, log, how):
    await runtime.advance("victim")
    world.calls.clear()
    repair = damage(log, 0, DAMAGE[how])
    victim = runtime.get("victim")

    if how == "lost":
        (left, *_) = (await victim.undo()).rollback_failures
        assert (left.reason, left.path[:4]) == ("missing_page", "each")
    else:
        with pytest.raises(IncompatibleRun, match=f"damaged.*{log}"):
            await victim.undo()
    assert "undo each[0]" not in world.of("victim")
    await finish_the_bystander(runtime)

    repair()
    assert (await victim.undo()).rollback_failures == ()
    paths = ["b[2]", "b[1]", "b[0]", "a", "each[2]", "each[1]", "each[0]"]
    assert world.of("victim") == [f"undo {path}" for path in paths]


@pytest.mark.parametrize("how", DAMAGE)
async def test_the_outcome(runtime, damage, how):
    await runtime.advance("victim")
    damage("outcome", 0, DAMAGE[how])
    victim = runtime.get("victim")

    with pytest.raises(IncompatibleRun, match="damaged.*outcome"):
        await victim.result(timeout=10)
    assert await victim.status() == "completed"
    await finish_the_bystander(runtime)
    assert (await victim.undo()).status == "cancelled"


@pytest.mark.parametrize(
    "change",
    [
        DAMAGE["truncated"],
        lambda data: b"",
        lambda data: b"\x81\xa1x\x01",
        lambda data: b"\xc1" + data,
    ],
    ids=["truncated", "empty", "another map", "not MessagePack"],
)
async def test_the_summary(runtime, world, damage, change):
    repair = damage(None, 0, change)
    victim = runtime.get("victim")

    for call in (victim.status, victim.undo, lambda: runtime.advance("victim")):
        with pytest.raises(ReactorError, match="victim.*damaged"):
            await call()
    with pytest.raises(IncompatibleRun, match="victim.*damaged"):
        await saga.using(id="victim").run([1, 2, 3])
    await finish_the_bystander(runtime)
    assert world.of("victim") == []

    repair()
    assert (await runtime.advance("victim")).unwrap() == [3, 4, 5]
