"""The shop on aiohttp. Start partners.py, and then `python aiohttp_service.py`.

With `handler_cancellation`, a client that goes away aborts its order, and the worker undoes it.
"""

from collections.abc import AsyncIterator
from typing import Any

import orders
from aiohttp import web

from asyncreactor import Worker

routes = web.RouteTableDef()


async def lifespan(app: web.Application) -> AsyncIterator[None]:
    async with orders.runtime, Worker(orders.runtime, grace=orders.GRACE):
        yield


async def json_of(request: web.Request) -> Any:
    try:
        return await request.json()
    except ValueError as error:
        raise web.HTTPUnprocessableEntity(text=f"the body is not JSON: {error}") from None


@routes.post("/orders")
async def place(request: web.Request) -> web.Response:
    key = request.headers.get("Idempotency-Key", "")
    status, body = await orders.place(key, await json_of(request))
    return web.json_response(body, status=status)


@routes.post("/webhooks/pickup/{parcel}")
async def picked_up(request: web.Request) -> web.Response:
    status, body = await orders.picked_up(request.match_info["parcel"], await json_of(request))
    return web.json_response(body, status=status)


app = web.Application()
app.add_routes(routes)
app.cleanup_ctx.append(lifespan)

if __name__ == "__main__":
    web.run_app(
        app,
        host="127.0.0.1",
        port=orders.PORT,
        handler_cancellation=True,
        shutdown_timeout=orders.GRACE,
    )
