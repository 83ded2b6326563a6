"""Finds runs by a piece of text: an id, a correlation id or a label."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from asyncreactor.connection.connection import Connection
from asyncreactor.definition.checks import is_unicode
from asyncreactor.definition.labels import checked_labels
from asyncreactor.errors import IncompatibleRun, InvalidInput
from asyncreactor.inspection.listing import list_runs, summarise
from asyncreactor.inspection.reports import RunSummary
from asyncreactor.stores import finding, ops

_LONGEST = 1024


async def search_runs(
    connection: Connection, text: str, *, limit: int, **filters: Any
) -> list[RunSummary]:
    """The newest runs that `text` finds, among those that the `filters` of `list_runs` choose.

    It finds an id, a correlation id, a label's value in any case, and `name=value`.
    """
    if len(text) > _LONGEST or not is_unicode(text):
        raise InvalidInput(f"a search is valid Unicode of at most {_LONGEST:,} characters")
    lists = [list_runs(connection, label_value=text, limit=limit, **filters)]
    name, equals, value = text.partition("=")
    with suppress(InvalidInput):
        if equals:
            label = checked_labels({name.strip(): value.strip()}, "a search")
            both: dict[str, Any] = filters | {"labels": label | (filters.get("labels") or {})}
            if label.items() <= both["labels"].items():
                lists.append(list_runs(connection, limit=limit, **both))
    found = {run.cursor: run for runs in lists async for run in runs}
    for spelling in {text, text.strip()}:
        for run_id in filter(None, {spelling, await connection.ask(ops.Bind(spelling))}):
            with suppress(IncompatibleRun):
                named = await connection.ask(ops.Read(run_id, [], labels=True))
                if named and _is_chosen(run := summarise(named.info), named.info, **filters):
                    found[run.cursor] = run
    return [found[cursor] for cursor in sorted(found, reverse=True)[:limit]]


def _is_chosen(
    run: RunSummary,
    info: ops.RunInfo,
    *,
    status: list[str] | None = None,
    reactor: str | None = None,
    attention: bool | None = None,
    labels: dict[str, str] | None = None,
    waiting: str | None = None,
    since: datetime | None = None,
    cursor: str | None = None,
) -> bool:
    return (
        (status is None or run.status in status)
        and reactor in (None, run.reactor)
        and attention in (None, run.attention)
        and (labels or {}).items() <= run.labels.items()
        and (waiting is None or finding.MARK + waiting in info.labels)
        and (since is None or run.created >= since)
        and (cursor is None or run.cursor < cursor)
    )
