"""A FastAPI service that stores an order and starts its saga in one transaction.

It serves until stopped. DATABASE_URL names its database, and ASYNCREACTOR_URL its store. Both are
SQLite files by default.

    pip install '.[sql]' aiosqlite fastapi uvicorn
    python docs/examples/sqlalchemy_service.py &
    curl -X PUT localhost:8000/stock/lamp --json '{"count": 5}'
    curl localhost:8000/orders --json '{"number": "17", "item": "lamp", "count": 2, "card": "4242"}'
    curl localhost:8000/orders/17
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy import ForeignKey, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from asyncreactor import (
    Fail,
    RunConflict,
    RunNotFound,
    Runtime,
    Worker,
    current_step,
    reactor,
    step,
)

engine = create_async_engine(os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///shop.db"))
sessions = async_sessionmaker(engine)


class Base(DeclarativeBase):
    pass


class Stock(Base):
    __tablename__ = "stock"
    item: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int]


class Order(Base):
    __tablename__ = "orders"
    number: Mapped[str] = mapped_column(primary_key=True)
    item: Mapped[str] = mapped_column(ForeignKey(Stock.item))
    count: Mapped[int]
    receipt: Mapped[str | None]


@step(transactional=True)
async def reserve(number: str) -> None:
    """Subtracting is not safe to repeat, and a transactional step never repeats it."""
    session = current_step().session
    order = await session.get_one(Order, number)
    enough = update(Stock).where(Stock.item == order.item, Stock.count >= order.count)
    taken = enough.values(count=Stock.count - order.count).returning(Stock.count)
    if await session.scalar(taken) is None:
        raise Fail("out of stock")


@reserve.undo
async def put_back(result: None, number: str) -> None:
    session = current_step().session
    order = await session.get_one(Order, number)
    stock = update(Stock).where(Stock.item == order.item)
    await session.execute(stock.values(count=Stock.count + order.count))


@step
async def charge(card: str) -> str:
    """Stands for a call to a bank, which is in no transaction and so needs the idempotency key."""
    if card == "0002":
        raise Fail("the card was declined")
    return f"receipt-{current_step().idempotency_key}"


@step(transactional=True)
async def confirm(number: str, receipt: str) -> None:
    order = await current_step().session.get_one(Order, number)
    order.receipt = receipt


@reactor
def fulfil(number: str, card: str) -> None:
    confirm(number, charge.options(after=[reserve(number)], pivot=True)(card))


runtime = Runtime(reactors=[fulfil], database=sessions)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with runtime, Worker(runtime):
        yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


class NewOrder(BaseModel):
    number: str = Field(pattern=r"^[\w-]{1,40}$")
    item: str
    count: int = Field(gt=0, le=1000)
    card: str


@app.post("/orders", status_code=202)
async def place(new: NewOrder) -> dict[str, str]:
    try:
        async with sessions.begin() as session:  # It commits the order and its run, or neither.
            session.add(Order(number=new.number, item=new.item, count=new.count))
            await fulfil.using(id=new.number, session=session).start(new.number, new.card)
    except (IntegrityError, RunConflict):
        raise HTTPException(409, "that number is taken, or there is no such item") from None
    return {"number": new.number}


@app.get("/orders/{number}")
async def show(number: str) -> dict[str, str | None]:
    status = await runtime.get(number).status()
    async with sessions() as session:
        return {"status": status, "receipt": (await session.get_one(Order, number)).receipt}


@app.exception_handler(RunNotFound)
async def not_found(request: Request, error: RunNotFound) -> JSONResponse:
    return JSONResponse({"detail": "there is no such run"}, 404)


@app.put("/stock/{item}")
async def set_stock(item: str, count: Annotated[int, Body(embed=True, ge=0)]) -> None:
    async with sessions.begin() as session:
        await session.merge(Stock(item=item, count=count))


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))
