"""The page of one run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from asyncreactor import InvalidInput
from asyncreactor.dashboard import graph, offers, parameters
from asyncreactor.dashboard.actions import ON_RUNS
from asyncreactor.dashboard.messages import Message
from asyncreactor.dashboard.rendering import data
from asyncreactor.dashboard.site import Site, wants_json
from asyncreactor.dashboard.standing import standings
from asyncreactor.inspection import ElementReport, ElementState, NodeReport, RunReport, to_data
from asyncreactor.inspection.details import RunDetails, examine_run
from asyncreactor.inspection.elements import some_elements
from asyncreactor.inspection.revisions import UNDER_WAY
from asyncreactor.journal.paths import beside, lineage

_WINDOW = ("path", "state", "offset", "limit")


def _drawn(nodes: list[NodeReport], details: RunDetails) -> list[NodeReport]:
    """What needs a node that has failed also needs the fallback that ran in its place."""
    instead = {
        path: beside(path, own.replaced_by)
        for path, own in details.nodes.items()
        if own.replaced_by
    }
    return [
        replace(node, needs=(*node.needs, *(instead[n] for n in node.needs if n in instead)))
        for node in nodes
    ]


class RunPage:
    def __init__(self, site: Site) -> None:
        self._site = site

    async def show(self, request: Request) -> Response:
        if not wants_json(request):
            return await self.page(request)
        run, part = self._site.runtime.get(parameters.run_id(request)), parameters.part(request)
        if not part.state:
            return data(
                await run.inspect(path=part.path, offset=part.offset or 0, limit=part.limit)
            )
        elements, following = await self._elements(run.id, part)
        report = await run.inspect(path=part.path, limit=0)
        return data(to_data(report) | {"elements": elements, "next": following})

    async def _elements(
        self, run_id: str, part: parameters.Part
    ) -> tuple[list[ElementReport], int | None]:
        if not part.path:
            raise InvalidInput("`state` chooses among the elements of a map, so it needs a `path`")
        state = cast(ElementState, part.state)
        window = (part.offset or 0, part.limit)
        return await some_elements(self._site.connection, run_id, part.path, state, *window)

    async def page(
        self,
        request: Request,
        code: int = 200,
        message: Message | None = None,
        typed: Mapping[str, str] | None = None,
    ) -> Response:
        site, part = self._site, parameters.part(request)
        run_id = site.runtime.get(parameters.run_id(request)).id
        under_way = site.actions.under_way(run_id)
        elements, following = await self._elements(run_id, part) if part.state else ([], None)
        report, details = await examine_run(
            site.connection, run_id, part.path, part.offset, 0 if part.state else part.limit
        )
        run = report.summary
        focus = next((node for node in report.nodes if node.path == part.path), None)
        children = [node for node in report.nodes if node.parent == part.path]
        is_map = focus is not None and focus.kind in ("map", "loop")
        return await site.page(
            request,
            "run.html",
            code,
            report=report,
            details=details,
            run=run,
            part=part,
            window={name: request.query_params.get(name) for name in _WINDOW},
            trail=[outer for outer in lineage(part.path) if outer],
            focus=focus,
            children=children,
            standings=standings(report, details),
            graph=None if is_map or not children else graph.lay_out(_drawn(children, details)),
            box=(graph.WIDTH, graph.HEIGHT),
            elements=elements,
            pager=parameters.pager(request, "offset", following and str(following)),
            is_moving=under_way or run.live or run.status in UNDER_WAY,
            under_way=under_way,
            late_failure=site.actions.late_failures.get(run_id),
            typed=typed or {},
            **await self._offered(request, report, details),
            **({"message": message} if message else {}),
        )

    async def _offered(
        self, request: Request, report: RunReport, details: RunDetails
    ) -> dict[str, Any]:
        access, plan = self._site.access, offers.plan_of(self._site.runtime, details)
        allowed = await access.among(request, ON_RUNS)
        fitting = offers.applicable(report, details)
        if (
            "repair" in fitting
            and "repair" in allowed
            and offers.only_repeats_hooks(report, details)
        ):
            fitting = [action for action in fitting if action != "undo"]
        actions = [action for action in fitting if action in allowed]
        lacking = [a for a in actions if isinstance(plan, str) and a in offers.NEED_THE_CODE]
        return {
            "actions": [action for action in actions if action not in lacking],
            "suggested": offers.suggested(report, details),
            "withheld": [action for action in fitting if action not in allowed],
            "lacking": (lacking, plan) if lacking else None,
            "effects": {
                action: offers.effects(action, plan, report, details) for action in actions
            },
            "questions": offers.questions(plan, report, details),
            "letters": [
                offers.question(name, offers.interrupt_named(plan, name))
                for name in details.interrupt_names
            ],
        }
