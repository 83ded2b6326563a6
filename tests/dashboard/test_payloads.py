"""Forms that are made from a payload's type."""

import enum
import re
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, TypedDict

import pydantic
import pytest

from asyncreactor import Secret, interrupt, reactor
from tests.dashboard import shop
from tests.dashboard.helpers import actions_of, part_of


@pytest.fixture
def url():
    return "memory://"


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(TypedDict):
    street: str
    floor: int | None


@dataclass
class Parcel:
    to: Address
    speed: Speed
    tags: list[str] = field(default_factory=list)


class Refund(pydantic.BaseModel):
    refund_id: str = pydantic.Field(alias="refundId")
    amount: Decimal


async def submit(client, typed, action="resume", **fields):
    form = {"as": "fields", "once": "1", "path": "review", **fields, **typed}
    headers = {"accept": "application/json"}
    return (await client.post(f"/runs/r/{action}", data=form, headers=headers)).json()["message"]


@pytest.mark.parametrize(
    ("kind", "typed", "expected"),
    [
        (None, {}, None),
        (str, {"": " 007 "}, " 007 "),
        (float, {"": "1.5"}, 1.5),
        (int | None, {"": ""}, None),
        (date, {"": "2031-01-31"}, date(2031, 1, 31)),
        (Secret[str], {"": "hunter2"}, "hunter2"),
        (Any, {"": '{"a": [1]}'}, {"a": [1]}),
        (int | str, {"": '"7"'}, "7"),
        (
            Parcel,
            {".to.street": "Rua 1", ".to.floor": "", ".speed": '"fast"', ".tags": ""},
            Parcel({"street": "Rua 1", "floor": None}, Speed.FAST),
        ),
        (
            Refund,
            {".refundId": "1", ".amount": "12345678901234567.891"},
            Refund(refundId="1", amount=Decimal("12345678901234567.891")),
        ),
    ],
)
async def test_what_is_typed_becomes_the_payload(client, runtime, kind, typed, expected):
    await reactor(name="saga")(lambda: interrupt("review", kind)).using(id="r").run()
    page = await client.get("/runs/r")
    form = re.search(r'<form id="fields-resume.*?</form>', page.text, re.S)[0]
    assert re.findall(r'name="payload([^"]*)"', form) == list(typed)
    assert ('type="password"' in form) == (expected == "hunter2")

    message = await submit(client, {f"payload{place}": text for place, text in typed.items()})

    assert message["title"] == "The payload was accepted"
    assert (await runtime.get("r").result()).value == expected


async def test_all_errors_come_at_once_and_an_empty_field_spends_no_attempt(client):
    await shop.refund.using(id="r").run()
    typed = {"payload.amount": "lots", "payload.days": "0"}
    for more, places, left in [
        ({}, ["amount", "approved", "days"], 3),
        ({"payload.approved": "true"}, ["amount", "days"], 2),
    ]:
        problems = (await submit(client, typed | more))["problems"]
        assert sorted(place.removeprefix("payload.") for place, _ in problems) == places
        assert f"{left} attempts left" in part_of(await client.get("/runs/r"), "question-review")


async def test_a_form_that_is_sent_twice_leaves_one_message(client, runtime):
    await shop.cart.using(id="r").start()
    assert "send" in actions_of(await client.get("/runs/r"))
    titles = [
        (await submit(client, {"payload": "tea"}, "send", name="item"))["title"] for _ in "ab"
    ]
    assert titles == ["The message was sent", "This message had been sent already"]
    assert (await runtime.get("r").inspect()).unapplied == ("item",)
