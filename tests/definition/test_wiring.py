"""What a reactor body may pass to its nodes and return to its caller."""

from dataclasses import dataclass

import pytest

from asyncreactor import Failure, Success, current_step, reactor, step, transform


@dataclass
class Basket:
    owner: str
    prices: dict[str, list[int]]


@step
async def echo(value):
    return value


@step
async def where() -> str:
    return current_step().path


async def test_fn_is_the_bare_function():
    async def double(number: int) -> int:
        return 2 * number

    assert step(double).fn is double
    assert await step(double).fn(4) == 8


async def test_the_body_runs_once_at_definition(runtime):
    bodies = []

    @reactor
    def once(value: int):
        bodies.append("ran")
        return echo(value)

    assert bodies == ["ran"]
    assert [(await once.run(n)).unwrap() for n in (1, 2)] == [1, 2]
    assert bodies == ["ran"]


async def test_attributes_keys_and_transforms_reach_into_values(runtime):
    @step
    async def load() -> Basket:
        return Basket("ada", {"tea": [3, 4]})

    @reactor
    def plumbing(tip: int):
        basket = load()
        total = transform(lambda prices, extra: sum(prices) + extra, basket.prices["tea"], tip)
        return echo([basket.owner, basket.prices["tea"][-1], total, transform(str, total)])

    assert (await plumbing.run(1)).unwrap() == ["ada", 4, 8, "8"]


@pytest.mark.parametrize("field", ["name", "path", "node", "value", "id", "key", "source"])
async def test_a_ref_has_no_attributes_that_shadow_a_field(runtime, field):
    record = dataclass(type("Record", (), {"__annotations__": {field: str}}))

    @reactor
    def reach(given: record):
        return echo(getattr(given, field))

    assert (await reach.run(record("mine"))).unwrap() == "mine"


async def test_arguments_mix_refs_and_constants_in_containers(runtime):
    @reactor
    def mixed(n: int):
        return echo({"list": [n, 2], "tuple": (n, {"deep": n}), "constant": "x"})

    expected = {"list": [7, 2], "tuple": (7, {"deep": 7}), "constant": "x"}
    assert (await mixed.run(7)).unwrap() == expected


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (lambda n: None, None),
        (lambda n: n, 7),
        (lambda n: (n, n.real), (7, 7)),
        (lambda n: [n], [7]),
        (lambda n: {"n": [n], "text": transform(str, n)}, {"n": [7], "text": "7"}),
    ],
    ids=["nothing", "ref", "tuple", "list", "dict"],
)
async def test_return_shapes_at_the_top_and_from_a_child(runtime, shape, expected):
    @reactor
    def shaped(n: int):
        return shape(echo(n))

    @reactor
    def parent():
        return echo(shaped(7))

    assert (await shaped.run(7)).unwrap() == expected
    assert (await parent.run()).unwrap() == expected


async def test_a_reactor_without_nodes_returns_its_input(runtime):
    @reactor
    def identity(n: int):
        return n

    assert (await identity.run(3)).unwrap() == 3


async def test_defaults_and_keyword_only_parameters(runtime):
    @step
    async def label(text: str, *, prefix: str = "#", suffix: str = "!") -> str:
        return prefix + text + suffix

    @reactor
    def greet(text: str = "hi", *, suffix: str = "?"):
        return label(text, suffix=suffix)

    @reactor
    def parent():
        return greet()

    assert (await greet.run()).unwrap() == "#hi?"
    assert (await greet.run(text="yo", suffix=".")).unwrap() == "#yo."
    assert (await parent.run()).unwrap() == "#hi?"


async def test_names_come_from_the_function_the_decorator_or_options(runtime):
    titled = step(name="titled")(where.fn)

    @reactor(name="kid")
    def child():
        return where()

    @reactor
    def named():
        return [
            where(),
            where.options(name="again")(),
            titled(),
            child(),
            child.options(name="twin")(),
        ]

    assert (await named.run()).unwrap() == ["where", "again", "titled", "kid.where", "twin.where"]


async def test_one_run_cannot_change_a_constant_for_the_next(runtime):
    @step
    async def grow(items: list[int]) -> int:
        items.append(0)
        return len(items)

    @reactor
    def constant():
        return grow([1, 2])

    assert [(await constant.run()).unwrap() for _ in range(2)] == [3, 3]


async def test_a_missing_key_fails_its_consumer(runtime):
    @reactor
    def lookup(table: dict[str, int]):
        return echo(table["wanted"])

    assert isinstance(await lookup.run({"wanted": 1}), Success)
    outcome = await lookup.run({})
    assert isinstance(outcome, Failure)
    assert outcome.step == "echo"
    assert isinstance(outcome.error, KeyError)
