"""Reads what a request asks for. Bad input raises `InvalidInput`, naming the parameter."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request

from asyncreactor import InvalidInput
from asyncreactor.dashboard.access import Action, is_json
from asyncreactor.dashboard.actions import Order
from asyncreactor.inspection.data import from_json

PERIODS = {
    "1h": timedelta(hours=1),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
}
MOST_IN_BULK = 100
_MOST = 200
_FILTERS = ("q", "status", "reactor", "attention", "within", "label", "waiting", "limit")
#: How many characters of an address may go to the way back.
_LONGEST_TRAIL = 2000


def run_id(request: Request) -> str:
    """`?id=` wins, because a path cannot carry every id: a browser resolves "..", for one."""
    return request.query_params.get("id") or str(request.path_params["id"])


def limit(request: Request) -> int:
    return _number(request, "limit", default=50, least=1, most=_MOST)


def filters(request: Request) -> dict[str, Any]:
    """The arguments of `runtime.list`, but for `limit`."""
    query = request.query_params
    within = _choice(request, "within", *PERIODS)
    return {
        "status": [status for status in query.getlist("status") if status] or None,
        "reactor": query.get("reactor") or None,
        "attention": True if _choice(request, "attention", "true") else None,
        "labels": _labels(request),
        "waiting": query.get("waiting", "").strip() or None,
        "since": datetime.now(UTC) - PERIODS[within] if within else None,
        "cursor": query.get("cursor") or None,
    }


def _labels(request: Request) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in filter(None, request.query_params.getlist("label")):
        name, equals, value = text.partition("=")
        if not equals or labels.setdefault(name, value) != value:
            raise InvalidInput(f"`label` takes name=value, once for each name, not {text!r}")
    return labels


def kept_filters(request: Request) -> dict[str, list[str]]:
    """What each link to another page of the same list has."""
    query = request.query_params
    return {name: [text for text in query.getlist(name) if text.strip()] for name in _FILTERS}


@dataclass(frozen=True, slots=True)
class Pager:
    """The parameters of this page and of those beside it, or `None` where there is none."""

    here: dict[str, str]
    previous: dict[str, object] | None
    next: dict[str, object] | None


def pager(request: Request, name: str, following: object) -> Pager:
    """A list can be read only forward, so the address remembers where the pages before began."""
    here, trail = request.query_params.get(name, ""), request.query_params.getlist("back")
    onward = [*trail, here]
    while sum(len(start) + len("&back=") for start in onward) > _LONGEST_TRAIL:
        del onward[0]
    return Pager(
        {name: here},
        {name: trail[-1], "back": trail[:-1]} if trail else None,
        {name: following, "back": onward} if following else None,
    )


@dataclass(frozen=True, slots=True)
class Part:
    """Which nodes of a run to show."""

    path: str
    offset: int | None
    limit: int
    state: str


def part(request: Request) -> Part:
    query = request.query_params
    offset = _number(request, "offset", default=0, least=0, most=10**12)
    state = _choice(request, "state", "failed", "completed", "unfinished")
    return Part(
        query.get("path", ""), offset if query.get("offset") else None, limit(request), state
    )


async def form(request: Request) -> dict[str, str]:
    return {} if is_json(request) else dict(await _pairs(request))


async def _pairs(request: Request) -> list[tuple[str, str]]:
    return parse_qsl((await request.body()).decode(errors="replace"))


async def body(request: Request) -> dict[str, Any]:
    """The fields of a form or of a JSON object. Other JSON has none."""
    if not is_json(request):
        return await form(request)
    text = await request.body()
    fields = _parse(text, "the body") if text.strip() else {}
    return fields if isinstance(fields, dict) else {}


def revision(request: Request, fields: dict[str, Any]) -> str | None:
    given = _text(fields, "revision")
    return request.query_params.get("revision") if given is None else given


def time(fields: dict[str, Any], name: str) -> datetime:
    try:
        when = datetime.fromisoformat(_text(fields, name) or "")
    except ValueError:
        raise InvalidInput(f"`{name}` must be a time, such as 2031-01-31T09:30:00Z") from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)


async def order(request: Request, action: Action) -> Order:
    """A form that was made from the payload's type is left without its payload."""
    fields = await body(request)
    found = replace(_order(action, fields), revision=revision(request, fields))
    if action not in ("resume", "send"):
        return found
    key = "path" if action == "resume" else "name"
    if not is_json(request):
        text = "null" if fields.get("as") == "fields" else fields.get("payload", "")
        fields["payload"] = _parse(text, "the payload")
    if not isinstance(fields.get(key), str) or "payload" not in fields:
        raise InvalidInput(f'{action} takes the interrupt\'s "{key}" and a "payload"')
    return replace(found, target=fields[key], payload=fields["payload"])


def _order(action: Action, fields: dict[str, Any]) -> Order:
    if (force := fields.get("force", False)) not in (True, False, "true"):
        raise InvalidInput("`force` must be true or false")
    reason, once = _text(fields, "reason"), _text(fields, "once")
    return Order(action=action, once=once, reason=reason, force=bool(force))


async def bulk_orders(request: Request, action: Action) -> dict[str, Order]:
    """By run id. Each must name its revision, since nobody watches each of many runs."""
    fields = await body(request)
    runs = fields.get("runs")
    if not is_json(request):
        runs = [_parse(text, "a run") for name, text in await _pairs(request) if name == "run"]
    if not (isinstance(runs, list) and 0 < len(runs) <= MOST_IN_BULK):
        raise InvalidInput(f'choose from 1 to {MOST_IN_BULK} "runs"')
    common, orders = _order(action, fields), {}
    for run in runs:
        match run:
            case {"id": str(id), "revision": str(revision)}:
                orders[id] = replace(common, revision=revision)
            case _:
                raise InvalidInput('each of "runs" has an "id" and a "revision"')
    return orders


def _text(fields: dict[str, Any], name: str) -> str | None:
    if not isinstance(text := fields.get(name), str | None):
        raise InvalidInput(f"`{name}` must be text")
    return text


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
