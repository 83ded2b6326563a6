"""Hooks, retries and recoveries get values as they first were."""

import itertools

import pytest

from asyncreactor import Retry, reactor, step, transform
from tests.running.harness import at_every_depth, chain, cut_off, elsewhere
from tests.support.ledger import Hold


@at_every_depth
async def test_hooks_see_no_later_mutation(runtime, depth):
    seen = {}

    @step
    async def source() -> list[str]:
        return ["given"]

    @step
    async def pack(items: list[str]) -> dict[str, list[str]]:
        items.append("by pack")
        return {"box": ["packed"]}

    @pack.undo
    async def unpack(result, items):
        seen["undo"] = result, items

    @step
    async def spoil(packed: dict[str, list[str]], items: list[str]) -> None:
        packed["box"].append("by spoil")
        items.append("by spoil")
        raise ValueError

    @spoil.compensate
    async def unspoil(error, items, packed):
        seen["compensate"] = packed, items

    @reactor
    def flow():
        items = source()
        spoil(pack(items), items)

    await depth.wrap(flow).run()
    original = ({"box": ["packed"]}, ["given"])
    assert seen == {"undo": original, "compensate": original}


async def test_a_result_is_fixed_when_the_step_returns(runtime):
    shared = [1]

    @step
    async def first() -> list[int]:
        return shared

    @step
    async def meddle() -> None:
        shared.append(2)

    @reactor
    def flow():
        result = first()
        meddle.options(after=[result])()
        return result

    assert (await flow.run()).unwrap() == [1]


async def test_every_attempt_and_element_gets_its_own_arguments(runtime):
    seen = []

    @step(retry=Retry(attempts=2, delay=0))
    async def drain(item: list[int], common: list[int]) -> None:
        seen.append((item.pop(), common.pop()))
        raise ValueError

    @reactor
    def flow(items: list[list[int]], common: list[int]):
        drain.map(items, args={"common": common}, atomic=False)

    items, common = [[1], [2]], [9]
    await flow.run(items, common)
    assert sorted(seen) == [(1, 9), (1, 9), (2, 9), (2, 9)]
    assert (items, common) == ([[1], [2]], [9])


@at_every_depth
@pytest.mark.parametrize("action", ["recover", "undo"])
async def test_a_transform_is_evaluated_once(open_runtime, ledger, depth, action):
    tickets, hold, seen = itertools.count(100), Hold(), []

    @step(retry=Retry(attempts=2, delay=0))
    async def book(ticket: int) -> None:
        seen.append(("run", ticket))
        if len(seen) == 1:
            raise ValueError
        await hold()

    book.undo(lambda result, ticket: seen.append(("undo", ticket)))
    book.compensate(lambda error, ticket: seen.append(("compensate", ticket)))

    @reactor
    def inner():
        book(transform(lambda _: next(tickets), ledger.step("a")()))

    flow = depth.wrap(chain(inner, ledger.step("z", run=ValueError())))
    await cut_off(open_runtime, flow, at=hold)
    async with elsewhere(open_runtime, flow) as run:
        await getattr(run, action)()

    after = ["run", "undo"] if action == "recover" else ["compensate"]
    assert seen == [(verb, 100) for verb in ["run", "run", *after]]


@pytest.mark.parametrize("into", ["child", "source", "args"])
async def test_a_transform_into_a_child_or_a_map_is_evaluated_once(open_runtime, into):
    tickets, hold, seen = itertools.count(100), Hold(), []

    @step
    async def book(index: int, ticket: int | None = None) -> None:
        seen.append(ticket or index)
        await hold()

    @reactor
    def child(ticket: int):
        book.options(name="again", after=[book(ticket)])(ticket)

    @reactor
    def flow(seed: int):
        ticket = transform(lambda _: next(tickets), seed)
        if into == "child":
            child(ticket)
        elif into == "source":
            book.map(transform(lambda n: [n, n], ticket), concurrency=1)
        else:
            book.map([1, 2], args={"ticket": ticket}, concurrency=1)

    await cut_off(open_runtime, flow, 0, at=hold)
    async with elsewhere(open_runtime, flow) as run:
        (await run.recover()).unwrap()
    assert seen == [100, 100, 100]


async def test_a_childs_default_input_is_copied_for_each_reader(runtime):
    @step
    async def tag(tags):
        tags.append("seen")
        return tags

    @reactor
    def child(item, tags=[]):  # noqa: B006
        return tag(tags)

    flow = reactor(name="flow")(lambda: child.map([1, 2]))
    assert (await flow.run()).unwrap() == [["seen"], ["seen"]]
