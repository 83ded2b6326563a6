"""How a gate's key is computed, and that no text in one can reach another."""

import contextlib
import itertools
from dataclasses import dataclass

import pytest

from asyncreactor import (
    Busy,
    DefinitionError,
    Lock,
    OrderedLock,
    Period,
    RateLimit,
    Retry,
    Runtime,
    Secret,
    Semaphore,
    reactor,
    step,
)
from tests.gates.harness import admits, gated, held, queued
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere, reach
from tests.support.ledger import Hold, times
from tests.support.sagas import launch

AWKWARD = [
    *("a", "A", "a ", "a:b", "a:b:", "{a}", "a}", "{", "}:{0}", "{a.__class__}", "*", "a\nb"),
    *("a\0b", "a\0c", "lock:a", "a:line", "é", "e\u0301", "%s", "'; --", "x" * 5000, "x" * 5001),
]


@dataclass
class Order:
    account: int
    tags: dict[str, str]


def exactly(text, kind=Lock, **options):
    return kind(lambda: text, wait=0, **options)


@pytest.mark.parametrize("on", ["reactor", "step"])
@pytest.mark.parametrize(
    "key",
    [
        "{order.account:03}:{order.tags[zone]}:{region}",
        lambda region, order: f"{order.account:03}:{order.tags['zone']}:{region}",
    ],
    ids=["format", "function"],
)
async def test_a_key_sees_converted_arguments_and_defaults(runtime, on, key):
    @step(gates=[Lock(key)] * (on == "step"))
    async def look(order: Order, region: str = "eu") -> list[str]:
        return [gate.key for gate in await runtime.gates()]

    @reactor(gates=[Lock(key)] * (on == "reactor"))
    def saga(order: Order, region: str = "eu"):
        return look(order)

    assert (await saga.run({"account": 7, "tags": {"zone": "b"}})).unwrap() == ["007:b:eu"]


async def test_no_text_reaches_another_key(runtime):
    hold, tasks = Hold(), []

    @step
    async def stay() -> None:
        await hold()

    @reactor(gates=[Lock("{text}", wait=0)])
    def saga(text: str):
        stay()

    for n, text in enumerate(AWKWARD):
        tasks.append(launch(saga, text, id=f"r{n}"))
        await reach(hold, tasks[-1], n + 1)
    assert [text for text in AWKWARD if await admits(runtime, exactly(text))] == []
    assert {gate.key for gate in await runtime.gates()} >= set(AWKWARD[:-2])
    hold.release()
    for task in tasks:
        (await task).unwrap()
    assert await runtime.gates() == ()


async def test_a_waiter_on_an_awkward_key_is_woken(runtime, site):
    gate = Lock(lambda: "a\nb {c} \0")
    async with held(runtime, gate):
        task = site.launch(gated(gate))
        await queued(runtime, "a\nb {c} \0")
    assert (await task).status == "completed"


async def test_gates_of_different_kinds_do_not_share_a_key(runtime):
    gates = [
        exactly("k"),
        exactly("k", Semaphore, limit=1),
        exactly("k", OrderedLock),
        exactly("k", RateLimit, per_hour=1),
        exactly("k", Period, every=3600),
    ]
    async with contextlib.AsyncExitStack() as stack:
        for gate in gates:
            await stack.enter_async_context(held(runtime, gate))
        assert len({gate.kind for gate in await runtime.gates()}) == 5


async def test_namespaces_do_not_share_gates(runtime, url, namespace):
    async with held(runtime, Lock("k")), Runtime(url, namespace=f"{namespace}-other") as other:
        assert await admits(other, exactly("k"))


@pytest.mark.parametrize("on", ["reactor", "step"])
async def test_two_gates_that_come_to_one_key_are_one_gate(runtime, on):
    gates = [Lock("account:{source}", wait=0), Lock("account:{target}", wait=0)]

    @step(gates=gates * (on == "step"))
    async def move(source: str, target: str) -> None: ...

    @reactor(gates=gates * (on == "reactor"))
    def transfer(source: str, target: str):
        move(source, target)

    assert (await transfer.run("x", "x")).status == "completed"
    assert await runtime.gates() == ()


@at_every_depth
@pytest.mark.parametrize(
    ("key", "error"),
    [
        ("{value.missing}", AttributeError),
        (lambda value: 1 / 0, ZeroDivisionError),
        (lambda: None, TypeError),
    ],
    ids=["attribute", "raises", "none"],
)
async def test_a_key_that_cannot_be_computed_fails_a_step_that_never_began(
    runtime, ledger, key, error, depth
):
    b = ledger.step("b", gates=[Lock("fine"), Lock(key)], retry=Retry(delay=3600))
    outcome = await depth.wrap(chain(ledger.step("a"), b)).run()
    assert (outcome.path, type(outcome.error)) == (f"{depth.prefix}b", error)
    assert depth.events(ledger) == ["run a", "undo a"]
    assert await runtime.gates() == ()


async def test_a_childs_key_that_cannot_be_computed_fails_the_child(runtime, ledger):
    child = chain(ledger.step("b"), name="child", gates=[Lock(lambda: 1 / 0)])
    assert (await chain(ledger.step("a"), child).run()).path == "child"
    assert ledger.events == ["run a", "undo a"]


async def test_a_reactors_key_that_cannot_be_computed_fails_the_run(site, ledger):
    @reactor(gates=[OrderedLock("{tags[zone]}")])
    def saga(tags: dict[str, str]):
        ledger.step("a")()

    outcome = await site.run(saga, {})
    assert (outcome.status, outcome.path, ledger.events) == ("failed", "saga", [])
    assert "zone" in str(outcome.error)


async def test_text_that_is_not_valid_unicode_cannot_harm_the_store(runtime, ledger):
    outcome = await chain(ledger.step("a"), ledger.step("b", gates=[exactly("\ud800")])).run()
    assert (outcome.status, ledger.in_place) in [("completed", ["a", "b"]), ("failed", [])]
    assert await admits(runtime, exactly("k"))


@pytest.mark.parametrize("on", ["reactor", "child", "step"])
async def test_a_key_is_computed_once_for_retries_recoveries_and_hooks(open_runtime, ledger, on):
    serial, hold, seen = itertools.count(), Hold(), []
    gates = [Lock(lambda: f"k{next(serial)}")]
    flaky = times(1, OSError())

    async def look():
        async with open_runtime() as observer:
            seen.extend(gate.key for gate in await observer.gates())

    async def work():
        await look()
        await flaky()
        await hold()

    a = ledger.step("a", run=work, undo=look, retry=Retry(delay=0), gates=gates * (on == "step"))
    saga = chain(a, gates=gates * (on != "step"))
    saga = chain(saga, name="parent") if on == "child" else saga
    await cut_off(open_runtime, saga, at=hold)
    async with elsewhere(open_runtime, saga) as run:
        await run.recover()
        await run.undo()
    assert seen == ["k0"] * 4


async def test_a_secret_in_a_key_is_not_shown(runtime):
    hold = Hold()

    @step
    async def stay() -> None:
        await hold()

    @reactor(gates=[Lock("token:{token}", wait=0)])
    def saga(token: Secret[str]):
        stay()

    task = launch(saga, "hunter2")
    await reach(hold, task)
    with pytest.raises(Busy) as refusal:
        await saga.run("hunter2")
    shown = f"{refusal.value} {await runtime.gates()}"
    hold.release()
    await task
    assert "hunter2" not in shown


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Lock(""), "format string or a function"),
        (lambda: Lock("k", wait=-1), "wait="),
        (lambda: Semaphore("k", 0), "limit="),
        (lambda: OrderedLock("k", stall_timeout=0), "stall_timeout="),
        (lambda: Lock("{unclosed"), "Double a brace"),
        (lambda: Lock(lambda acount: acount), "`acount`"),
        (lambda: "k", "takes gates"),
    ],
    ids=["empty", "wait", "limit", "stall", "brace", "parameter", "not-a-gate"],
)
def test_mistakes_are_caught_at_definition(ledger, make, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        ledger.step("a", gates=[make()])
