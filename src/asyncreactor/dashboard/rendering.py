"""Turns reports into HTML and JSON, in which stored text stays text."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from asyncreactor.inspection import to_data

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
        # A proxy may decode %2F, and then resolve dots and merge slashes as a browser would.
        if not run_id.isprintable() or {"", ".", ".."} & set(run_id.split("/")):
            run_id, query = "-", {"id": run_id, **query}
        path = f"{'/api' if api else ''}/runs/{quote(run_id, safe='')}"
        return self.to(f"{path}/{action}" if action else path, **query)


def page(request: Request, template: str, code: int = 200, **context: Any) -> Response:
    html = _templates.get_template(template).render(links=Links(request), **context)
    return HTMLResponse(html, code)


def data(content: object, code: int = 200) -> Response:
    return Response(json.dumps(to_data(content)), code, media_type="application/json")


def _visible(value: object) -> object:
    if isinstance(value, Markup):
        return value
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], str(value).replace("\r\n", "\n"))


def _clip(text: str, longest: int = _LONGEST_VALUE) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _pretty(value: object) -> str:
    text = ""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(to_data(value)):
        text += piece
        if len(text) > _LONGEST_VALUE:
            return _clip(text) + "\n(The run's JSON has the rest.)"
    return text


def _duration(span: timedelta) -> str:
    seconds = abs(span.total_seconds())
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _relative(when: datetime) -> str:
    span = datetime.now(UTC) - when
    if abs(span) < timedelta(seconds=10):
        return "just now" if span >= timedelta(0) else "in a moment"
    return f"{_duration(span)} ago" if span > timedelta(0) else f"in {_duration(span)}"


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
    finalize=_visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    clip=_clip,
    pretty=_pretty,
    duration=_duration,
    relative=_relative,
    shares=_shares,
    number="{:,}".format,
    words=lambda name: str(name).replace("_", " "),
)
