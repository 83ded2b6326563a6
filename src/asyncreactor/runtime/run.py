"""`Run`."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Generic, Protocol, Self, TypeVar

from asyncreactor.connection.connection import Connection
from asyncreactor.definition import checks
from asyncreactor.definition.checks import Duration
from asyncreactor.definition.inputs import admit
from asyncreactor.definition.run_options import NO_OPTIONS
from asyncreactor.errors import RunChanged
from asyncreactor.inspection import (
    ElementReport,
    ElementState,
    RunReport,
    inspect_run,
    list_elements,
    revisions,
    summarise,
)
from asyncreactor.journal import logs
from asyncreactor.journal import outcomes as stored_outcomes
from asyncreactor.outcomes import Outcome, Status
from asyncreactor.owner import new_run
from asyncreactor.owner.launcher import store_for_worker
from asyncreactor.owner.services import Services
from asyncreactor.runtime import ended, operating, resuming, sending, stored, watching
from asyncreactor.values.packed import Packed
from asyncreactor.values.results import with_source

R_co = TypeVar("R_co", covariant=True)


class _Runtime(Protocol):
    @property
    def _services(self) -> Services: ...
    @property
    def _connection(self) -> Connection: ...
    def _run_id(self, given: str | None) -> str: ...


class Run(Generic[R_co]):
    """A handle on a stored run. Its methods raise `RunNotFound` if there is none.

    A method that is given the `revision` of a summary raises `RunChanged`, and does nothing, if
    the run has changed since.
    """

    def __init__(self, runtime: _Runtime, id: str) -> None:
        self.id = id
        self._runtime = runtime

    async def status(self) -> Status:
        return summarise((await self._runtime._connection.read(self.id)).info).status

    async def result(self, timeout: Duration | None = None) -> Outcome[R_co]:
        """Wait until the run ends, pauses or aborts. Giving up does not affect the run."""
        services = self._runtime._services
        seconds = checks.optional_seconds(timeout, "timeout=")
        found = await services.connection.read(self.id, logs.OUTCOME)
        if not watching.at_rest(found.info):
            async with asyncio.timeout(seconds):
                found = await watching.until(services, self.id, watching.at_rest)
        return await watching.outcome_in(services, found)

    async def value(self, path: str) -> Any:
        """The result of one completed node."""
        return await (await stored.load(self._runtime._services, self.id)).value(path)

    async def inspect(
        self, *, path: str | None = None, offset: int = 0, limit: int = 100
    ) -> RunReport:
        """What the run did and what is still in place, with secrets masked.

        With the `path` of a map, it has `limit` of its elements from `offset` on.
        """
        return await inspect_run(
            self._runtime._connection, self.id, path=path, offset=offset, limit=limit
        )

    def elements(
        self, path: str, *, state: ElementState | None = "failed"
    ) -> AsyncIterator[ElementReport]:
        """The elements of the map at `path` that are in this state, or all, in order.

        It reads a page at a time, and none that is known to have no such element.
        """
        services = self._runtime._services
        return list_elements(services.connection, self.id, path, state, services.plan)

    async def undo(
        self, *, reason: str | None = None, revision: str | None = None
    ) -> Outcome[R_co]:
        """Roll the run back and end it `cancelled`. On a failed run, repeat the hooks that failed.

        A live run's owner does it, once its steps in flight have settled.
        """
        why = operating.checked_reason(reason)
        return await operating.carry_out(self._runtime._services, self.id, "undo", why, revision)

    async def repair(self, *, revision: str | None = None) -> Outcome[R_co]:
        """Repeat, here, the hooks of an ended run that failed. Nothing else changes."""
        return await operating.carry_out(self._runtime._services, self.id, "repair", "", revision)

    async def retry(self, *, force: bool = False, revision: str | None = None) -> Self:
        """Store a failed or cancelled run afresh, for a worker, with the same id and inputs.

        Every step runs again, with a new idempotency key. It returns this handle. It takes
        `force` to repeat a pivot, a final loop or a spawned run that is still in place.
        """
        await ended.retry(self._runtime._services, self.id, force, revision)
        return self

    async def delete(self, *, revision: str | None = None) -> None:
        """Erase an ended run that has no rollback failures. Its id is then free."""
        await ended.delete(self._runtime._services, self.id, revision)

    async def recover(self, *, revision: str | None = None) -> Outcome[R_co]:
        """Carry an aborted or ownerless run on, here, in the direction that it was going."""
        return await operating.carry_out(self._runtime._services, self.id, "recover", "", revision)

    async def cancel(self, *, reason: str | None = None, revision: str | None = None) -> None:
        """End an unfinished run `cancelled`, with no rollback.

        For a live run this only asks its owner, and `result()` waits for the end.
        """
        why = operating.checked_reason(reason)
        await operating.record(self._runtime._services, self.id, "cancel", why, revision)

    async def dismiss(self, *, revision: str | None = None) -> None:
        """Accept the run's rollback failures, so that it can expire."""
        await operating.record(self._runtime._services, self.id, "dismiss", "", revision)

    async def resume(
        self, path: str, payload: object = None, *, revision: str | None = None
    ) -> Outcome[R_co]:
        """Give the interrupt at `path` its payload, and carry the run on here if it is paused.

        `Pending` means that the payload is stored, and that the run goes on elsewhere or later.
        """
        return await resuming.resume(self._runtime._services, self.id, path, payload, revision)

    async def send(
        self,
        name: str,
        payload: object = None,
        id: str | None = None,
        *,
        revision: str | None = None,
    ) -> bool:
        """Leave a payload for the next interrupt called `name`, wherever and whenever that is.

        No step runs here. It gives `False` if a payload with this `id` was accepted before.
        """
        return await sending.send(self._runtime._services, self.id, name, payload, id, revision)

    async def _again(self, revision: str | None) -> "Run[R_co]":
        """Start a new run with the same inputs.

        This run stays as it is, so its `revision` would allow any number of copies. The copy's id
        is therefore made from the revision, and the store refuses a second.
        """
        services = self._runtime._services
        found = await stored.load(services, self.id)
        seen = found.check(revision)
        run_id = revisions.digest(self.id, seen, size=16) if seen else self._runtime._run_id(None)
        plan = found.plan()
        shapes = plan.function.parameters
        with stored.naming(self.id):
            inputs = {
                name: stored_outcomes.restore(Packed(shapes[name], raw, name), services.connection)
                for name, raw in found.journal.inputs.items()
                if name in shapes
            }
        again = with_source(
            services.connection,
            admit,
            plan.name,
            plan.function,
            (),
            inputs,
            services.limits,
            inputs,
        )
        options = NO_OPTIONS
        if (filed := found.run.filed) is not None:
            options = options._replace(labels=filed.labels, priority=filed.priority)
        new = new_run.of_plan(services, plan, run_id, again, options)
        new.opened.original = self.id
        if not await store_for_worker(services, run_id, new):
            raise RunChanged(
                f"run {self.id!r} has been run again already, as {run_id}, so nothing was done. "
                "For one more, run that one again."
            )
        return Run(self._runtime, run_id)

    def __repr__(self) -> str:
        return f"<Run {self.id!r}>"
