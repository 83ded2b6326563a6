"""Prints what the dashboard of the release on the path answers on the routes of 0.1.0."""

import asyncio
import json
import logging

import httpx

import asyncreactor
from asyncreactor import Runtime, interrupt, reactor, step
from asyncreactor.dashboard import actions, create_dashboard


@step
async def pay(cents: int) -> int:
    return 100 // cents


@pay.undo
async def refund(result: int) -> None:
    if result == 1:
        raise OSError("the bank is down")


@reactor
def payout(amounts: list[int]) -> None:
    pay.map(amounts, concurrency=1)


@reactor
def review() -> int:
    return interrupt("score", int)


READS = [
    *("/runs", "/runs?status=paused&reactor=review&within=1h&limit=1", "/runs?attention=true"),
    *("/runs?limit=0", "/runs?status=lost", "/runs?cursor=x", "/runs/nobody", "/runs/-?id=done"),
    *("/runs/done", "/runs/stuck", "/runs/asked", "/runs/done?path=pay&offset=1&limit=1"),
    *("/runs/done?path=nothing", "/runs/done/undo"),
]
ACTIONS = [
    *("done/again", "done/dismiss", "done/cancel", "done/undo", "done/explode", "nobody/undo"),
    *("stuck/undo", "stuck/recover", "stuck/dismiss", "queued/recover", "idle/cancel"),
]


async def replies(prefix):
    async with Runtime("memory://") as runtime:
        for start in [
            payout.using(id="done").run([5, 10]),
            payout.using(id="stuck").run([100, 0]),
            payout.using(id="queued").start([5]),
            payout.using(id="idle").start([5]),
            review.using(id="asked").run(),
        ]:
            await start
            await asyncio.sleep(0.002)  # Lists are in order of the millisecond.
        transport = httpx.ASGITransport(create_dashboard(runtime, lambda request, action: True))
        headers = {"sec-fetch-site": "same-origin"}
        client = httpx.AsyncClient(transport=transport, base_url="http://here", headers=headers)
        yield await client.get("/api/overview" if prefix else "/")
        for address in READS:
            yield await client.get(prefix + address)
        for action in ACTIONS:
            yield await client.post(f"{prefix}/runs/{action}")
        for payload in ("high", 7, 8):
            form = {"data": {"path": "score", "payload": json.dumps(payload)}}
            body = {"json": {"path": "score", "payload": payload}} if prefix else form
            yield await client.post(f"{prefix}/runs/asked/resume", **body)


async def main():
    logging.disable()
    actions.PATIENCE = 60
    print(asyncreactor.__file__)
    for prefix in ("", "/api"):
        async for reply in replies(prefix):
            told = {name: reply.headers.get(name) for name in ("content-type", "location")}
            told |= {"request": f"{reply.request.method} {reply.url}", "code": reply.status_code}
            print(json.dumps(told | {"body": reply.json() if prefix else None}))


if __name__ == "__main__":
    asyncio.run(main())
