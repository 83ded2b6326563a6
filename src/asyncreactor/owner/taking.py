"""The ways to get a run's lease: by making the run, by taking it, or by joining its board."""

from collections.abc import Sequence
from functools import partial

from asyncreactor.connection.connection import not_found
from asyncreactor.definition.plan import Plan
from asyncreactor.engine.nodes.transaction import settle_pivots
from asyncreactor.errors import IncompatibleRun, RecordedError
from asyncreactor.journal import logs
from asyncreactor.journal import records as r
from asyncreactor.journal.messages import Wish
from asyncreactor.outcomes import ENDED, Status
from asyncreactor.owner import admission, compatibility, releasing, roles
from asyncreactor.owner.loaded_run import LoadedRun
from asyncreactor.owner.mailbox import refusal
from asyncreactor.owner.new_run import NewRun
from asyncreactor.owner.owner import Owner
from asyncreactor.owner.paused_runs import PausedRun
from asyncreactor.owner.suspects import MOST_RECOVERIES
from asyncreactor.stores import finding, lanes, ops

_LOGS = [logs.MAIN, logs.INPUTS, ops.INBOX]


def create(owner: Owner, new: NewRun, then: Sequence[r.RunRecord] = ()) -> None:
    """Queue nothing yet: the run is made by its first commit, along with its first starts."""
    opened, plan, filed = new.opened, new.plan, new.filed
    run = owner.load(logs.Journal(opened, new.inputs), plan, new.queue)
    lane = new.queue if filed is None else lanes.lane(new.queue, filed.priority, filed.fair)
    stored_format = new.format if plan is None else plan.format
    ttl = run.connection.ttl
    owner.lease.opening = ops.Opening(
        stored_format, opened.reactor, lane, ttl, new.kept, new.replaces, new.deadline
    )
    owner.fresh = True
    owner.launch(partial(_open, run, filed, then))


async def _open(run: LoadedRun, filed: r.Filed | None, then: Sequence[r.RunRecord]) -> bool:
    run.lease.add(run.journal.log, run.state.opened)
    run.lease.put(logs.INPUTS, run.journal.inputs)
    run.recorder.show_status()
    if filed is not None:
        run.recorder.copy(filed)
        run.lease.label(finding.indexed(filed.labels))
    for record in then:
        run.recorder.note(record)
    return True


class Taking:
    """Takes a stored run, checks that this process fits it, and applies a wish."""

    def __init__(
        self,
        owner: Owner,
        *,
        wish: Wish | None = None,
        reason: str = "",
        plan: Plan | None = None,
        scheduled: bool = False,
        post: ops.Post | None = None,
        expect: ops.Seen | None = None,
    ) -> None:
        self._owner = owner
        self._wish = wish
        self._reason = reason
        self._plan = plan
        self._scheduled = scheduled
        self._post = post
        self._expect = expect
        self.posted: ops.Posted | None = None
        self.leased = False
        self._lends = False
        self._retention = owner.services.retention

    async def __call__(self) -> bool:
        owner, lease, connection = self._owner, self._owner.lease, self._owner.services.connection
        if self._post is not None:
            self.posted = await connection.send(self._post)
            if self.posted is None or not self.posted.leased:
                return False
        kept = owner.services.paused.take(lease.run_id)
        names = _LOGS if kept is None else [ops.INBOX]
        found = await connection.send(
            ops.Take(
                lease.run_id, lease.token, connection.ttl, names, self._scheduled, self._expect
            )
        )
        if found is None:
            raise not_found(lease.run_id)
        info = found.info
        if not found.logs:
            return False
        lease.begin(info.epoch)
        self.leased = True
        try:
            if kept is None:
                run = await self._load(info, *found.logs)
            elif self._may_go_on(info, kept):
                run = self._go_on(info, kept, found.logs[0])
            else:
                again = await connection.read(lease.run_id, *_LOGS)
                info.mail = again.info.mail
                run = await self._load(info, *again.logs)
        except IncompatibleRun as error:
            owner.result = IncompatibleRun(f"this process cannot run {info.id!r}: {error}")
            await self._put_back(info, error)
            return False
        if run is None:
            await self._put_back(info, None)
            return False
        if owner.missed_hint:
            run.mailbox.poke()
        if run.context is not None and run.context.plan.has_transactions:
            try:  # Whether it may be undone depends on this.
                await settle_pivots(run.context, run.journal.log)
            except BaseException as error:
                run.trouble(error)
                return True
        self._decide(run, info)
        if run.state.recoveries:
            await lease.flush()  # It must count even if the very next thing kills the process.
        return True

    def _may_go_on(self, info: ops.RunInfo, kept: PausedRun) -> bool:
        owner = self._owner
        if not (kept.is_current(info) and owner.role.executes) or owner.interruption:
            return False
        return owner.services.plan(kept.journal.run.opened) is kept.root.node.plan

    def _go_on(self, info: ops.RunInfo, kept: PausedRun, mail: list[ops.Blob]) -> LoadedRun:
        run = self._owner.load(kept.journal, kept.root.node.plan, info.queue, info.epoch, kept)
        run.recorder.shown, run.mailbox.heard_before = info.status, info.heard
        run.lease.traffic = kept.size
        run.mailbox.hear(mail, info.mail)
        return run

    async def _load(
        self, info: ops.RunInfo, main: list[ops.Blob], inputs: list[ops.Blob], mail: list[ops.Blob]
    ) -> LoadedRun | None:
        owner, services = self._owner, self._owner.services
        journal = logs.read_journal(info.format, main, inputs)
        state, plan, admitted = journal.run, None, None
        self._retention = services.retention_of(state)
        owner.lease.traffic = sum(map(len, (*main, *inputs, *mail)))
        self._lends = any(each.borrows for each in state.spawned.values())
        idle = state.ended is not None or (
            state.aborted is not None and not state.aborted.automatic
        )
        if owner.role.needs_plan and not (idle and self._wish is None and info.mail <= info.heard):
            plan = self._plan
            if plan is None or plan.version != state.opened.version:
                plan = services.plan(state.opened)
            if (lack := services.lacks_database(plan)) is not None:
                raise IncompatibleRun(lack)
            if admission.is_pending(state):
                admitted = admission.Admission(services, plan, journal, main)
            if admitted is None or admitted.refusal is None:
                await compatibility.check(plan, journal, info.id, services.connection)
        recovers = info.stale and state.aborted is None and state.ended is None
        suspect = recovers and 0 < state.recoveries < MOST_RECOVERIES
        if suspect and plan is not None and owner.role.recovers and not owner.interruption:
            await services.suspects.line_up(owner, state.recoveries)
        if owner.interruption is not None:
            return None
        if plan is None:
            owner.role = roles.CLERK
        run = owner.load(journal, plan, info.queue, info.epoch)
        run.recorder.shown, run.mailbox.heard_before = info.status, info.heard
        if plan is not None and admitted is not None:
            run.lease.needs_format(plan.format)
            admitted.record(run)
        if plan is not None and state.outline != plan.outline:
            run.lease.needs_format(plan.format)
            run.recorder.note(r.Redrawn(run.clock.now(), plan.outline))
        run.mailbox.hear(mail, info.mail)
        return run

    async def _put_back(self, info: ops.RunInfo, problem: IncompatibleRun | None) -> None:
        """Leave the run as it was. If it needs work, it says why none is done."""
        services = self._owner.services
        release = ops.Release(
            info.heard, services.connection.clock.now(), ops.NEVER, True, info.attention
        )
        waits_for_operator = info.status == Status.ABORTED and info.attention and not info.note
        if info.status in ENDED and self._lends and not info.attention:
            pass  # It stays due, so that a worker looks whether its results are still needed.
        elif (
            (info.status in ENDED or waits_for_operator) and not info.stale and not self._scheduled
        ):
            release.due = ops.NEVER
            release.retention = ops.NEVER if info.attention else self._retention
        elif problem is not None:
            release.due, release.note = services.unfit(info.id, problem, served=not info.note)
            release.attention = True
        await self._owner.lease.release(release)

    def _decide(self, run: LoadedRun, info: ops.RunInfo) -> None:
        state, wish, now = run.state, self._wish, run.clock.now()
        if wish is not None:
            if (refused := refusal(run.id, state, wish)) is not None:
                return run.phase.leave_untouched("refused", refused)
            if wish == "recover" and info.stale and state.ended is None and state.aborted is None:
                run.recorder.note(r.Recovered(now, asked=True))
            return run.mailbox.grant(wish, self._reason)
        if state.ended is not None or run.context is None:
            return None
        aborted, plan = state.aborted, run.context.plan
        if aborted is None and not info.stale:
            return None
        if aborted is not None and not (aborted.automatic and run.owner.role.recovers):
            return None
        interrupted = [] if aborted is None else aborted.interrupted
        if state.recoveries >= MOST_RECOVERIES:
            why = f"the run made no progress in {state.recoveries} recoveries in a row"
            if run.mailbox.inbox.problem:
                why += f", and the store did not take its writes: {run.mailbox.inbox.problem}"
            cause = run.failures.describe(RecordedError("TooManyRecoveries", why))
            interrupted = interrupted or _cut_off(plan, run.journal.log)
            releasing.record_abort(run, cause, interrupted, automatic=False)
        elif (
            aborted is not None
            and plan.on_abort != "recover"
            and (state.pivoted or plan.on_abort == "keep")
        ):
            releasing.record_abort(run, aborted.cause, interrupted, automatic=False)
        else:
            undo = aborted is not None and plan.on_abort == "undo" and state.turn != "undo"
            run.recorder.note(r.Recovered(now))
            if undo:
                run.recorder.note(r.Turned(now, "undo"))
        return None


def _cut_off(plan: Plan, log: logs.Log) -> list[str]:
    working = {path for path, node in plan.by_pattern.items() if node.kind in ("step", "map")}
    return [path for path, state in log.nodes.items() if path in working and state.running]


async def join_board(owner: Owner) -> bool:
    services, lease = owner.services, owner.lease
    assert lease.board is not None
    found = await services.connection.read(lease.run_id, logs.MAIN, logs.INPUTS)
    opened = logs.read_journal(found.info.format, *found.logs).run.opened
    plan = services.plan(opened)
    if (lack := services.lacks_database(plan)) is not None:
        raise IncompatibleRun(lack)
    join = ops.Join(lease.run_id, lease.token, lease.board, services.connection.ttl)
    if await services.connection.send(join) == ops.LOST:
        return False
    lease.begin()
    found = await services.connection.read(lease.run_id, *_LOGS)
    journal = logs.read_journal(found.info.format, *found.logs[:2])
    # At a gate, a helper comes before the owner that offered the map, and after those before it.
    epoch = 0 if journal.run.offered is None else journal.run.offered.epoch - 1
    run = owner.load(journal, plan, found.info.queue, epoch)
    run.mailbox.hear(found.logs[2], found.info.mail)
    if journal.run.outline != plan.outline:
        run.phase.drain("its owner has another definition")
    return True
