"""Assembles the ASGI application."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from asyncreactor import ReactorError, Runtime
from asyncreactor.dashboard import parameters
from asyncreactor.dashboard.access import Access, Authorize
from asyncreactor.dashboard.site import Site, refusal
from asyncreactor.dashboard.views.acting import Acting
from asyncreactor.dashboard.views.bulk import Bulk
from asyncreactor.dashboard.views.listing import Listing, Reasons
from asyncreactor.dashboard.views.overview import Overview
from asyncreactor.dashboard.views.run import RunPage
from asyncreactor.dashboard.views.schedules import SchedulesPage

_LARGEST_BODY = 2**20
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    # With "no-referrer", a browser would send the dashboard's own forms with `Origin: null`.
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def create_dashboard(
    runtime: Runtime, authorize: Authorize | None = None, *, hosts: Sequence[str] | None = None
) -> ASGIApp:
    """An ASGI app to mount under any prefix. The runtime must be open while it serves.

    `authorize(request, action)`, plain or async, is asked about "view" on every request, and about
    each action. Without it, anyone who can reach the app may view, and nobody may act. With
    `hosts`, a request whose Host header names another host is refused.
    """
    if isinstance(hosts, str):
        raise TypeError(f"hosts takes a list of names, as in hosts=[{hosts!r}]")
    middleware = [Middleware(_with_headers), Middleware(_with_body_limit)]
    if hosts is not None:
        middleware.append(
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
        )
    return Starlette(
        routes=_routes(Site(runtime, Access(authorize))),
        middleware=middleware,
        exception_handlers={HTTPException: refusal, ReactorError: refusal},
    )


def _routes(site: Site) -> list[BaseRoute]:
    reasons, run, bulk, schedules = Reasons(site), RunPage(site), Bulk(site), SchedulesPage(site)
    overview, listing, acting = Overview(site, reasons), Listing(site, reasons), Acting(site, run)

    async def run_or_list(request: Request) -> Response:
        return await (run.show if parameters.run_id(request) else listing.show)(request)

    routes: list[BaseRoute] = [
        Route("/", site.viewing(overview.show)),
        Route("/api/overview", site.viewing(overview.show)),
        Route("/api/ping", site.viewing(overview.ping)),
        Route("/bulk", site.viewing(bulk.preview)),
        Mount("/static", StaticFiles(packages=[("asyncreactor.dashboard", "static")])),
    ]
    for prefix in ("", "/api"):
        routes += [
            Route(prefix + "/runs", site.viewing(listing.show)),
            Route(prefix + "/runs/{id:path}", site.viewing(run_or_list)),
            Route(prefix + "/runs/{id:path}/{action}", acting.act, methods=["POST"]),
            Route(prefix + "/bulk/{action}", bulk.act, methods=["POST"]),
            Route(prefix + "/schedules", site.viewing(schedules.show)),
            Route(prefix + "/schedules/{id:path}/{action}", schedules.act, methods=["POST"]),
            Route(prefix + "/gates", site.viewing(overview.gates)),
        ]
    return routes


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def add_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, add_headers)

    return wrapped


def _with_body_limit(app: ASGIApp) -> ASGIApp:
    """Starlette's own limit is newer than the Starlette that many a FastAPI requires."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counting() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > _LARGEST_BODY:
                raise HTTPException(413, f"a request's body is at most {_LARGEST_BODY:,} bytes")
            return message

        await app(scope, counting, send)

    return wrapped
