"""A map whose items each have a secret."""

from dataclasses import dataclass

import pytest

from asyncreactor import Secret, reactor, step
from asyncreactor.values import masking


@pytest.fixture
def url():
    return "memory://"


@dataclass
class Payee:
    note: str
    iban: Secret[str]


@step
async def pay(payee: Payee) -> None:
    pass


@reactor
def payout(payees: list[Payee]) -> None:
    pay.map(payees)


@pytest.mark.parametrize("count", [3, 200])
async def test_each_secret_is_read_once_and_an_item_that_quotes_one_is_hidden(
    runtime, monkeypatch, count
):
    texts, read = masking._texts, []
    monkeypatch.setattr(masking, "_texts", lambda value: read.append(value) or texts(value))
    payees = [Payee("rent", f"PT50-{number:04}") for number in range(count)]
    payees[1].note = "or to PT50-0002"

    run = runtime.get((await payout.run(payees)).run_id)

    assert read.count("PT50-0002") < 5
    nodes = {node.path: node for node in (await run.inspect(path="pay", limit=2)).nodes}
    assert "rent" in str(nodes["pay[0]"].arguments)
    assert "PT50" not in str(nodes["pay[1]"].arguments)
