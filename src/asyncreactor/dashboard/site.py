"""What every endpoint shares. Each answers with a page, or under /api with the same as JSON."""

from collections.abc import Awaitable, Callable, Coroutine
from datetime import datetime
from typing import Any, TypeAlias

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from asyncreactor import (
    InvalidInput,
    InvalidPayload,
    RunNotFound,
    Runtime,
    ScheduleNotFound,
    StoreUnavailable,
)
from asyncreactor.basics.clock import moment
from asyncreactor.connection.connection import Connection
from asyncreactor.dashboard import messages
from asyncreactor.dashboard.access import Access
from asyncreactor.dashboard.actions import Actions
from asyncreactor.dashboard.outage import unless_silent
from asyncreactor.dashboard.rendering import Links, data, render
from asyncreactor.inspection import RunSummary, summarise

Endpoint: TypeAlias = Callable[[Request], Awaitable[Response]]

_CODES = {
    RunNotFound: 404,
    ScheduleNotFound: 404,
    InvalidInput: 422,
    InvalidPayload: 422,
    StoreUnavailable: 503,
}


def local_path(request: Request) -> str:
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", ""))


def wants_json(request: Request) -> bool:
    return local_path(request).startswith("/api/")


def code_of(error: BaseException) -> int:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), 409)


async def refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code, text, headers = error.status_code, error.detail, error.headers
    else:
        code, text, headers = code_of(error), str(error), None
    if wants_json(request) or request.headers.get("accept") == "application/json":
        response = data({"error": type(error).__name__, "message": text}, code)
    else:
        recovers = code == 503 and request.method == "GET"
        response = render(request, "error.html", code, code=code, text=text, recovers=recovers)
    response.headers.update(headers or {})
    return response


class Site:
    def __init__(self, runtime: Runtime, access: Access) -> None:
        self.runtime = runtime
        self.access = access
        self.actions = Actions()

    @property
    def connection(self) -> Connection:
        return self.runtime._connection

    def now(self) -> datetime:
        return moment(self.connection.clock.now())

    async def summary_of(self, run_id: str) -> RunSummary | None:
        """`None` if the run is gone, as it is at once with no retention."""
        try:
            return summarise((await self.connection.read(run_id)).info)
        except RunNotFound:
            return None

    def viewing(self, view: Callable[[Request], Coroutine[Any, Any, Response]]) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            await self.access.require(request, "view")
            return await unless_silent(self.connection, view(request))

        return endpoint

    async def page(
        self, request: Request, template: str, code: int = 200, /, **context: Any
    ) -> Response:
        """It shows the message that an action left for it. A refresh leaves that alone."""
        is_refresh = "x-refresh" in request.headers
        left = None if is_refresh else messages.left_for(request)
        role = await self.access.role(request)
        context = {"message": left, "now": self.now(), "role": role, **context}
        response = render(request, template, code, **context)
        if left is not None:
            response.delete_cookie(messages.COOKIE, Links(request).to("/"))
        return response
