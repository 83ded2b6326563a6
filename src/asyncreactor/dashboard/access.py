"""Decides who may look at runs, and who may act on them."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, TypeAlias, get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request

from asyncreactor.values.signatures import signature

Action: TypeAlias = Literal[
    "view", "undo", "cancel", "recover", "dismiss", "resume", "again",
    "repair", "retry", "delete", "send", "bulk",
    "pause_schedule", "resume_schedule", "trigger_schedule", "backfill_schedule", "delete_schedule",
]  # fmt: skip
Authorize: TypeAlias = Callable[[Request, Action], bool | Awaitable[bool]]


class Access:
    def __init__(self, authorize: Authorize | None) -> None:
        if authorize is not None:
            try:
                signature(authorize).bind("request", "action")
            except TypeError:
                raise TypeError(
                    "authorize must be a function of the request and the action's name, as in "
                    '`lambda request, action: action == "view" or is_admin(request)`'
                ) from None
        self._authorize = authorize

    @property
    def read_only(self) -> bool:
        return self._authorize is None

    async def require(self, request: Request, *actions: Action) -> None:
        if actions != ("view",):
            _refuse_forgery(request)
        await self.permit(request, *actions)

    async def permit(self, request: Request, *actions: Action) -> None:
        """For a page that only leads to these actions, and so may be reached from anywhere."""
        reason = "this dashboard is read-only" if self.read_only else "you are not authorized"
        for action in actions:
            if not await self._allows(request, action):
                raise HTTPException(403, f"`{action}` was refused: {reason}")

    async def among(self, request: Request, actions: Iterable[Action]) -> list[Action]:
        """Those of the actions that this user may take."""
        allowed = []
        for action in actions:
            try:
                if await self._allows(request, action):
                    allowed.append(action)
            except HTTPException:
                continue
        return allowed

    async def role(self, request: Request) -> str:
        """A label for a user who may take no action at all."""
        if self.read_only:
            return "Read-only"
        for action in get_args(Action):
            if action != "view" and await self.among(request, [action]):
                return ""
        return "View only"

    async def _allows(self, request: Request, action: Action) -> bool:
        if self._authorize is None:
            return action == "view"
        verdict = self._authorize(request, action)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)


def is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").split(";")[0].strip() == "application/json"


def _refuse_forgery(request: Request) -> None:
    """A page cannot set these headers, and cannot send JSON to another origin unasked."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_ours = headers["sec-fetch-site"] == "same-origin"
    elif "origin" in headers:  # Browsers leave Sec-Fetch-Site out over plain HTTP.
        is_ours = headers["origin"].partition("://")[2] == headers.get("host")
    else:
        is_ours = is_json(request)
    if not is_ours:
        raise HTTPException(
            403,
            "an action must come from the dashboard's own pages, or from a program that sends "
            "Content-Type: application/json",
        )
