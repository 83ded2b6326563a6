"""`runtime.schedules`."""

import asyncio
import builtins
import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Protocol

from asyncreactor.basics.clock import moment
from asyncreactor.definition import checks
from asyncreactor.definition.registry import Registry
from asyncreactor.errors import (
    DefinitionError,
    IncompatibleRun,
    InvalidInput,
    InvalidState,
    RunChanged,
    ScheduleNotFound,
)
from asyncreactor.owner.launcher import store_for_worker
from asyncreactor.owner.services import Services
from asyncreactor.runtime.run import Run
from asyncreactor.schedules import tick_runs
from asyncreactor.schedules.entries import Entry, every_state, some_states
from asyncreactor.schedules.report import ScheduleReport, report, revision_of
from asyncreactor.schedules.schedule import Schedule
from asyncreactor.schedules.state import State, defined
from asyncreactor.schedules.timing import time_of
from asyncreactor.stores import ops
from asyncreactor.stores.schedules import PARTITION, Prompt

_LONGEST_BACKFILL = 10_000


class _Runtime(Protocol):
    _plans: Registry

    @property
    def _services(self) -> Services: ...
    def get(self, id: str) -> Run[Any]: ...


class Schedules:
    """The schedules of a runtime's store. Methods that take a name raise `ScheduleNotFound`."""

    def __init__(self, runtime: _Runtime, declared: Mapping[str, Schedule]) -> None:
        self._runtime = runtime
        self._declared = declared

    @property
    def _now(self) -> int:
        return self._runtime._services.connection.clock.now()

    async def list(self) -> builtins.list[ScheduleReport]:
        """All of them, by name, also those that this runtime declares and no worker has seen."""
        connection = self._runtime._services.connection
        found = {name: state async for name, state in every_state(connection)}
        for name in self._declared.keys() - found.keys():
            found[name] = defined(None, self._declared[name], None, self._now)
        return [report(name, found[name]) for name in sorted(found)]

    async def _page(self, first: str, limit: int) -> dict[str, ScheduleReport | str]:
        """Part of `list`, from the name `first` on, with the reason for each that is unreadable."""
        found = await some_states(self._runtime._services.connection, first, limit)
        for name in self._declared.keys() - found.keys():
            if name >= first:
                found[name] = defined(None, self._declared[name], None, self._now)
        return {
            name: state if isinstance(state := found[name], str) else report(name, state)
            for name in sorted(found)[:limit]
        }

    async def put(self, schedule: Schedule) -> None:
        """Store a schedule with constant inputs, or change it. A pause and its counts are kept."""
        if not isinstance(schedule, Schedule):
            raise DefinitionError(f"put() takes a Schedule, not {schedule!r}")
        services, name = self._runtime._services, schedule.name
        request = tick_runs.request_of(services, schedule)
        self._runtime._plans.add(schedule._reactor._plan)
        while True:
            entry = await Entry.read(services.connection, name)
            state = entry.state()
            if name in self._declared or (state is not None and state.request is None):
                raise InvalidState(
                    f"the schedule `{name}` is declared in code. Use another name, or take it out "
                    "of schedules= and delete it first."
                )
            if await self._write(entry, defined(state, schedule, request, self._now)):
                return

    async def pause(self, name: str, *, revision: str | None = None) -> None:
        """Fire nothing until `resume`, whatever is deployed meanwhile."""

        def change(state: State) -> None:
            state.paused = True

        await self._change(name, change, revision)

    async def resume(self, name: str, *, revision: str | None = None) -> None:
        """Go on with the next tick. Those of the pause are not made up for."""

        def change(state: State) -> None:
            if state.paused:
                state.paused, state.cursor = False, max(state.cursor, self._now)

        await self._change(name, change, revision)
        await self._runtime._services.connection.send(Prompt(PARTITION, name))

    async def trigger(self, name: str, *, revision: str | None = None) -> Run[Any]:
        """Start one more run now, whatever its `overlap` and even if it is paused."""
        _, state = await self._find(name, revision)
        now, micros = divmod(self._runtime._services.connection.stamp(), 1000)
        time = f"{moment(now):%Y-%m-%dT%H:%M:%S}.{now % 1000:03}{micros:03}Z"
        return await self._start(name, state, f"{name}@{time}", now)

    async def backfill(
        self, name: str, start: datetime, end: datetime, *, revision: str | None = None
    ) -> builtins.list[Run[Any]]:
        """Start, in order, the runs of the past ticks from `start` on and before `end`.

        A tick whose run is still stored gets no second one. `overlap` and a pause do not apply.
        """
        first, last = time_of(start, "start"), time_of(end, "end")
        _, state = await self._find(name, revision)
        if first > last:
            raise InvalidInput(f"a backfill of `{name}` cannot end before it starts")
        last = min(last, self._now + 1)
        within = itertools.takewhile(lambda tick: tick < last, state.timing.ticks(first - 1))
        ticks = builtins.list(itertools.islice(within, _LONGEST_BACKFILL + 1))
        if len(ticks) > _LONGEST_BACKFILL:
            raise InvalidInput(
                f"a backfill has at most {_LONGEST_BACKFILL:,} ticks. Split this one of `{name}`."
            )
        return [await self._start(name, state, tick_runs.run_id(name, at), at) for at in ticks]

    async def delete(self, name: str, *, revision: str | None = None) -> None:
        """Forget a schedule, but not its runs. A worker that declares it stores it afresh."""
        connection = self._runtime._services.connection
        while (entry := await self._read(name)).exists:
            if revision is not None:
                self._checked(entry, revision)
            with suppress(IncompatibleRun):
                runs = [] if (state := entry.state()) is None else _not_let_go(name, state)
                await asyncio.gather(*(connection.send(ops.Unkeep(each)) for each in runs))
            if await entry.delete():
                return
        if name not in self._declared:
            raise _not_found(name)

    async def _read(self, name: str) -> Entry:
        if not (isinstance(name, str) and checks.is_unicode(name)):
            raise InvalidInput(f"a schedule is named by text, not by {name!r}")
        return await Entry.read(self._runtime._services.connection, name)

    async def _find(self, name: str, revision: str | None) -> tuple[Entry, State]:
        entry = await self._read(name)
        return entry, self._checked(entry, revision)

    def _checked(self, entry: Entry, revision: str | None) -> State:
        """`revision` is that of the state as it is listed, which other code may have stored."""
        name, state = entry.name, entry.state()
        listed = state and revision_of(state)
        if name in self._declared and (state is None or state.request is None):
            state = defined(state, self._declared[name], None, self._now)
        if state is None:
            raise _not_found(name)
        if revision not in (None, listed or revision_of(state)):
            raise RunChanged(
                f"the schedule `{name}` has changed since you looked at it, so nothing was done."
            )
        return state

    async def _write(self, entry: Entry, state: State) -> bool:
        due = max(state.held_until, self._now) if state.waiting else state.next_look(self._now)
        return await entry.write(state, due)

    async def _change(
        self, name: str, change: Callable[[State], None], revision: str | None
    ) -> None:
        while True:
            entry, state = await self._find(name, revision)
            change(state)
            if await self._write(entry, state):
                return

    async def _start(self, name: str, state: State, run_id: str, tick: int) -> Run[Any]:
        services, declared = self._runtime._services, self._declared.get(name)
        if declared is None and state.request is None:
            raise InvalidState(
                f"the schedule `{name}` is declared in code, which has its inputs. Use a runtime "
                "that has it in schedules=."
            )
        new = tick_runs.of_tick(services, state, declared, run_id, tick)
        await store_for_worker(services, run_id, new)
        return self._runtime.get(run_id)


def _not_let_go(name: str, state: State) -> list[str]:
    """The runs that a worker may have died before it let expire."""
    held = state.waiting if state.holder else []
    return [*state.latest, *(tick_runs.run_id(name, tick) for tick in held)]


def _not_found(name: str) -> ScheduleNotFound:
    return ScheduleNotFound(
        f"there is no schedule {name!r}. One in code is stored once a worker declares it."
    )
