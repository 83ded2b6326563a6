"""One action on many runs."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from asyncreactor import ReactorError, RunChanged, RunNotFound, Status
from asyncreactor.dashboard import messages, offers, parameters
from asyncreactor.dashboard.access import Action
from asyncreactor.dashboard.actions import IN_BULK
from asyncreactor.dashboard.messages import Message
from asyncreactor.dashboard.outage import after_acting, require_the_store
from asyncreactor.dashboard.rendering import Links, data
from asyncreactor.dashboard.site import Site, code_of, wants_json
from asyncreactor.dashboard.views.listing import matching
from asyncreactor.inspection import RunSummary
from asyncreactor.inspection.details import examine_run


@dataclass(frozen=True, slots=True)
class _Row:
    run: RunSummary
    effects: dict[str, list[str]]
    #: Why it is left out, if it is.
    skipped: str = ""

    @property
    def choice(self) -> str:
        """As JSON, because a browser would change the line ends in an id."""
        return json.dumps({"id": self.run.id, "revision": self.run.revision})


def _known(name: str) -> Action:
    if name not in IN_BULK:
        raise HTTPException(404, f"{name!r} is not a bulk action. Use: {', '.join(IN_BULK)}")
    return name


class Bulk:
    def __init__(self, site: Site) -> None:
        self._site = site

    async def preview(self, request: Request) -> Response:
        site, action = self._site, _known(request.query_params.get("action", ""))
        await site.access.permit(request, "bulk", action)
        found = await matching(site, request, parameters.MOST_IN_BULK + 1)
        runs = found[: parameters.MOST_IN_BULK]
        named = "completed" in request.query_params.getlist("status")
        rows = await asyncio.gather(*(self._row(run, action, named) for run in runs))
        following = runs[-1].cursor if len(found) > len(runs) else None
        return await site.page(
            request,
            "bulk.html",
            action=action,
            chosen=[row for row in rows if not row.skipped],
            skipped=[row for row in rows if row.skipped],
            following=following,
            query=parameters.kept_filters(request),
        )

    async def _row(self, run: RunSummary, action: Action, completed_is_meant: bool) -> _Row:
        try:
            report, details = await examine_run(self._site.connection, run.id)
        except RunNotFound:
            return _Row(run, {}, "It is gone.")
        now, plan = report.summary, offers.plan_of(self._site.runtime, details)
        if (now.status, now.attention) != (run.status, run.attention):
            return _Row(now, {}, "It changed just now.")
        if action not in offers.applicable(report, details):
            return _Row(now, {}, report.problem or "The action does not apply to it.")
        if action == "undo" and now.status is Status.COMPLETED and not completed_is_meant:
            return _Row(now, {}, "It completed. To take it all back, filter by that status.")
        if isinstance(plan, str) and action in offers.NEED_THE_CODE:
            return _Row(now, {}, f"This dashboard cannot run it: {plan}")
        return _Row(now, offers.effects(action, plan, report, details))

    async def act(self, request: Request) -> Response:
        site = self._site
        await site.access.require(request, "view")
        action = _known(request.path_params["action"])
        await site.access.require(request, "bulk", action)
        then = Links(request).to("/runs", **parameters.kept_filters(request))
        try:
            orders = await parameters.bulk_orders(request, action)
            await require_the_store(site.connection)
            # The oldest first, as they were started.
            runs = [(site.runtime.get(run_id), order) for run_id, order in reversed(orders.items())]
            tasks = dict(zip(orders, reversed(await site.actions.take(runs)), strict=True))
            results = await after_acting(site.connection, self._results(tasks))
        except ReactorError as error:
            if wants_json(request):
                raise
            return messages.reply(
                request, messages.refused(error), code_of(error), then, stays=True
            )
        if wants_json(request):
            going = any(result["result"] == "going" for result in results)
            return data({"results": results}, 202 if going else 200)
        return messages.reply(request, _told(action, results), 200, then, stays=False)

    async def _results(self, tasks: dict[str, "asyncio.Task[Any]"]) -> list[dict[str, Any]]:
        return await asyncio.gather(*(self._result(*each) for each in tasks.items()))

    async def _result(self, run_id: str, task: "asyncio.Task[Any]") -> dict[str, Any]:
        if not task.done():
            return {"id": run_id, "result": "going"}
        if (error := task.exception()) is not None:
            result = "changed" if isinstance(error, RunChanged) else "refused"
            return {
                "id": run_id,
                "result": result,
                "error": type(error).__name__,
                "message": str(error),
            }
        now = await self._site.summary_of(run_id)
        status, attention = (now.status, now.attention) if now else ("deleted", False)
        return {"id": run_id, "result": "done", "status": status, "attention": attention}


def _told(action: Action, results: list[dict[str, Any]]) -> Message:
    words = {"done": "done", "going": "still going", "changed": "had changed", "refused": "refused"}
    tally, problems = Counter[str](), []
    for result in results:
        tally["tried in vain" if result.get("attention") else words[result["result"]]] += 1
        if "message" in result or result.get("attention"):
            problems.append((result["id"], result.get("message", "it still needs attention")))
    title = f"{action.capitalize()}: {', '.join(f'{n:,} {word}' for word, n in tally.items())}"
    return Message("aborted" if problems else "completed", title, "", problems)
