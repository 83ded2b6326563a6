"""`undo`, `recover`, `repair`, `cancel` and `dismiss`: done here, or asked of the run's owner."""

from contextlib import suppress
from typing import Any

from asyncreactor.definition.checks import is_unicode
from asyncreactor.errors import InvalidInput, ReactorError
from asyncreactor.journal import messages
from asyncreactor.journal.messages import Wish
from asyncreactor.outcomes import ENDED, Outcome, Status
from asyncreactor.owner import roles
from asyncreactor.owner.mailbox import GOING_FORWARD, refusal
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.roles import Role
from asyncreactor.owner.services import Services
from asyncreactor.owner.taking import Taking
from asyncreactor.runtime import stored, watching
from asyncreactor.stores import ops

_LONGEST_REASON = 2000


def checked_reason(reason: str | None) -> str:
    if reason is None:
        return ""
    if not (isinstance(reason, str) and is_unicode(reason) and len(reason) <= _LONGEST_REASON):
        raise InvalidInput(
            f"reason= takes text of at most {_LONGEST_REASON:,} characters, not {reason!r:.100}"
        )
    return reason


def _ownerless(info: ops.RunInfo) -> bool:
    return not info.owner


class _Request:
    """One wish, from the first look at the run until it is granted."""

    def __init__(
        self, services: Services, run_id: str, wish: Wish, reason: str, revision: str | None
    ) -> None:
        self._services = services
        self._run_id = run_id
        self._wish = wish
        self._reason = reason
        self._revision = revision
        self._seen: ops.Seen | None = None

    async def check(self) -> ops.RunInfo:
        found = await stored.load(self._services, self._run_id)
        self._seen = found.check(self._revision)
        if (refused := refusal(self._run_id, found.run, self._wish)) is not None:
            raise refused
        return found.info

    async def ask_owner(self, info: ops.RunInfo) -> str | None:
        """What the store said to the request, if the run has an owner that takes one."""
        if not info.owner or info.status not in GOING_FORWARD:
            return None
        connection = self._services.connection
        request = messages.Request(connection.clock.now(), self._wish, self._reason)
        post = ops.Post(
            *(info.id, connection.token(), "", ops.Blob(messages.encode(request))),
            statuses=GOING_FORWARD,
            wake=True,
            expect=self._seen,
        )
        if (posted := await connection.send(post)) and posted.result == "accepted":
            self._revision = self._seen = None  # What changes from now on may be its own doing.
        return posted.result if posted else None

    async def take(self, role: Role) -> Owner | None:
        owner = Owner(self._services, self._run_id, role)
        taking = Taking(owner, wish=self._wish, reason=self._reason, expect=self._seen)
        owner.launch(taking)
        await owner.attend()
        return owner if taking.leased else None


async def carry_out(
    services: Services, run_id: str, wish: Wish, reason: str, revision: str | None
) -> Outcome[Any]:
    """`undo`, `recover` or `repair`, which run the user's code and give the outcome."""
    request, under_way = _Request(services, run_id, wish, reason, revision), False
    while True:
        info = await request.check()
        if wish == "undo" and info.owner and not under_way:
            if (reply := await request.ask_owner(info)) == "changed":
                continue
            under_way = reply == "accepted" or info.status == Status.ROLLING_BACK
        found = await watching.until(services, run_id, _ownerless)
        status = found.info.status
        finished = (Status.FAILED, Status.CANCELLED) if under_way else ()
        if status in (ENDED if wish == "recover" else finished) and found.info.due == ops.NEVER:
            return await watching.outcome_in(services, found)
        if (owner := await request.take(roles.CALLER)) is not None:
            return await watching.outcome_of(owner)


async def record(
    services: Services, run_id: str, wish: Wish, reason: str, revision: str | None
) -> None:
    """`cancel` or `dismiss`, which need no definition."""
    request = _Request(services, run_id, wish, reason, revision)
    while True:
        info = await request.check()
        if wish == "cancel" and info.status == Status.CANCELLED:
            return None
        reply = await request.ask_owner(info) if wish == "cancel" else None
        if reply == "accepted":
            return services.chore(_see_to_it(services, run_id))
        if reply == "changed":
            continue
        if info.owner:
            await watching.until(services, run_id, lambda now: _changed(info, now))  # noqa: B023
        elif await request.take(roles.CLERK):
            return None


def _changed(before: ops.RunInfo, now: ops.RunInfo) -> bool:
    return not now.owner or now.status != before.status


async def _see_to_it(services: Services, run_id: str) -> None:
    """The owner that was asked may be dead, and there may be no worker to take its place."""
    with suppress(ReactorError):
        info = (await watching.until(services, run_id, _ownerless)).info
        if info.mail > info.heard and info.status not in ENDED:
            await services.launcher.tidy_up(run_id)
