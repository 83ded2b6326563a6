"""A stand-in for the shop's bank and courier. `GET /` shows what they hold.

Everything is filed under the caller's key, so making or removing it twice changes nothing.
"""

from typing import Any

from aiohttp import web


def create_app() -> web.Application:
    books: dict[str, dict[str, Any]] = {"payments": {}, "parcels": {}, "captures": {}}
    # A request that was cut off can still arrive after the request that takes it back.
    removed: set[str] = set()

    async def show(request: web.Request) -> web.Response:
        return web.json_response(books)

    async def put(request: web.Request) -> web.Response:
        entry = await request.json()
        if entry.get("country") == "AQ":
            raise web.HTTPUnprocessableEntity(text="no courier goes to Antarctica")
        if request.path not in removed:
            books[request.match_info["book"]][request.match_info["key"]] = entry
        return web.Response(status=204)

    async def delete(request: web.Request) -> web.Response:
        removed.add(request.path)
        books[request.match_info["book"]].pop(request.match_info["key"], None)
        return web.Response(status=204)

    path = "/{book:payments|parcels|captures}/{key}"
    app = web.Application()
    app.add_routes([web.get("/", show), web.put(path, put), web.delete(path, delete)])
    return app


if __name__ == "__main__":
    web.run_app(create_app(), host="127.0.0.1", port=8001)
