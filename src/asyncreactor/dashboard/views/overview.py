"""The overview, and the gates."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Generic, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from asyncreactor import Status
from asyncreactor.dashboard import chart, outage
from asyncreactor.dashboard.rendering import data
from asyncreactor.dashboard.site import Site, wants_json
from asyncreactor.dashboard.views.listing import Reasons
from asyncreactor.dashboard.views.schedules import some_schedules
from asyncreactor.inspection import (
    RunSummary,
    census,
    findings,
    list_gates,
    live_workers,
    recent_activity,
)
from asyncreactor.inspection.wording import some_of
from asyncreactor.stores.protocol import Unreachable

T = TypeVar("T")

_MOST_ROWS = 8
_MOST_SCHEDULES = _MOST_GATES = 50
#: Stranded runs have no index, so they are looked for among so many of the newest.
_MOST_SIFTED = 100
#: Seconds. The page is about the store, and must not hang with the application's database.
_OUTBOX_PATIENCE = 3
_WORST_FIRST = ("problem", "warning", "ok")


class _Kept(Generic[T]):
    """Something that is read again only once it is `seconds` old."""

    def __init__(self, seconds: float, read: Callable[[], Awaitable[T]]) -> None:
        self._seconds = seconds
        self._read = read
        self._latest: tuple[float, T] | None = None

    async def get(self) -> T:
        if self._latest is None or monotonic() - self._latest[0] > self._seconds:
            self._latest = monotonic(), await self._read()
        return self._latest[1]


class Overview:
    def __init__(self, site: Site, reasons: Reasons) -> None:
        self._site = site
        self._reasons = reasons
        # Asking for the server's settings takes a connection of its own.
        self._settings = _Kept(30, self._of_store)
        self._outbox = _Kept(10, self._of_outbox)

    async def _of_store(self) -> list[findings.Finding]:
        try:
            return await findings.of_store(self._site.connection)
        except Unreachable as error:
            return [findings.Finding("store", "problem", f"a new connection failed: {error}")]

    async def _of_outbox(self) -> list[findings.Finding]:
        if (application := self._site.runtime._application) is None:
            return []
        try:
            async with asyncio.timeout(_OUTBOX_PATIENCE):
                return [await findings.of_outbox(self._site.connection, application.database)]
        except TimeoutError:
            return [findings.Finding("outbox", "problem", "its database does not answer")]

    async def ping(self, request: Request) -> Response:
        await outage.ping(self._site.connection)
        return data({"time": self._site.now()})

    async def show(self, request: Request) -> Response:
        site, connection = self._site, self._site.connection
        counts, workers, schedules, activity = await asyncio.gather(
            census(connection),
            live_workers(connection),
            some_schedules(site, "", _MOST_SCHEDULES),
            recent_activity(connection),
        )
        checks = [*await self._settings.get(), *findings.of_work(workers, counts, site.now())]
        checks += await self._outbox.get()
        checks += findings.of_schedules(schedules.readable, site.now())
        if schedules.unreadable:
            detail = f"this dashboard cannot read {some_of(list(schedules.unreadable))}"
            checks.append(findings.Finding("schedules", "warning", detail))
        if schedules.following:
            rest = f"only the first {_MOST_SCHEDULES} are checked here. `doctor` checks them all."
            checks.append(findings.Finding("schedules", "ok", rest))
        found = {
            "runs": counts.runs,
            "attention": counts.attention,
            "queues": counts.queues,
            "workers": workers,
            "findings": sorted(checks, key=lambda each: _WORST_FIRST.index(each.level)),
            "activity": activity,
        }
        if wants_json(request):
            return data(found)
        urgent = [run async for run in site.runtime.list(attention=True, limit=_MOST_ROWS)]
        moving = await self._moving() if any(queue.due for queue in counts.queues) else []
        stranded = [run for some in moving for run in some if run.stranded]
        return await site.page(
            request,
            "overview.html",
            totals=sum(map(Counter, counts.runs.values()), Counter[Status]()),
            most_rows=_MOST_ROWS,
            served={queue for worker in workers for queue in worker.queues},
            urgent=urgent,
            reasons=await self._reasons.of(urgent + stranded[:_MOST_ROWS]),
            stranded=stranded,
            maybe_more=any(len(some) == _MOST_SIFTED for some in moving),
            charts={name: chart.lay_out(periods) for name, periods in activity.items()},
            **found,
        )

    async def _moving(self) -> list[list[RunSummary]]:
        """A run is pending until its first commit. A backlog of those must not hide the others."""
        return [
            [run async for run in self._site.runtime.list(status=statuses, limit=_MOST_SIFTED)]
            for statuses in ([Status.RUNNING, Status.ROLLING_BACK], [Status.PENDING])
        ]

    async def gates(self, request: Request) -> Response:
        only = request.query_params.get("id") or None
        found = await list_gates(self._site.connection, id=only, limit=_MOST_GATES + 1)
        found.sort(key=lambda gate: -gate.waiters)
        reply = {"gates": found[:_MOST_GATES], "more": len(found) > _MOST_GATES}
        if wants_json(request):
            return data(reply)
        return await self._site.page(request, "gates.html", only=only, **reply)
