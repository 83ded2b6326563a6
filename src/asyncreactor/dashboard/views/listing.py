"""The list of runs, and the search."""

import asyncio
from collections.abc import Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from asyncreactor import Status
from asyncreactor.dashboard import parameters
from asyncreactor.dashboard.actions import IN_BULK
from asyncreactor.dashboard.rendering import data
from asyncreactor.dashboard.site import Site, wants_json
from asyncreactor.inspection import RunSummary, census, to_data
from asyncreactor.inspection.attention import why_attention
from asyncreactor.inspection.search import search_runs

_MOST_REASONS_KEPT = 1000


async def matching(site: Site, request: Request, limit: int) -> Sequence[RunSummary]:
    filters: dict[str, Any] = parameters.filters(request) | {"limit": limit}
    if (text := request.query_params.get("q", "")).strip():
        return await search_runs(site.connection, text, **filters)
    return [summary async for summary in site.runtime.list(**filters)]


class Reasons:
    """Why runs need attention. A refresh reads no journal again whose run has not changed."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[tuple[str, str], str] = {}

    async def of(self, runs: Sequence[RunSummary]) -> dict[str, str]:
        wanting = [run for run in runs if run.attention or run.note]
        reasons = await asyncio.gather(*map(self._of, wanting))
        return {run.id: reason for run, reason in zip(wanting, reasons, strict=True)}

    async def _of(self, run: RunSummary) -> str:
        if (reason := self._known.get(key := (run.id, run.revision))) is None:
            reason = await why_attention(self._site.connection, run)
            if len(self._known) >= _MOST_REASONS_KEPT:
                self._known.clear()
            if not run.live:
                self._known[key] = reason
        return reason


class Listing:
    def __init__(self, site: Site, reasons: Reasons) -> None:
        self._site = site
        self._reasons = reasons

    async def show(self, request: Request) -> Response:
        site, limit = self._site, parameters.limit(request)
        found = await matching(site, request, limit + 1)
        runs, following = found[:limit], found[limit - 1].cursor if len(found) > limit else None
        reasons = await self._reasons.of(runs)
        if wants_json(request):
            rows: list[Any] = [to_data(run) | {"why": reasons.get(run.id, "")} for run in runs]
            return data({"runs": rows, "next": following})
        may_bulk = await site.access.among(request, ["bulk"])
        return await site.page(
            request,
            "runs.html",
            runs=runs,
            reasons=reasons,
            pager=parameters.pager(request, "cursor", following),
            query=parameters.kept_filters(request),
            statuses=list(Status),
            reactors=list((await census(site.connection)).runs),
            periods=list(parameters.PERIODS),
            bulk=await site.access.among(request, IN_BULK) if may_bulk else [],
        )
