"""An action on one run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from asyncreactor import InvalidInput, ReactorError, Run, Status, StoreUnavailable
from asyncreactor.dashboard import messages, offers, parameters
from asyncreactor.dashboard.actions import ON_RUNS, Order
from asyncreactor.dashboard.messages import Message
from asyncreactor.dashboard.outage import after_acting, require_the_store
from asyncreactor.dashboard.payloads import payload_of
from asyncreactor.dashboard.rendering import Links, data
from asyncreactor.dashboard.site import Site, code_of, wants_json
from asyncreactor.dashboard.views.run import RunPage
from asyncreactor.inspection import RunSummary
from asyncreactor.inspection.attention import why_attention
from asyncreactor.inspection.details import examine_run
from asyncreactor.owner.unknown_keys import collecting_unknown_keys

_DONE = {
    "undo": "The run was undone",
    "recover": "The run was recovered",
    "cancel": "The run was told to stop, with no rollback",
    "dismiss": "The run no longer needs attention",
    "resume": "The payload was accepted",
    "again": "This is the new run",
    "repair": "The failed hooks were repeated, and succeeded",
    "retry": "The run was stored afresh, for a worker",
    "delete": "The run was deleted",
    "send": "The message was sent",
}


class Acting:
    def __init__(self, site: Site, run_page: RunPage) -> None:
        self._site = site
        self._run_page = run_page

    async def act(self, request: Request) -> Response:
        site, action = self._site, request.path_params["action"]
        await site.access.require(request, "view")
        if action not in ON_RUNS:
            raise HTTPException(404, f"{action!r} is not an action. Use: {', '.join(ON_RUNS)}")
        await site.access.require(request, action)
        run = site.runtime.get(parameters.run_id(request))
        # A form that has this is one of today's pages. Others get the replies of release 0.1.0.
        typed = {} if wants_json(request) else await parameters.form(request)
        try:
            order = await parameters.order(request, action)
            await require_the_store(site.connection)
            if typed.get("as") == "fields":
                order = replace(order, payload=await self._payload(run, order, typed))
            with collecting_unknown_keys() as ignored:
                [task] = await site.actions.take([(run, order)])
            result = task.result() if (finished := task.done()) else None
            shown = result if isinstance(result, Run) else run
            now = await after_acting(site.connection, site.summary_of(shown.id))
        except ReactorError as error:
            if "once" in typed:
                then = Links(request).run(run.id)
                return messages.reply(
                    request, messages.refused(error), code_of(error), then, stays=True
                )
            if wants_json(request) or isinstance(error, StoreUnavailable):
                raise
            return await self._run_page.page(
                request, code_of(error), messages.refused(error), typed
            )
        if wants_json(request):
            reply: dict[str, Any] = {"id": shown.id, "status": now.status if now else "deleted"}
            reply |= {"ignored": ignored} if ignored else {}
            reply |= {"accepted": result} if isinstance(result, bool) else {}
            return data(reply, 200 if finished else 202)
        message = await self._told(order, now, result, ignored) if finished else _GOING_ON
        then = Links(request).run(shown.id) if now else Links(request).to("/runs")
        return messages.reply(request, message, 200, then, stays=bool(now) and shown.id == run.id)

    async def _payload(self, run: Run[Any], order: Order, typed: dict[str, str]) -> object:
        _, details = await examine_run(self._site.connection, run.id)
        plan = offers.plan_of(self._site.runtime, details)
        find = offers.interrupt_at if order.action == "resume" else offers.interrupt_named
        if (node := find(plan, order.target)) is None:
            raise InvalidInput(f"this process does not know the type of {order.target!r}")
        return payload_of(node.payload, typed, self._site.runtime._limits)

    async def _told(
        self, order: Order, now: RunSummary | None, result: object, ignored: Sequence[str]
    ) -> Message:
        if now is None:
            return Message("completed", _DONE[order.action], "It is no longer in the store.")
        status = f"Its status is now {now.status.replace('_', ' ')}."
        if result is False:
            return Message("aborted", "This message had been sent already", status)
        if now.attention and order.action in ("undo", "recover", "repair", "resume"):
            why = await why_attention(self._site.connection, now)
            title = "The payload was accepted" if order.action == "resume" else "It was tried"
            return Message("failed", f"{title}, but the run needs attention", why)
        if ignored:
            title = "The payload was accepted without some of its keys"
            return Message("aborted", title, f"Its type has no field for {', '.join(ignored)}")
        failed = now.status is Status.FAILED and order.action in ("recover", "resume")
        return Message("aborted" if failed else "completed", _DONE[order.action], status)


_GOING_ON = Message("running", "The action has begun", "It goes on even if you leave this page.")
