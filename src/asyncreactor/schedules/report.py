"""`ScheduleReport`."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from asyncreactor.basics.clock import moment
from asyncreactor.inspection.revisions import digest
from asyncreactor.schedules.schedule import Overlap
from asyncreactor.schedules.state import State


@dataclass(frozen=True, kw_only=True, slots=True)
class ScheduleReport:
    """One schedule. `declared` says that it comes from code, and not from `put`.

    `next` is the first tick that no worker has seen, in UTC, unless it is paused. `waiting` ticks
    are yet to get their runs. The others were `fired`, `skipped` for an overlap, `missed` by more
    than `catch_up`, or `failed` to get their inputs, and `problem` says why if the latest did.
    An action that is given `revision` is refused if the definition or the pause has changed since.
    """

    name: str
    reactor: str
    cron: str | None
    every: timedelta | None
    tz: str
    overlap: Overlap
    declared: bool
    paused: bool
    next: datetime | None
    last_run: str | None
    waiting: int
    fired: int
    skipped: int
    missed: int
    failed: int
    problem: str
    revision: str = ""


def revision_of(state: State) -> str:
    """It changes with the definition and with a pause, but not with each tick."""
    return digest(state.reactor, state.timing.key, state.overlap, state.paused)


def report(name: str, state: State) -> ScheduleReport:
    timing = state.timing
    tick = None if state.paused else timing.next(state.start)
    return ScheduleReport(
        name=name,
        reactor=state.reactor,
        cron=timing.cron,
        every=timedelta(milliseconds=timing.every) if timing.every else None,
        tz=timing.tz,
        overlap=state.overlap,
        declared=state.request is None,
        paused=state.paused,
        next=None if tick is None else moment(tick),
        last_run=state.latest[-1] if state.latest else None,
        waiting=len(state.waiting),
        fired=state.fired,
        skipped=state.skipped,
        missed=state.missed,
        failed=state.failed,
        problem=state.problem,
        revision=revision_of(state),
    )
