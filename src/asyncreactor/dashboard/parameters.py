"""Reads what a request asks for. Bad input raises `InvalidInput`, naming the parameter."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request

from asyncreactor import InvalidInput
from asyncreactor.dashboard.access import is_json
from asyncreactor.inspection.data import from_json

PERIODS = {
    "1h": timedelta(hours=1),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
}
_MOST = 200


def run_id(request: Request) -> str:
    """`?id=` wins, because a path cannot carry every id: a browser resolves "..", for one."""
    return request.query_params.get("id") or str(request.path_params["id"])


def filters(request: Request) -> dict[str, Any]:
    """The arguments of `runtime.list`."""
    query = request.query_params
    within = _choice(request, "within", *PERIODS)
    return {
        "status": [status for status in query.getlist("status") if status] or None,
        "reactor": query.get("reactor") or None,
        "attention": True if _choice(request, "attention", "true") else None,
        "since": datetime.now(UTC) - PERIODS[within] if within else None,
        "cursor": query.get("cursor") or None,
        "limit": _number(request, "limit", default=50, least=1, most=_MOST),
    }


def part(request: Request) -> dict[str, Any]:
    """The arguments of `Run.inspect`."""
    return {
        "path": request.query_params.get("path") or None,
        "offset": _number(request, "offset", default=0, least=0, most=10**12),
        "limit": _number(request, "limit", default=50, least=1, most=_MOST),
    }


@dataclass(frozen=True, slots=True)
class Answer:
    """A payload for the interrupt at `path`."""

    path: str = ""
    payload: object = None


async def form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


async def answer(request: Request) -> Answer:
    if is_json(request):
        fields = _parse(await request.body(), "the body")
    else:
        fields = await form(request)
        fields["payload"] = _parse(fields.get("payload", ""), "the payload")
    match fields:
        case {"path": str(path), "payload": payload}:
            return Answer(path, payload)
    raise InvalidInput('resume takes the interrupt\'s "path" and a "payload"')


def _parse(text: str | bytes, what: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}") from None


def _choice(request: Request, name: str, *choices: str) -> str:
    text = request.query_params.get(name, "")
    if text and text not in choices:
        raise InvalidInput(f"`{name}` must be {' or '.join(choices)}, not {text!r}")
    return text


def _number(request: Request, name: str, *, default: int, least: int, most: int) -> int:
    text = request.query_params.get(name) or str(default)
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise InvalidInput(f"`{name}` must be a whole number from {least} to {most}, not {text!r}")
    return int(text)
