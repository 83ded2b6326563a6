"""Wiring mistakes are refused where they are made, with the name of what is wrong."""

import pytest

from asyncreactor import DefinitionError, Lock, ReactorError, Retry, reactor, step


@step
async def fetch(number: int) -> int:
    return number


@step
async def add(left: int, right: int) -> int:
    return left + right


@reactor
def inner(number: int):
    return fetch(number)


def refusal(body):
    with pytest.raises(DefinitionError) as caught:
        reactor(name="billing")(body)
    return str(caught.value)


def test_definition_errors_are_reactor_errors():
    assert issubclass(DefinitionError, ReactorError)


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: (fetch(1), fetch(2)), "fetch"),
        (lambda: (inner(1), inner(2)), "inner"),
        (lambda: (fetch(1), fetch.map([1])), "fetch"),
        (lambda: (fetch(1), add.options(name="fetch")(1, 2)), "fetch"),
    ],
    ids=["step", "child", "map", "renamed"],
)
def test_a_duplicate_name_shows_how_to_rename(use, name):
    message = refusal(lambda: use())
    assert "billing" in message
    assert name in message
    assert "name=" in message


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: add(1), ["add", "right"]),
        (lambda: add(1, 2, rihgt=3), ["add", "rihgt"]),
        (lambda: add(1, 2, 3), ["add"]),
        (lambda: add(1, left=2), ["add", "left"]),
        (lambda: inner(), ["inner", "number"]),
        (lambda: inner(1, extra=2), ["inner", "extra"]),
        (lambda: add.map([1]), ["add", "right"]),
        (lambda: add.map([1], args={"right": 1, "up": 2}), ["add", "up"]),
        (lambda: add.map([1], args={"left": 1, "right": 2}), ["add", "left"]),
    ],
    ids=[
        "missing",
        "unknown",
        "too-many",
        "twice",
        "child-missing",
        "child-unknown",
        "map-missing",
        "map-unknown",
        "map-element-in-args",
    ],
)
def test_wrong_arguments_name_the_node_and_the_parameter(use, words):
    message = refusal(lambda: use())
    assert [word for word in ["billing", *words] if word not in message] == []


@pytest.mark.parametrize("kind", ["undo", "compensate"])
def test_a_hook_cannot_ask_for_a_parameter_the_step_lacks(kind):
    @step
    async def charge(amount: int) -> int:
        return amount

    async def hook(first, amuont): ...

    with pytest.raises(DefinitionError) as caught:
        getattr(charge, kind)(hook)
    assert all(word in str(caught.value) for word in ("charge", "amuont", "amount"))


@pytest.mark.parametrize("kind", ["undo", "compensate"])
def test_a_step_has_one_hook_of_each_kind(kind):
    @step
    async def charge(amount: int) -> int:
        return amount

    async def hook(first): ...

    async def other(first): ...

    assert getattr(charge, kind)(hook) is hook
    with pytest.raises(DefinitionError, match="charge") as caught:
        getattr(charge, kind)(other)
    assert kind in str(caught.value)


@pytest.mark.parametrize(
    "use",
    [
        lambda ref: add(ref, 1),
        lambda ref: add(ref.real, 1),
        lambda ref: add([{"deep": (ref,)}], 1),
        lambda ref: add.options(after=[ref])(1, 1),
        lambda ref: add.map(ref, args={"right": 1}),
        lambda ref: inner(ref),
        lambda ref: ref,
    ],
    ids=["argument", "attribute", "nested", "after", "source", "child", "returned"],
)
def test_a_ref_from_another_reactor_is_refused(use):
    leaked = []

    @reactor
    def elsewhere():
        leaked.append(fetch(1))

    message = refusal(lambda: use(leaked[0]))
    assert "billing" in message
    assert "elsewhere" in message


async def awaits(ref):
    await ref


MISUSES = {
    "if": lambda ref: 1 if ref else 2,
    "not": lambda ref: not ref,
    "for": lambda ref: [item for item in ref],  # noqa: C416
    "in": lambda ref: 1 in ref,
    "len": len,
    "==": lambda ref: ref == 1,
    "!=": lambda ref: ref != 1,
    "<": lambda ref: ref < 1,
    "+": lambda ref: ref + 1,
    "reflected *": lambda ref: 2 * ref,
    "/": lambda ref: ref / 2,
    "negation": lambda ref: -ref,
    "int": int,
    "f-string": lambda ref: f"order {ref}",
    "str": str,
    "await": lambda ref: awaits(ref).send(None),
}


@pytest.mark.parametrize("misuse", MISUSES.values(), ids=MISUSES)
@pytest.mark.parametrize("reach", [lambda ref: ref, lambda ref: ref.total], ids=["ref", "attr"])
def test_a_ref_is_not_a_value(misuse, reach):
    def body():
        misuse(reach(fetch(1)))

    message = refusal(body)
    assert "billing" in message
    assert "fetch" in message


def test_branching_on_an_input_names_it_and_points_to_switch():
    def body(order):
        if order.express:
            fetch(1)

    message = refusal(body)
    assert "order.express" in message
    assert "switch" in message


def test_a_reactor_body_cannot_be_async():
    async def body(): ...

    message = refusal(body)
    assert "billing" in message
    assert "async def" in message


def test_a_step_called_outside_a_reactor_points_to_fn():
    with pytest.raises(DefinitionError, match=r"fetch\.fn"):
        fetch(1)


def test_a_reactor_called_outside_a_reactor_points_to_run():
    with pytest.raises(DefinitionError, match=r"inner\.run"):
        inner(1)


def test_a_failed_definition_leaves_no_reactor_open():
    refusal(lambda: add(1))
    with pytest.raises(DefinitionError, match=r"fetch\.fn"):
        fetch(1)


def test_a_plain_def_cannot_have_a_timeout():
    def crunch(): ...

    with pytest.raises(DefinitionError, match=r"(?s)crunch.*timeout|timeout.*crunch"):
        step(timeout=1)(crunch)
    message = refusal(lambda: step(crunch).options(timeout=1)())
    assert "crunch" in message
    assert "timeout" in message


@pytest.mark.parametrize("decorator", [step, reactor], ids=["step", "reactor"])
def test_a_gate_key_may_only_use_parameters(decorator):
    def debit(account: str): ...

    with pytest.raises(DefinitionError) as caught:
        decorator(gates=[Lock("account:{acount}")])(debit)
    assert "debit" in str(caught.value)
    assert "acount" in str(caught.value)


@pytest.mark.parametrize(
    "use",
    [lambda node: node(1), lambda node: node.map([1]), lambda node: node.spawn(1)],
    ids=["composed", "mapped", "spawned"],
)
def test_only_steps_retry(use):
    message = refusal(lambda: use(inner.options(retry=Retry(attempts=2))))
    assert "inner" in message
    assert "retry" in message


@pytest.mark.parametrize("option", ["concurrency", "batch_size"])
@pytest.mark.parametrize("number", [0, -1])
def test_map_sizes_must_be_positive(option, number):
    assert option in refusal(lambda: fetch.map([1], **{option: number}))


@pytest.mark.parametrize(
    "options",
    [{"attempts": 0}, {"delay": -1}, {"backoff": "quadratic"}, {"jitter": -0.5}],
    ids=lambda options: next(iter(options)),
)
def test_a_senseless_retry_names_the_option(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        Retry(**options)


@pytest.mark.parametrize("options", [{"on_abort": "ignore"}, {"concurrency": 0}], ids=str)
def test_a_senseless_reactor_option_is_named(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        reactor(name="billing", **options)(lambda: fetch(1))


@pytest.mark.parametrize("name", ["a.b", "a[0]", ""])
def test_a_node_name_cannot_look_like_a_path(name):
    assert "name" in refusal(lambda: fetch.options(name=name)(1))


def test_a_maps_other_arguments_go_by_name():
    assert "args= by name" in refusal(lambda: add.map([1], args=[2]))
