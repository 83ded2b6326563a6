"""A web client goes away in the middle of a step, over a real socket."""

import asyncio
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import anyio
import pytest
from fastapi import FastAPI, Request
from starlette.middleware.base import BaseHTTPMiddleware

from asyncreactor import Cancelled
from tests.aborts.helpers import chain
from tests.support.ledger import Hold
from tests.support.servers import HOST
from tests.support.waiting import eventually, library_tasks
from tests.support.web import serving


class CancelOnDisconnect:
    """Cancels the application when the client hangs up, which uvicorn does not do by itself."""

    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        async with anyio.create_task_group() as group:
            group.start_soon(self.app, scope, anyio.sleep_forever, send)
            while (await receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()
        return None


async def pass_through(request: Request, call_next):
    return await call_next(request)


@pytest.fixture
async def loop_turns(monkeypatch):
    """Counts callbacks scheduled on the loop in a quiet moment. A busy loop has thousands."""
    loop = asyncio.get_running_loop()

    async def count():
        calls, call_soon = [], loop.call_soon
        with monkeypatch.context() as patch:
            patch.setattr(loop, "call_soon", lambda *a, **k: calls.append(1) or call_soon(*a, **k))
            await asyncio.sleep(0.2)
        return len(calls)

    return count


async def test_a_disconnect_behind_base_http_middleware(open_runtime, ledger, loop_turns):
    hold, cleanup = Hold(), Hold()

    async def b():
        try:
            await hold()
        finally:
            with anyio.CancelScope(shield=True):
                await cleanup()

    saga = chain(*ledger.steps("a b c", b=b))
    runtime = open_runtime()

    @asynccontextmanager
    async def lifespan(app):
        async with runtime:
            yield

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(BaseHTTPMiddleware, dispatch=pass_through)
    app.add_middleware(CancelOnDisconnect)

    @app.post("/checkout")
    async def checkout():
        return (await saga.using(id="run-1").run()).status

    async with serving(app) as address:
        await chain(ledger.step("warm"), name="warm").run()
        idle = library_tasks()
        _, client = await asyncio.open_connection(HOST, urlsplit(address).port)
        client.write(b"POST /checkout HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\n\r\n")
        await hold.reached()
        client.close()

        await cleanup.reached()
        assert await loop_turns() < 500
        cleanup.release()

        run = runtime.get("run-1")
        assert (await run.result(timeout=10)).interrupted == ("b",)
        await eventually(lambda: library_tasks() == idle)
        assert ledger.drain() == ["run warm", "run a", "run b"]
        async with asyncio.timeout(10):  # A lease that was still held would take 30 s to lapse.
            assert isinstance(await run.undo(), Cancelled)
        assert ledger.drain() == ["compensate b", "undo a"]
