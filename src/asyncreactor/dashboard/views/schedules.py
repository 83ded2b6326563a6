"""The schedules, and the actions on one."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from asyncreactor import ReactorError, Run, ScheduleReport
from asyncreactor.basics.log import log
from asyncreactor.dashboard import messages, parameters
from asyncreactor.dashboard.access import Action
from asyncreactor.dashboard.messages import Message
from asyncreactor.dashboard.outage import require_the_store
from asyncreactor.dashboard.rendering import Links, data
from asyncreactor.dashboard.site import Site, code_of, wants_json
from asyncreactor.inspection import findings
from asyncreactor.inspection.wording import counted

#: Each verb in an address, with the name under which it is authorized.
_ACTIONS: dict[str, Action] = {
    "pause": "pause_schedule",
    "resume": "resume_schedule",
    "trigger": "trigger_schedule",
    "backfill": "backfill_schedule",
    "delete": "delete_schedule",
}
_DONE = {"pause": "is paused", "resume": "goes on with its next tick", "delete": "was deleted"}


@dataclass(frozen=True, slots=True)
class SomeSchedules:
    readable: list[ScheduleReport]
    #: Why each of the others cannot be read, by name.
    unreadable: dict[str, str]
    following: str | None


async def some_schedules(site: Site, first: str, limit: int) -> SomeSchedules:
    found = await site.runtime.schedules._page(first, limit + 1)
    following = found.popitem()[0] if len(found) > limit else None
    readable = [each for each in found.values() if not isinstance(each, str)]
    unreadable = {name: each for name, each in found.items() if isinstance(each, str)}
    return SomeSchedules(readable, unreadable, following)


class SchedulesPage:
    def __init__(self, site: Site) -> None:
        self._site = site

    async def show(self, request: Request) -> Response:
        site, limit = self._site, parameters.limit(request)
        found = await some_schedules(site, request.query_params.get("from", ""), limit)
        shown, following = found.readable, found.following
        if wants_json(request):
            return data({"schedules": shown, "unreadable": found.unreadable, "next": following})
        allowed = await site.access.among(request, _ACTIONS.values())
        latest = [each.last_run for each in shown if each.last_run]
        runs = await asyncio.gather(*(site.summary_of(run_id) for run_id in latest))
        return await site.page(
            request,
            "schedules.html",
            schedules=shown,
            unreadable=found.unreadable,
            last_runs=dict(zip(latest, runs, strict=True)),
            late={each.name for each in shown if findings.is_late(each, site.now())},
            verbs={each.name: self._verbs(each, allowed) for each in shown},
            limit=request.query_params.get("limit"),
            pager=parameters.pager(request, "from", following),
        )

    def _verbs(self, schedule: ScheduleReport, allowed: list[Action]) -> list[str]:
        ours = schedule.name in self._site.runtime.schedules._declared
        verbs = ["resume" if schedule.paused else "pause"]
        verbs += ["trigger", "backfill"] if ours or not schedule.declared else []
        verbs += [] if ours else ["delete"]  # It would be back at once.
        return [verb for verb in verbs if _ACTIONS[verb] in allowed]

    async def act(self, request: Request) -> Response:
        site, verb = self._site, request.path_params["action"]
        await site.access.require(request, "view")
        if verb not in _ACTIONS:
            raise HTTPException(404, f"{verb!r} is not an action. Use: {', '.join(_ACTIONS)}")
        await site.access.require(request, _ACTIONS[verb])
        name, then = parameters.run_id(request), Links(request).to("/schedules")
        try:
            fields = await parameters.body(request)
            times = [parameters.time(fields, key) for key in ("start", "end") if verb == "backfill"]
            revision = parameters.revision(request, fields)
            await require_the_store(site.connection)
            log(logging.INFO, "dashboard_action", schedule=name, action=_ACTIONS[verb])
            result = await getattr(site.runtime.schedules, verb)(name, *times, revision=revision)
        except ReactorError as error:
            if wants_json(request):
                raise
            return messages.reply(
                request, messages.refused(error), code_of(error), then, stays=True
            )
        runs: list[Run[Any]] = [result] if isinstance(result, Run) else result or []
        if wants_json(request):
            return data({"name": name, "runs": [run.id for run in runs]})
        told = _DONE.get(verb) or f"has {counted(len(runs), 'run')} for that"
        told = f"started {runs[0].id}" if verb == "trigger" else told
        message = Message("completed", "Done", f"The schedule {name} {told}.")
        return messages.reply(request, message, 200, then, stays=True)
