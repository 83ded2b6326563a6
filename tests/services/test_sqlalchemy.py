"""The example that stores an order and starts its saga in one transaction, as a real process."""

from contextlib import suppress

import httpx
import pytest

from tests.database.books import with_driver
from tests.support.postgres_server import new_database, query
from tests.support.processes import ROOT
from tests.support.servers import HOST, free_port
from tests.support.waiting import eventually


@pytest.fixture
def database(postgres_server_url):
    return new_database(postgres_server_url)


@pytest.fixture
async def client(processes, database):
    port = free_port()
    env = {"DATABASE_URL": with_driver(database, "psycopg"), "ASYNCREACTOR_URL": database}
    script = ROOT / "docs" / "examples" / "sqlalchemy_service.py"
    process = await processes.python(script, env=env | {"PORT": str(port)})
    async with httpx.AsyncClient(base_url=f"http://{HOST}:{port}", trust_env=False) as client:

        async def is_stocked():
            assert process.returncode is None, process.output
            with suppress(httpx.ConnectError):
                return (await client.put("/stock/lamp", json={"count": 5})).is_success

        await eventually(is_stocked, interval=0.05)
        yield client


async def test_an_order_has_a_run_if_and_only_if_it_was_stored(client, database):
    async def place(number, **changed):
        order = {"number": number, "item": "lamp", "count": 2, "card": "4242"} | changed
        return (await client.post("/orders", json=order)).status_code

    async def ending(number):
        async def ended():
            shown = (await client.get(f"/orders/{number}")).json()
            return shown["status"] in ("completed", "failed") and shown

        shown = await eventually(ended, interval=0.02)
        return shown["status"], shown["receipt"] is not None

    assert await place("unknown", item="sofa") == 409
    assert (await place("paid"), await ending("paid")) == (202, ("completed", True))
    assert await place("paid") == await place("paid", card="1") == 409
    assert await place("declined", card="0002") == await place("greedy", count=4) == 202
    assert await ending("declined") == await ending("greedy") == ("failed", False)
    assert (await client.get("/orders/unknown")).status_code == 404
    assert query(database, "SELECT count FROM stock") == [(3,)]
