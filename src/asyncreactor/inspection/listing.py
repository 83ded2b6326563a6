"""Lists runs from the store's indexes, a page at a time."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from asyncreactor.basics.clock import moment
from asyncreactor.basics.log import log
from asyncreactor.connection.connection import Connection
from asyncreactor.definition.checks import is_unicode
from asyncreactor.definition.labels import LabelValue, checked_labels
from asyncreactor.errors import IncompatibleRun, InvalidInput
from asyncreactor.inspection.namespace import ask_all
from asyncreactor.inspection.reports import RunSummary
from asyncreactor.inspection.revisions import UNDER_WAY, of_summary
from asyncreactor.journal.sealed import shown
from asyncreactor.outcomes import Status
from asyncreactor.stores import finding, lanes, ops

_PAGE = 100
#: How many runs that do not match a partition may look at in one call.
_EFFORT = 100
_DIGITS = 13
_CURSOR = re.compile(r"[0-9]{13}[^\ud800-\udfff]+")
_AFTER_EVERY_DIGIT = ":"


def status_of(info: ops.RunInfo) -> Status:
    try:
        return Status(info.status)
    except ValueError:
        raise IncompatibleRun(
            f"run {info.id!r} has the status {info.status!r}, which this release does not know"
        ) from None


def summarise(info: ops.RunInfo) -> RunSummary:
    status = status_of(info)
    return RunSummary(
        id=info.id,
        reactor=info.reactor,
        status=status,
        queue=lanes.queue_of(info.queue),
        created=moment(info.created),
        updated=moment(info.updated),
        due=None if info.due == ops.NEVER else moment(info.due),
        live=bool(info.owner),
        attention=bool(info.attention),
        note=shown(info.note),
        cursor=f"{info.created:0{_DIGITS}d}{info.id}",
        labels=finding.by_name(info.labels),
        priority=lanes.priority_of(info.queue),
        revision=of_summary(info),
        stranded=bool(info.stale) and not info.owner and status in UNDER_WAY,
    )


async def list_runs(
    connection: Connection,
    *,
    status: str | Iterable[str] | None = None,
    reactor: str | None = None,
    attention: bool | None = None,
    labels: Mapping[str, LabelValue] | None = None,
    label_value: str | None = None,
    waiting: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> AsyncIterator[RunSummary]:
    """The runs created from `since` on and before `until`, newest first.

    `cursor` is that of the last run already seen. A naive datetime is local time.
    """
    statuses = _statuses(status)
    if limit is not None and limit < 0:
        raise InvalidInput(f"limit must not be negative, but it is {limit}")
    if cursor is not None and not _CURSOR.fullmatch(cursor):
        raise InvalidInput(f"{cursor!r} is not the `cursor` of a listed run")
    if reactor is not None and not is_unicode(reactor):
        raise InvalidInput(f"the reactor name {reactor!r} is not valid Unicode")
    before = min(cursor or _AFTER_EVERY_DIGIT, _position(until) if until else _AFTER_EVERY_DIGIT)
    first = _position(since) if since else ""
    terms = finding.as_stored(checked_labels({} if labels is None else labels, "list()"))
    if label_value is not None:
        terms.insert(0, finding.of_value(label_value))
    if waiting is not None:
        if not (isinstance(waiting, str) and is_unicode(waiting)) or set(waiting) & set(".[]"):
            raise InvalidInput(f"waiting= takes an interrupt's name, not a path or {waiting!r}")
        terms.insert(0, finding.MARK + waiting)
        statuses = [each for each in statuses if each == Status.PAUSED]
    indexes = [ops.ATTENTION] if attention else statuses
    left = limit
    # When the index cannot apply every filter, small pages would cost a round trip for each miss.
    sifting = attention is False or (attention and status is not None)
    while left != 0 and before and statuses:
        size = _PAGE if left is None or sifting else min(left, _PAGE)
        scan = ops.Scan(0, indexes, before, first, size, reactor)
        positions, before = await (
            _search(connection, scan, terms) if terms else _scan(connection, scan)
        )
        for summary in await _summaries(connection, positions):
            if summary.status in statuses and attention in (None, summary.attention):
                yield summary
                if left is not None and not (left := left - 1):
                    return


async def _scan(connection: Connection, scan: ops.Scan) -> tuple[list[str], str]:
    """The next positions, and the one to go on below, which is empty at the end."""
    scans = [replace(scan, key=partition) for partition in range(connection.store.partitions)]
    found = {position for page in await ask_all(connection, scans) for position in page}
    positions = sorted(found, reverse=True)[: scan.limit]
    return positions, positions[-1] if len(positions) == scan.limit else ""


async def _search(
    connection: Connection, scan: ops.Scan, labels: list[str]
) -> tuple[list[str], str]:
    """The same among the runs with these labels. Each partition gives about twice its share."""
    count = connection.store.partitions
    share = min(scan.limit, 2 * scan.limit // count + 2)
    search = finding.Search(
        0, labels, scan.before, scan.since, share, share + _EFFORT, scan.statuses, scan.reactor
    )
    pages = await ask_all(connection, [replace(search, key=n) for n in range(count)])
    reached = max(page.reached for page in pages)
    found = sorted((at for page in pages for at in page.positions if at >= reached), reverse=True)
    return found[: scan.limit], found[scan.limit - 1] if len(found) > scan.limit else reached


def _statuses(status: str | Iterable[str] | None) -> list[str]:
    known = [member.value for member in Status]
    wanted = known if status is None else [status] if isinstance(status, str) else list(status)
    for name in wanted:
        if name not in known:
            raise InvalidInput(f"{name!r} is not a status. Use one of: {', '.join(known)}")
    return [str(name) for name in wanted]


def _position(when: datetime) -> str:
    aware = when if when.tzinfo else when.astimezone()
    at = -((moment(0) - aware) // timedelta(milliseconds=1))
    return f"{min(max(at, 0), 10**_DIGITS - 1):0{_DIGITS}d}"


async def _summaries(connection: Connection, positions: list[str]) -> list[RunSummary]:
    reads = [connection.ask(ops.Read(at[_DIGITS:], [], labels=True)) for at in positions]
    replies = await asyncio.gather(*reads, return_exceptions=True)
    summaries = []
    for position, reply in zip(positions, replies, strict=True):
        if isinstance(reply, IncompatibleRun):
            log(logging.WARNING, "run_unreadable", run_id=position[_DIGITS:], problem=str(reply))
        elif isinstance(reply, BaseException):
            raise reply
        # Since the scan, the run may have expired, and another may have taken its id.
        elif reply is not None and (summary := summarise(reply.info)).cursor == position:
            summaries.append(summary)
    return summaries
