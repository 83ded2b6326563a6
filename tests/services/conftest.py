"""The example shop as a real process, with its partners served by the test."""

import asyncio
import runpy
import socket
from contextlib import AsyncExitStack

import httpx
import pytest
from aiohttp import web

from tests.support.ledger import Hold
from tests.support.processes import ROOT
from tests.support.servers import HOST, free_port
from tests.support.waiting import eventually

SHOP = ROOT / "docs" / "examples" / "shop"


class Partners:
    """The example's bank and courier, which a test can make slow to answer."""

    def __init__(self):
        self.calls = []
        self._holds = {}
        self.app = runpy.run_path(SHOP / "partners.py")["create_app"]()
        self.app.middlewares.append(self._watch)

    def hold(self, call):
        """Apply calls such as "PUT parcels", but keep back their replies."""
        self._holds[call] = Hold()
        return self._holds[call]

    def release(self):
        for hold in self._holds.values():
            hold.release()

    async def books(self):
        return (await self.client.get("/")).json()

    async def are_clear(self):
        return not any((await self.books()).values())

    @web.middleware
    async def _watch(self, request, handler):
        if request.method == "GET":
            return await handler(request)
        call = f"{request.method} {request.match_info['book']}"
        self.calls.append(call)
        response = await handler(request)
        if call in self._holds:
            await self._holds[call]()
        return response


@pytest.fixture
async def partners():
    partners = Partners()
    runner = web.AppRunner(partners.app)
    await runner.setup()
    listener = socket.create_server((HOST, 0))
    await web.SockSite(runner, listener).start()
    partners.url = f"http://{HOST}:{listener.getsockname()[1]}"
    async with httpx.AsyncClient(base_url=partners.url, trust_env=False) as partners.client:
        yield partners
    partners.release()
    await runner.cleanup()


class Shop:
    def __init__(self, process, client):
        self.process = process
        self.client = client

    async def order(self, key, cents=900, country="PT"):
        order = {"cents": cents, "country": country}
        return await self.client.post("/orders", json=order, headers={"Idempotency-Key": key})

    async def pickup(self, parcel, driver="Ada"):
        return await self.client.post(f"/webhooks/pickup/{parcel}", json={"driver": driver})

    async def reaches(self, key, status):
        async def has_status():
            return (await self.order(key)).json().get("status") == status

        await eventually(has_status, interval=0.05)

    async def is_listening(self):
        assert self.process.returncode is None, self.process.output
        try:
            _, connection = await asyncio.open_connection(HOST, self.client.base_url.port)
        except OSError:
            return False
        connection.close()
        return True


@pytest.fixture
async def start_shop(partners, processes, url, namespace):
    async def start(framework, **settings):
        port = free_port()
        settings = {"port": port, "partners": partners.url, "namespace": namespace} | settings
        env = {f"SHOP_{name.upper()}": str(value) for name, value in settings.items()}
        env |= {"ASYNCREACTOR_URL": url, "no_proxy": HOST}
        process = await processes.python(SHOP / f"{framework}_service.py", env=env)
        client = httpx.AsyncClient(base_url=f"http://{HOST}:{port}", timeout=60, trust_env=False)
        shop = Shop(process, await stack.enter_async_context(client))
        await eventually(shop.is_listening, interval=0.05)
        return shop

    async with AsyncExitStack() as stack:
        yield start
