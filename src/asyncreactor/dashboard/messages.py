"""What a page says came of an action, and how that reaches the page."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from typing import Literal

import msgspec
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from asyncreactor import StoreUnavailable
from asyncreactor.dashboard.rendering import Links, clip, data, visible

COOKIE = "asyncreactor_message"
#: Browsers drop a cookie of more than 4,096 bytes.
_LONGEST = 3600


class Message(msgspec.Struct):
    tone: Literal["completed", "running", "aborted", "failed"]
    title: str
    text: str = ""
    #: Each a place in a form, or a run's id, with what is wrong there.
    problems: list[tuple[str, str]] = []


def refused(error: Exception) -> Message:
    if isinstance(error, StoreUnavailable):
        return Message("failed", "No answer from the store", str(error))
    problems = [(each.place, each.message) for each in getattr(error, "errors", ())]
    if problems:
        return Message("failed", "The payload was refused", "", problems)
    return Message("failed", "The action was refused", str(error))


def reply(request: Request, message: Message, code: int, then: str, *, stays: bool) -> Response:
    """Never a page, which a reload would post again. A script that `stays` shows it in place."""
    message.text = clip(visible(message.text), 1000)
    message.problems = [(visible(at), clip(visible(text), 300)) for at, text in message.problems]
    by_script = request.headers.get("accept") == "application/json"
    if by_script and stays:
        return data({"message": msgspec.to_builtins(message)}, code)
    response = data({"location": then}) if by_script else RedirectResponse(then, 303)
    path = Links(request).to("/")
    response.set_cookie(COOKIE, _packed(message), 60, path=path, httponly=True, samesite="strict")
    return response


def _packed(message: Message) -> str:
    shorter, kept = msgspec.structs.replace(message), len(message.problems)
    while len(text := urlsafe_b64encode(msgspec.msgpack.encode(shorter)).decode()) > _LONGEST:
        if kept:
            kept -= 1
            rest = ("…", f"and {len(message.problems) - kept:,} more")
            shorter.problems = [*message.problems[:kept], rest]
        else:
            shorter.text = clip(shorter.text, len(shorter.text) // 2)
    return text.rstrip("=")


def left_for(request: Request) -> Message | None:
    with suppress(KeyError, ValueError, msgspec.DecodeError):
        packed = urlsafe_b64decode(request.cookies[COOKIE] + "==")
        return msgspec.msgpack.decode(packed, type=Message)
    return None
