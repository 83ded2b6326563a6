"""The shop on FastAPI. Start partners.py, and then `python fastapi_service.py`.

uvicorn does not cancel a handler whose client has gone, so that order goes on, and the client
finds it by repeating the request.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import orders
import uvicorn
from fastapi import FastAPI, Header
from fastapi.responses import JSONResponse

from asyncreactor import Worker


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with orders.runtime, Worker(orders.runtime, grace=orders.GRACE):
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/orders")
async def place(
    order: dict[str, Any], idempotency_key: Annotated[str, Header()] = ""
) -> JSONResponse:
    status, body = await orders.place(idempotency_key, order)
    return JSONResponse(body, status)


@app.post("/webhooks/pickup/{parcel}")
async def picked_up(parcel: str, payload: dict[str, Any]) -> JSONResponse:
    status, body = await orders.picked_up(parcel, payload)
    return JSONResponse(body, status)


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=orders.PORT, timeout_graceful_shutdown=orders.GRACE)
