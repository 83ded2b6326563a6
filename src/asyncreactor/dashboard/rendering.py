"""Turns reports into HTML and JSON, in which stored text stays text."""

import json
import os
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from asyncreactor.inspection import to_data
from asyncreactor.inspection.wording import counted, some_of, span

_LONGEST_VALUE = 4000
# Controls, marks that reorder the text around them, and surrogates, which UTF-8 cannot carry.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Links:
    """Addresses under the prefix at which the dashboard is mounted."""

    def __init__(self, request: Request) -> None:
        self._root = quote(request.scope.get("root_path", "").rstrip("/"))

    def to(self, path: str, /, **query: object) -> str:
        given = {name: value for name, value in query.items() if value}
        return self._root + path + (f"?{urlencode(given, doseq=True)}" if given else "")

    def run(self, run_id: str, action: str = "", *, api: bool = False, **query: object) -> str:
        return self._named("/api/runs" if api else "/runs", run_id, action, query)

    def schedule(self, name: str, action: str) -> str:
        return self._named("/schedules", name, action, {})

    def _named(self, folder: str, name: str, action: str, query: dict[str, object]) -> str:
        # A proxy may decode %2F, and then resolve dots and merge slashes as a browser would.
        if not name.isprintable() or {"", ".", ".."} & set(name.split("/")):
            name, query = "-", {"id": name, **query}
        path = f"{folder}/{quote(name, safe='')}"
        return self.to(f"{path}/{action}" if action else path, **query)


def render(request: Request, template: str, code: int, /, **context: Any) -> Response:
    # `once` tells the repeats of one submission from a new one.
    usual = {"links": Links(request), "once": os.urandom(16).hex(), "message": None, "role": ""}
    return HTMLResponse(_templates.get_template(template).render(usual | context), code)


def data(content: object, code: int = 200) -> Response:
    return Response(json.dumps(to_data(content)), code, media_type="application/json")


def _finalized(value: object) -> object:
    return value if isinstance(value, Markup) else visible(value)


def visible(value: object) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], str(value).replace("\r\n", "\n"))


def clip(text: str, longest: int = _LONGEST_VALUE) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _pretty(value: object) -> str:
    text = ""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(to_data(value)):
        text += piece
        if len(text) > _LONGEST_VALUE:
            return clip(text) + "\n(The run's JSON has the rest.)"
    return text


def _duration(length: timedelta) -> str:
    seconds = abs(length.total_seconds())
    return f"{seconds:.0f} s" if 10 <= seconds < 59.5 else span(seconds)


@jinja2.pass_context
def _relative(context: jinja2.runtime.Context, when: datetime) -> str:
    """By the store's clock, which gave the time."""
    length = context["now"] - when
    if abs(length) < timedelta(seconds=2):
        return "just now" if length >= timedelta(0) else "in a moment"
    seconds = abs(length.total_seconds())
    # Seconds beside minutes would change with every refresh, and tell nobody anything.
    text = f"{seconds:.0f} s" if seconds < 59.5 else span(round(seconds / 60) * 60)
    return f"{text} ago" if length > timedelta(0) else f"in {text}"


def _code(text: str) -> Markup:
    """Sets what a message has between backticks as code."""
    parts = enumerate(visible(text).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in parts)


def _shares(counts: Mapping[str, int], total: int) -> list[tuple[str, float, float]]:
    """The name, start and width of each part of a bar, in percent."""
    parts, start = [], 0.0
    for name, count in counts.items():
        if count > 0:
            parts.append((name, round(start, 2), round(100 * count / total, 2)))
            start += 100 * count / total
    return parts


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("asyncreactor.dashboard"),
    autoescape=True,
    finalize=_finalized,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    clip=clip,
    pretty=_pretty,
    duration=_duration,
    relative=_relative,
    shares=_shares,
    code=_code,
    counted=counted,
    some_of=some_of,
    brief=lambda value: clip(" ".join(_pretty(value).split()), 120),
    slug=lambda text: quote(text, safe=""),
    number="{:,}".format,
    words=lambda name: str(name).replace("_", " "),
)
