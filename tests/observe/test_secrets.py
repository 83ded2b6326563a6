"""Secrets reach the steps that need them, and nothing that is shown."""

import dataclasses
import logging
import socket
import traceback
from typing import Annotated, Literal

import pydantic
import pytest
from msgspec import Meta

from asyncreactor import (
    Fail,
    Halt,
    InvalidInput,
    InvalidPayload,
    Lock,
    Retry,
    Runtime,
    Secret,
    StoreUnavailable,
    Worker,
    events,
    interrupt,
    reactor,
    step,
    transform,
)
from tests.observe.helpers import Heard, Spans
from tests.support.sagas import RUN_ID
from tests.support.servers import HOST, RedisServer

PIN = "hunter2-" + "4921"  # In two parts, because tracebacks quote source lines.
MASK = "********"


@dataclasses.dataclass
class Card:
    holder: str
    pin: Secret[str]


def spelled_out(value):
    """All the text that a listener or a reader of a report could get out of a value."""
    if isinstance(value, BaseException):
        return "".join(traceback.format_exception(value)) + repr(value) + repr(vars(value))
    if dataclasses.is_dataclass(value):
        return spelled_out([getattr(value, field.name) for field in dataclasses.fields(value)])
    if isinstance(value, dict):
        return spelled_out(list(value.items()))
    return " ".join(map(spelled_out, value)) if isinstance(value, list | tuple) else repr(value)


@step(retry=Retry(attempts=2, delay=0))
async def leak(pin: Secret[str]) -> None:
    raise ValueError(f"refused {pin}")


@step
async def leak_card(card: Card) -> None:
    try:
        raise KeyError(card.pin)
    except KeyError as error:
        raise ValueError(f"refused {card}") from error


@step
async def leak_plainly(text: str) -> None:
    raise ValueError(f"refused {text}")


@step
async def leak_in_details(pin: Secret[str]) -> None:
    raise Fail(f"refused {pin}", details={"pin": pin})


@step
async def halt(pin: Secret[str]) -> None:
    raise Halt(f"refused {pin}")


@step
async def issue() -> Secret[str]:
    return PIN


@issue.undo
async def revoke(token: str) -> None:
    raise OSError(f"cannot revoke {token}")


@step(gates=[Lock("pin:{pin}")])
async def guarded(pin: Secret[str]) -> None:
    pass


@step
async def ignore(value) -> None:
    pass


SHAPES = {
    "argument": lambda card: leak(card.pin),
    "field": lambda card: leak_card(card),
    "unmarked parameter": lambda card: leak_plainly(card.pin),
    "result and undo": lambda card: leak_plainly(issue()),
    "Fail details": lambda card: leak_in_details(card.pin),
    "halt": lambda card: halt(card.pin),
    "transform": lambda card: ignore(transform(int, card.pin)),
    "map": lambda card: leak.map([card.pin]),
    "partial map": lambda card: ignore(leak.map([card.pin], atomic=False)),
    "spawn": lambda card: ignore(leak.spawn(card.pin)),
    "gate key": lambda card: guarded(card.pin),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_logs_events_spans_and_reports(caplog, shape):
    caplog.set_level(logging.DEBUG, "asyncreactor")
    heard, spans = Heard(), Spans()

    @reactor
    def saga(card: Card):
        SHAPES[shape](card)

    async with Runtime("memory://", listeners=[heard, spans.listener()]) as runtime:
        async with Worker(runtime):
            await saga.using(id=RUN_ID).run(Card("Ada", PIN))
        report = await runtime.get(RUN_ID).inspect()
    shown = {
        "log": caplog.text,
        "events": spelled_out(heard),
        "spans": "".join(span.to_json() for span in spans.all),
        "report": spelled_out(report),
    }
    assert [where for where, text in shown.items() if PIN in text] == []
    assert heard.of(events.RunEnded)
    assert MASK in shown["report"]
    assert MASK in shown["events"] or shape == "halt"


async def test_the_step_and_its_caller_get_the_real_value(runtime):
    @reactor
    def saga(card: Card):
        leak(card.pin)

    assert str((await saga.run(Card("Ada", PIN))).error) == f"refused {PIN}"


@dataclasses.dataclass
class Checked:
    pin: Secret[str]

    def __post_init__(self):
        raise ValueError(f"{self.pin} is too easy")


@dataclasses.dataclass
class Wallet:
    card: Card

    def __post_init__(self):
        raise ValueError(f"{self.card} has expired")


@dataclasses.dataclass
class Drawer:
    cards: list[Card] | None

    def __post_init__(self):
        raise ValueError(f"{self.cards} have expired")


@dataclasses.dataclass
class Login:
    password: str

    def __post_init__(self):
        raise ValueError(f"{self.password} is too easy")


class Model(pydantic.BaseModel):
    pin: Secret[str]

    @pydantic.field_validator("pin")
    @classmethod
    def refuse(cls, pin):
        raise ValueError(f"{pin} is too easy")


class Outer(pydantic.BaseModel):
    inner: Model


BAD_VALUES = {
    "type": (Secret[int], PIN),
    "constraint": (Secret[Annotated[str, Meta(max_length=4)]], PIN),
    "literal": (Secret[Literal["a", "b"]], PIN),
    "union": (Secret[int] | None, PIN),
    "dict key": (Secret[dict[str, int]], {PIN: "x"}),
    "__post_init__": (Checked, {"pin": PIN}),
    "nested field": (Wallet, {"card": {"holder": "Ada", "pin": PIN}}),
    "field in a list": (Drawer, {"cards": [{"holder": "Ada", "pin": PIN}]}),
    "whole object": (Secret[Login], {"password": PIN}),
    "pydantic": (Model, {"pin": PIN}),
    "nested pydantic": (Outer, {"inner": {"pin": PIN}}),
}


@pytest.mark.parametrize("case", BAD_VALUES)
async def test_validation_errors(case):
    annotation, value = BAD_VALUES[case]

    @reactor
    def takes(given: annotation):
        ignore(None)

    @reactor
    def asks():
        interrupt("given", annotation)

    async with Runtime("memory://") as runtime:
        with pytest.raises(InvalidInput, match="given") as as_input:
            await takes.run(value)
        with pytest.raises(InvalidPayload, match="given") as as_payload:
            await runtime.get((await asks.run()).run_id).resume("given", value)
    assert PIN not in spelled_out([as_input.value, as_payload.value])


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "template",
    [
        "redis://:{pin}@{host}:{port}",
        "redis://user:{pin}@{host}:{port}/2",
        "rediss://{host}:{port}?password={pin}",
        "unix://user:{pin}@{folder}/absent.sock",
        "redis+cluster://:{pin}@{host}:{port}",
        "redis+sentinel://{host}:{port}/main?sentinel_password={pin}",
        "redis://:{pin}@{host}:{port}?partitions=none",
        "redis://:{pin}@{host}:port",
        "redis://:{pin}/x@{host}:{port}",
        "redis:/:{pin}@{host}:{port}",
        "postgres://user:{pin}@{host}:{port}/db",
        "sqlite://user:{pin}@{host}/runs.db",
        "sqlite:///{folder}/runs.db?password={pin}",
    ],
)
async def test_passwords_in_urls_that_fail(template, closed_port, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    url = template.format(pin=PIN, host=HOST, port=closed_port, folder=tmp_path)
    with pytest.raises((ValueError, StoreUnavailable)) as raised:
        async with Runtime(url):
            pass
    assert PIN not in spelled_out(raised.value) + caplog.text


async def test_the_password_of_a_store_that_goes_away(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)

    @step
    async def pull_the_plug() -> None:
        server.kill()

    @reactor
    def saga():
        pull_the_plug()

    with RedisServer(tmp_path, requirepass=PIN) as server:
        with pytest.raises(StoreUnavailable) as refused:
            async with Runtime(server.url.replace(PIN, f"{PIN}-not")):
                pass
        async with Runtime(server.url, lease_ttl=0.6) as runtime:
            with pytest.raises(StoreUnavailable, match=r":\*\*\*@") as lost:
                await saga.run()
            shown = [runtime, runtime.get(RUN_ID), Worker(runtime), refused.value, lost.value]
    assert PIN not in spelled_out(shown) + caplog.text


async def test_a_secret_stays_masked_in_the_run_that_it_is_spawned_into(runtime):
    @step
    async def use(key: str) -> int:
        return len(key)

    @reactor
    def flow(key: Secret[str]):
        return use.spawn(key)

    async with Worker(runtime):
        child = (await flow.run("hunter2")).unwrap()
    assert child.unwrap() == 7
    assert "hunter2" not in repr(await runtime.get(child.run_id).inspect())
