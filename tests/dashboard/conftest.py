import pytest

from asyncreactor.dashboard import actions
from tests.dashboard.helpers import client_of, with_every_action


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """However slow the machine is, a reply comes after its action."""
    monkeypatch.setattr(actions, "PATIENCE", 60)


@pytest.fixture
async def client(runtime):
    """A user of the dashboard's own pages, who may do anything."""
    async with client_of(with_every_action(runtime)) as client:
        client.headers["Sec-Fetch-Site"] = "same-origin"
        yield client
