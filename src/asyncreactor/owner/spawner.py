"""Starts the runs that a run spawns, reads their outcomes, and withdraws them."""

from typing import Protocol

from asyncreactor.definition.inputs import Inputs
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.run_options import RunOptions
from asyncreactor.engine.phase import RunPhase
from asyncreactor.engine.ports import Recorder
from asyncreactor.engine.tasks import RunTasks
from asyncreactor.errors import IncompatibleRun, RunConflict
from asyncreactor.journal import logs, messages, outcomes
from asyncreactor.journal import records as r
from asyncreactor.journal.state import RunState
from asyncreactor.outcomes import ENDED, Status
from asyncreactor.owner.services import Origin, Services
from asyncreactor.stores import finding, ops


class Parent(Protocol):
    id: str
    queue: str
    state: RunState
    phase: RunPhase
    tasks: RunTasks

    @property
    def recorder(self) -> Recorder: ...


class Spawner:
    def __init__(self, services: Services, parent: Parent) -> None:
        self._services = services
        self._connection = services.connection
        self._parent = parent

    async def start(
        self, plan: Plan, spawned: r.Spawned, inputs: Inputs, options: RunOptions, chosen: bool
    ) -> bool:
        services, parent, run_id = self._services, self._parent, spawned.run_id
        origin = Origin(
            parent.id, spawned.path, parent.tasks.context, parent.queue, parent.state.filed
        )
        while not await services.launcher.start(plan, run_id, inputs, options, origin):
            if not chosen or await self._is_own(spawned):
                break
            if (found := await services.same_run(plan, run_id, inputs)) is None:
                continue
            if found.status == Status.CANCELLED and await self._clear_away(spawned):
                continue
            if found.status in (Status.CANCELLED, Status.FAILED):
                raise RunConflict(
                    f"{plan.name}: the run {run_id!r} has already ended as {found.status}, so its "
                    "work will not be done. Use another id."
                )
            return True
        return False

    async def _clear_away(self, spawned: r.Spawned) -> bool:
        """Free the id of a run that this node withdrew, before its own run was retried."""
        found = await self._connection.ask(
            ops.Read(spawned.run_id, [(logs.MAIN, 0), (logs.INPUTS, 0)])
        )
        if found is None:
            return True
        old = logs.read_journal(found.info.format, *found.logs).run
        if old.root.started or old.opened.parent != (self._parent.id, spawned.path):
            return False
        await self._connection.send(finding.Erase(spawned.run_id, found.info.follows))
        return True

    async def _is_own(self, spawned: r.Spawned) -> bool | None:
        """Whether this node made the run that has an id of the user's choice, if there is one."""
        if (found := await self._services.first_record(spawned.run_id)) is None:
            return None
        state = self._parent.state
        before_retry = state.filed and state.filed.earlier and found.at < state.opened.at
        return found.parent == (self._parent.id, spawned.path) and not before_retry

    async def outcome(self, run_id: str) -> bytes | None:
        found = await self._connection.read(run_id, logs.OUTCOME)
        try:
            if found.info.status in ENDED or await self._left_aborted(found.info):
                return outcomes.stored(found.info.format, found.logs[0])[1]
        except IncompatibleRun as error:
            raise IncompatibleRun(f"cannot read run {run_id!r}: {error}") from None
        return None

    async def _left_aborted(self, info: ops.RunInfo) -> bool:
        """Whether a run is aborted, and no worker will act on that."""
        if info.status != Status.ABORTED:
            return False
        found = await self._connection.read(info.id, logs.MAIN, logs.INPUTS)
        aborted = logs.read_journal(info.format, *found.logs).run.aborted
        return aborted is not None and not aborted.automatic

    async def withdraw(self, outer: str) -> None:
        parent = self._parent
        for spawned in parent.state.inside(outer, parent.state.spawned):
            if spawned.stage in ("intended", "made"):
                parent.phase.check()
                await parent.recorder.flush()
                # The id may be that of somebody else's run, which must be left alone.
                joined = spawned.stage == "intended" and await self._is_own(spawned) is False
                gone = joined or await self._cancel_unless_begun(spawned)
                now = self._connection.clock.now()
                parent.recorder.note(spawned.at_stage(now, "withdrawn" if gone else "left", joined))

    async def _cancel_unless_begun(self, spawned: r.Spawned) -> bool:
        connection, launcher, parent = self._connection, self._services.launcher, self._parent
        request = ops.Blob(messages.encode(messages.Request(connection.clock.now(), "cancel")))
        post = ops.Post(spawned.run_id, messages.BEGIN, "parent", request, wake=True)
        while (posted := await connection.send(post)) is None:
            if spawned.stage == "made":
                return False  # It has ended and expired.
            # A write from an earlier owner may still be on its way, and must find the id taken.
            await launcher.reserve_as_cancelled(
                spawned.run_id, parent.state.opened, (parent.id, spawned.path)
            )
        if posted.result == "accepted":
            await launcher.tidy_up(spawned.run_id)
        return posted.result == "accepted"
