import pytest

from asyncreactor.dashboard import create_dashboard
from tests.dashboard.helpers import anyone, client_of


@pytest.fixture
async def client(runtime):
    """A user of the dashboard's own pages, who may do anything."""
    async with client_of(create_dashboard(runtime, anyone)) as client:
        client.headers["Sec-Fetch-Site"] = "same-origin"
        yield client
