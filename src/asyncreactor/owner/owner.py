"""Owns one run's lease, in a task that belongs to the runtime and outlives any caller."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context, copy_context
from time import monotonic
from typing import Any

import anyio

from asyncreactor.basics.log import RUN_ID, log
from asyncreactor.basics.tasks import background, resolve
from asyncreactor.connection.lease import Exists, Lease
from asyncreactor.definition.plan import Plan
from asyncreactor.engine.phase import ONLY_WAITS
from asyncreactor.engine.user_code import INTERRUPTIONS
from asyncreactor.errors import (
    Busy,
    IncompatibleRun,
    InvalidState,
    LeaseLost,
    ReactorError,
    StoreUnavailable,
)
from asyncreactor.journal import messages, outcomes
from asyncreactor.journal.logs import Journal
from asyncreactor.outcomes import Pending, Status, Success
from asyncreactor.owner import releasing, roles, run_loop
from asyncreactor.owner.boards import BACKWARD, FORWARD, HELPERS
from asyncreactor.owner.loaded_run import LoadedRun
from asyncreactor.owner.paused_runs import PausedRun
from asyncreactor.owner.roles import Role
from asyncreactor.owner.services import Services
from asyncreactor.stores import ops
from asyncreactor.values.masking import SECRETS_READ
from asyncreactor.values.results import SOURCE

#: How long an interrupted caller waits for the abort to be stored, and then for the release.
_ABORT_PATIENCE, _RELEASE_PATIENCE = 4.0, 0.25
_UNDECIDED = run_loop.Ending()


def _tell_nobody(_: "Owner") -> None:
    pass


class Owner:
    """`result` is an outcome, an error, or `None` if the store has nothing new."""

    def __init__(
        self, services: Services, run_id: str, role: Role, board: str | None = None
    ) -> None:
        services.connection.check_loop()
        self.services = services
        self.run_id = run_id
        self.role = role
        self.lease = Lease(services.connection, run_id, self, board)
        self.run: LoadedRun | None = None
        self.loaded = False
        self.result: Any = None
        #: It made the run, and so may discard it.
        self.fresh = False
        #: An interruption that came when it could not be acted on.
        self.interruption: BaseException | None = None
        #: It may wait in place where parking would harm the run.
        self.may_stay = False
        self.missed_hint = False
        #: How many of its hooks wait for another run's gate, and who is told when that changes.
        self.aside = 0
        #: It only waits, and will be parked if its worker needs the slot.
        self.spare = False
        self.on_aside: Callable[[Owner], None] = _tell_nobody
        self._concluding = self._aborting = self._observed = False
        loop = asyncio.get_running_loop()
        self._news: asyncio.Future[None] = loop.create_future()
        self._stored: asyncio.Future[None] | None = None

    def launch(
        self, begin: Callable[[], Coroutine[Any, Any, bool]] | None, context: Context | None = None
    ) -> None:
        """`begin` gets the lease and calls `load`, or says that there is nothing to drive."""
        self.services.enrol(self)
        context = copy_context() if context is None else context
        if not self.fresh:
            context = self.services.carried.cleared(context)
        self.task = background(self._main(begin), "run", context)
        self.task.add_done_callback(self._ended)

    def load(
        self,
        journal: Journal,
        plan: Plan | None,
        queue: str,
        epoch: int = 1,
        kept: PausedRun | None = None,
    ) -> LoadedRun:
        if self.lease.lost is not None:  # It went while there was no run to tell.
            raise self.lease.lost
        run = self.run = LoadedRun(self.services, self, journal, plan, queue, epoch, kept)
        self.loaded, self._observed = True, run.observer is not None
        return run

    def all_tasks(self) -> "set[asyncio.Task[Any]]":
        return {self.task, *(() if self.run is None else self.run.tasks.running)}

    async def _main(self, begin: Callable[[], Coroutine[Any, Any, bool]] | None) -> None:
        SOURCE.set(self.services.connection)
        try:
            begun = begin is None or await begin()
            del begin  # Each object that a run holds makes every garbage collection slower.
            if begun and self.run is not None:
                drive = self._instrumented if self.run.code.instruments else self._drive
                await drive(self.run)
        except BaseException as error:
            if isinstance(error, Exception):
                if not isinstance(error, ReactorError | Exists):
                    log(logging.ERROR, "internal_error", run_id=self.run_id, exc_info=error)
                self.lease.give_up(error)
            else:
                self.lease.give_up(StoreUnavailable(f"the runtime was stopped by {error!r}"))

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if task.cancelled():
            self.lease.give_up(StoreUnavailable("the runtime was stopped"))
        if (run := self.run) is not None:
            run.close()
        self.run = None
        self.lease.close()
        self.services.retire(self)
        self.services.suspects.leave(self)
        resolve(self._news)

    async def _instrumented(self, run: LoadedRun) -> None:
        opened = run.state.opened
        with ExitStack() as stack:
            reports = [
                stack.enter_context(each._around_run(run.id, opened.reactor, opened.trace or {}))
                for each in (run.code.instruments if self.role.executes else ())
            ]
            try:
                await self._drive(run)
            finally:
                state, trip = run.state, run.state.root.trip
                cause = state.cause if state.aborted or trip is None else trip.error
                error = None if cause is None else run.failures.book.find(cause)
                for report in reports:
                    report(run.recorder.shown or state.status, error)

    async def _drive(self, run: LoadedRun) -> None:
        RUN_ID.set(self.run_id)
        SECRETS_READ.set(run.failures.secrets_read)
        if (filed := run.state.filed) is not None:
            self.services.carried.restore(filed.context)
        run.tasks.context = copy_context()
        released, outcome = False, None
        while not released:
            ending = _UNDECIDED
            self._concluding = run.mailbox.deaf = False
            try:
                if self.interruption is not None:
                    self.interrupt(self.interruption)
                if self.lease.board is not None:
                    await run_loop.assist(run, self.lease.board)
                else:
                    ending = await run_loop.follow(run)
            except BaseException as error:
                run.trouble(error)
            if run.phase.over:
                await self._outlast_bodies(run)
                ending = _UNDECIDED if run.phase.cancelled else ending
            if self.lease.lost is not None:
                return
            self._concluding = True
            if self.lease.board is not None:
                await releasing.leave_board(run)
                return
            released, latest = await releasing.conclude(run, ending, self.fresh)
            outcome = latest or outcome
            if not released:
                await self._hear_late_mail(run)
        if not self._aborting and self.role.reports:
            self.result = run.phase.refusal or self._outcome(run, ending, outcome)
        if not self.role.recovers:
            resolve(self._news)

    async def _hear_late_mail(self, run: LoadedRun) -> None:
        run.mailbox.deaf = False
        if run.phase.reason == ONLY_WAITS and not run.phase.over:
            run.phase.reset()
        try:
            await run.mailbox.fetch()
        except IncompatibleRun as error:
            run.trouble(error)
        run.recorder.show_status()

    async def _outlast_bodies(self, run: LoadedRun) -> None:
        while run.tasks.running:
            try:
                await run.tasks.join()
            except asyncio.CancelledError as error:
                if self.services.closed:
                    raise
                run.trouble(error)

    def _outcome(self, run: LoadedRun, ending: run_loop.Ending, stored: bytes | None) -> Any:
        if ending.output is not None:
            return Success(value=ending.output.get(), run_id=self.run_id)
        if run.state.ended is None and run.state.aborted is None and ending.status is None:
            parked = self.role is roles.VISITOR and run.phase.reason == ONLY_WAITS
            if parked and (gate := run.gates.awaited) is not None:
                return self._deferred(run, gate)
            return Pending(
                run_id=self.run_id, reason=run.phase.reason or "queued", status=run.state.status
            )
        if stored is None or run.state.ended is Status.COMPLETED:
            return None
        return outcomes.decode(stored, None, run.connection)

    async def attend(self) -> Any:
        """Wait for the result as the run's caller, whose interruption is the run's."""
        try:
            await self._news
        except BaseException as error:
            if self.role.executes:
                self.interrupt(error)
                if not isinstance(error, GeneratorExit):
                    await self._linger()
            raise
        if self._aborting:
            await self._linger()
            await self.services.released_from_signal()
        if self._observed:
            await self.services.listeners.catch_up()
        if isinstance(self.result, BaseException):
            raise self.result
        return self.result

    async def _linger(self) -> None:
        with anyio.CancelScope(shield=True):
            first: list[Any] = [self.task] if self._stored is None else [self.task, self._stored]
            await asyncio.wait(first, timeout=_ABORT_PATIENCE, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([self.task], timeout=_RELEASE_PATIENCE)

    def interrupt(self, cause: BaseException) -> None:
        """From outside: a caller's run is aborted, and a worker's is handed back."""
        if self.role.aborts:
            self.abort(cause)
        elif self.run is None or self._concluding:
            self.interruption = cause
            self.services.suspects.leave(self)
        elif self.role.executes:
            self.run.code.cancel("its owner stopped")

    def wind_down(self) -> None:
        """Let what is in flight finish, and hand the run back."""
        if self.run is None:
            self.interrupt(InvalidState("its worker stopped"))
        else:
            self.run.phase.drain("its worker stopped")

    def abort(self, cause: BaseException) -> None:
        run = self.run
        if run is None or self._concluding:
            self.interruption = cause
            return
        if run.phase.cancelled:
            return
        self.result = cause
        begun = run.state.root.started or not self.fresh
        if (
            run.state.ended is None
            and run.state.aborted is None
            and begun
            and run.context is not None
        ):
            wish = run.context.plan.on_abort
            automatic = wish == "recover" or (wish == "undo" and not run.state.pivoted)
            stored = releasing.record_abort(
                run, run.failures.describe(cause), list(run.code.in_flight), automatic
            )
            if not self.role.has_caller or not isinstance(cause, INTERRUPTIONS):
                self.result = outcomes.decode(stored, None, run.connection)
            self._aborting, self._stored = True, asyncio.get_running_loop().create_future()
            self.lease.then(lambda: resolve(self._stored))
            resolve(self._news)
        else:
            self._aborting = True
        run.code.cancel("aborted")
        run.stop()

    def progressed(self) -> None:
        self.services.suspects.leave(self)

    def waits_again(self, gate: str) -> None:
        if self.role.detaches and self.run is not None and self.run.context is not None:
            self.role = self.run.context.policy = roles.DETACHED
            self.result = self._deferred(self.run, gate)
            resolve(self._news)

    def _deferred(self, run: LoadedRun, gate: str) -> Pending:
        run.failures.log(logging.INFO, "resume_deferred", waiting_for=gate)
        return Pending(run_id=self.run_id, reason=f"waiting for {gate}")

    def turn_away(self, busy: Busy) -> bool:
        if self.role.has_caller and self.run is not None:
            self.run.phase.leave_untouched("busy", busy)
        return self.role.has_caller

    @contextmanager
    def standing_aside(self) -> Iterator[None]:
        """Take no slot in a worker meanwhile: the gate's holder may be parked, and need one."""
        self.aside += 1
        self.on_aside(self)
        try:
            yield
        finally:
            self.aside -= 1
            self.on_aside(self)

    @contextmanager
    def using_a_spare_slot(self) -> Iterator[None]:
        self.spare = True
        self.on_aside(self)
        try:
            yield
        finally:
            self.spare = False
            self.on_aside(self)

    def give_up_slot(self) -> None:
        if self.run is not None:
            self.run.waits.end_naps()

    def lose(self, error: Exception) -> None:
        run = self.run
        if self._stored is not None and not self._stored.done():
            if isinstance(error, LeaseLost | StoreUnavailable):
                log(logging.ERROR, "abort_not_stored", run_id=self.run_id, error=str(error))
        elif isinstance(error, LeaseLost | StoreUnavailable) and run is not None:
            log(logging.WARNING, "run_lost", run_id=self.run_id, error=str(error))
        if not (self._aborting and isinstance(self.result, INTERRUPTIONS)):
            self.result = error
        resolve(self._stored)
        self.services.suspects.leave(self)
        if run is not None:
            run.code.cancel("lost")
            if isinstance(error, StoreUnavailable) and self.lease.trusted > monotonic():
                self.services.chore(self._leave_word(str(error)))
        resolve(self._news)

    async def _leave_word(self, problem: str) -> None:
        """The store renews the lease but takes no commit, as when its disk is nearly full."""
        connection = self.services.connection
        word = ops.Blob(messages.encode(messages.Wanted(connection.clock.now(), problem[:500])))
        with suppress(ReactorError):
            await connection.send(ops.Post(self.run_id, "problem", "", word))

    def hear(self, reply: int) -> None:
        if (run := self.run) is None:
            return
        if reply == ops.CLOSED:
            run.recorder.revoked = True
            run.phase.drain("the board was closed")
        else:
            if self.lease.board is None and reply > run.mailbox.inbox.count:
                run.mailbox.poke()
            for spawned in run.state.spawned:  # A hint may be lost, and a helper gets none.
                run.waits.fire(spawned)

    def hint(self, kind: str, topic: str) -> None:
        if (run := self.run) is None or not self.lease.held:
            self.missed_hint = True
            return
        if kind != "wake" and self.lease.board is None:
            run.mailbox.poke()
        if kind == "wake":
            run.waits.fire(topic)
            if topic.startswith((FORWARD, BACKWARD)):
                run.waits.fire(HELPERS)
        elif not kind:
            run.waits.fire_topics()
