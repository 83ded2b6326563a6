import pytest

from asyncreactor.dashboard import actions, create_dashboard
from tests.dashboard.helpers import anyone, client_of


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """However slow the machine is, a reply comes after its action."""
    monkeypatch.setattr(actions, "PATIENCE", 60)


@pytest.fixture
async def client(runtime):
    """A user of the dashboard's own pages, who may do anything."""
    async with client_of(create_dashboard(runtime, anyone)) as client:
        client.headers["Sec-Fetch-Site"] = "same-origin"
        yield client
