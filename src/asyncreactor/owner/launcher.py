"""Makes and tidies runs on behalf of other runs, and of callers that do not wait."""

from collections.abc import Sequence
from contextlib import suppress

from asyncreactor.connection.lease import Exists
from asyncreactor.definition.inputs import Inputs
from asyncreactor.definition.plan import NO_OUTLINE, Plan
from asyncreactor.definition.run_options import RunOptions
from asyncreactor.errors import IncompatibleRun
from asyncreactor.journal import records as r
from asyncreactor.owner import new_run, roles, taking
from asyncreactor.owner.new_run import NewRun
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.services import Origin, Services
from asyncreactor.stores import ops


class Launcher:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def start(
        self,
        plan: Plan,
        run_id: str,
        inputs: Inputs,
        options: RunOptions,
        parent: Origin | None = None,
    ) -> bool:
        arguments = (self._services, plan, run_id, inputs, options)
        if parent is None:
            new = new_run.of_plan(*arguments)
        else:
            new = parent.context.copy().run(
                new_run.of_plan, *arguments, new_run.heritage(parent.filed)
            )
            new.opened.parent, new.kept = (parent.run_id, parent.path), True
            new.queue = new.queue or parent.queue
        return await store_for_worker(self._services, run_id, new)

    async def reserve_as_cancelled(
        self, run_id: str, of: r.Opened, parent: tuple[str, str]
    ) -> None:
        now = self._services.connection.clock.now()
        name = f"{of.reactor}/{parent[1].rpartition('.')[2]}"
        opened = r.Opened(now, name, of.version, of.nonce, NO_OUTLINE, parent=parent)
        owner = Owner(self._services, run_id, roles.CLERK)
        taking.create(owner, NewRun(opened, {}, "default", kept=True), [r.Turned(now, "cancel")])
        await _made(owner)

    async def tidy_up(self, run_id: str, expect: ops.Seen | None = None) -> str:
        """Gives the token of the lease that it asked for."""
        owner = Owner(self._services, run_id, roles.CLERK)
        owner.launch(taking.Taking(owner, expect=expect))
        with suppress(IncompatibleRun):
            await owner.attend()
        return owner.lease.token


async def store_for_worker(
    services: Services, run_id: str, new: NewRun, then: Sequence[r.RunRecord] = ()
) -> bool:
    """`False` means that a run has this id already."""
    new.opened.queued = True
    owner = Owner(services, run_id, roles.STARTER)
    taking.create(owner, new, then)
    return await _made(owner)


async def _made(owner: Owner) -> bool:
    try:
        await owner.attend()
    except Exists:
        return False
    return True
