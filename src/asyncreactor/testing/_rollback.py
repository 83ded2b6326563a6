"""Breaks a saga at each of its steps, to see whether its hooks put everything back."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from asyncreactor import Reactor, Run
from asyncreactor.definition import checks
from asyncreactor.definition.kinds.loop import LoopNode
from asyncreactor.definition.kinds.map import MapNode
from asyncreactor.definition.kinds.step import StepNode
from asyncreactor.errors import Fail, InvalidState
from asyncreactor.events import Event, TurnStarted
from asyncreactor.journal.paths import lineage, pattern, within
from asyncreactor.outcomes import Aborted, Cancelled, Failure, Outcome, Paused
from asyncreactor.runtime import databases
from asyncreactor.testing._calls import Call
from asyncreactor.testing._report import BrokenRollback, Fault, RollbackReport, Trial, explain
from asyncreactor.testing._sandbox import Sandbox
from asyncreactor.testing._stand_ins import matches
from asyncreactor.values.signatures import signature

_RUN_ID = "check-rollback"


async def check_rollback(
    reactor: Reactor[..., Any],
    inputs: Mapping[str, Any],
    *,
    invariant: Callable[..., object],
    setup: Callable[..., object] | None = None,
    payloads: Mapping[str, Any] | None = None,
    abort: bool = True,
    turns: int = 20,
    database: "databases.Engine | None" = None,
) -> RollbackReport:
    """Fail, and then abort, `reactor` at each step in turn, and check each rollback.

    `setup` is called before each run, with its `Sandbox` if it takes an argument, and returns the
    run's `state`. `invariant` is called with that state if it takes an argument, and returns false
    or fails an assertion if something is left in place. `payloads` answers interrupts, by path.
    A run is undone once a loop with no `max_turns` has made `turns`. `database` is as in
    `Runtime`, for transactional steps.

    Raises `BrokenRollback` if the invariant breaks or a hook raises.
    """
    subject = _Subject(
        reactor, inputs, invariant, setup, payloads or {}, checks.count(turns, "turns="), database
    )
    rehearsal = _Experiment(subject, "undo", "")
    trials: list[Trial] = []
    cut_short = False

    def experiments() -> Iterator[_Experiment]:
        yield rehearsal
        seen = set(map(pattern, rehearsal.begun))
        courses: list[tuple[tuple[str, ...], list[str]]] = [((), rehearsal.begun)]
        for after, begun in courses:  # A failure that is caught leads to steps of its own.
            for fault in ("fail", "abort") if abort else ("fail",):
                for path in _sample(begun):
                    yield (tried := _Experiment(subject, fault, path, after))
                    new = [each for each in tried.begun if pattern(each) not in seen]
                    if new and fault == "fail":
                        seen.update(map(pattern, new))
                        courses.append(((*after, path), new))
        yield from (_Experiment(subject, "undo", path) for path in _sample(rehearsal.pauses))

    for experiment in experiments():
        try:
            with _unlogged():
                trials += filter(None, [await experiment.conduct()])
        except _Spoiled as spoiled:
            if not (cut_short := any(trial.problem for trial in trials)):
                raise ValueError(
                    f"{reactor.name}: before the run has started, {spoiled}. Pass a setup= that "
                    "makes the starting state, and an invariant that holds when no run has had "
                    "any effect."
                ) from None
            break
    tried = {pattern(trial.path) for trial in trials}
    unchecked = tuple(path for path in subject.steps if path not in tried)
    report = RollbackReport(trials=tuple(trials), unchecked=unchecked)
    if report.broken:
        raise BrokenRollback(explain(reactor.name, report, cut_short=cut_short), report)
    return report


@contextmanager
def _unlogged() -> Iterator[None]:
    """The failures that are made on purpose would look like real ones."""

    def is_of_another_run(record: logging.LogRecord) -> bool:
        return getattr(record, "run_id", None) != _RUN_ID

    logger = logging.getLogger("asyncreactor")
    logger.addFilter(is_of_another_run)
    try:
        yield
    finally:
        logger.removeFilter(is_of_another_run)


def _sample(paths: Iterable[str]) -> list[str]:
    """Each path once, but of elements and turns only the first, a middle one and the last."""
    alike: dict[str, list[str]] = {}
    for path in dict.fromkeys(paths):
        alike.setdefault(pattern(path), []).append(path)
    picks = (group[at] for group in alike.values() for at in (0, len(group) // 2, -1))
    return list(dict.fromkeys(picks))


async def _call(fn: Callable[..., object], optional: object) -> Any:
    try:
        signature(fn).bind()
    except TypeError:
        arguments = [optional]
    except ValueError:  # A built-in class, such as `set`, has no signature.
        arguments = []
    else:
        arguments = []
    result = fn(*arguments)
    return await result if inspect.isawaitable(result) else result


class _Spoiled(Exception):
    """The invariant does not hold to begin with."""


@dataclass
class _Subject:
    reactor: Reactor[..., Any]
    inputs: Mapping[str, Any]
    invariant: Callable[..., object]
    setup: Callable[..., object] | None
    payloads: Mapping[str, Any]
    turns: int
    database: "databases.Engine | None"

    def __post_init__(self) -> None:
        nodes = list(self.reactor._plan.walk())
        self.bulk = [path for path, node in nodes if isinstance(node, MapNode) and node.undo_all]
        self.steps = {path: node.code for path, node in nodes if isinstance(node, StepNode)}

    def payload(self, waiting: Sequence[str]) -> tuple[str, Any] | None:
        """An interrupt to answer, with its payload. With none, a timer will end the pause."""
        for path in waiting:
            for wanted in (path, *self.payloads):
                if wanted in self.payloads and matches(wanted, path):
                    return path, self.payloads[wanted]
        nodes = self.reactor._plan.by_pattern
        around = (nodes[pattern(outer)] for path in waiting for outer in lineage(path) if outer)
        if not any(node.race or node.guard or "default" in node.bindings for node in around):
            self.no_payload(waiting[0])
        return None

    def no_payload(self, path: str) -> NoReturn:
        raise ValueError(
            f"{self.reactor.name} pauses at `{path}`. Pass payloads={{{pattern(path)!r}: ...}}."
        )

    async def violation(self, state: object) -> str | None:
        try:
            verdict = await _call(self.invariant, state)
        except AssertionError as error:
            return f"the invariant fails ({error})" if str(error) else "the invariant fails"
        return None if verdict is None or verdict else "the invariant is false"


class _Experiment:
    def __init__(
        self, subject: _Subject, fault: Fault, path: str, after: tuple[str, ...] = ()
    ) -> None:
        self._subject = subject
        self._fault = fault
        self._path = path
        self._struck = not path
        self._after = after
        self._long_enough = asyncio.Event()
        self._sandbox = Sandbox(listeners=[self._count_turns], database=subject.database)
        self._sandbox._recorder.intercept = self._intercept
        #: The steps that began, those whose body returned, and the interrupts that were reached.
        self.begun: list[str] = []
        self._returned: list[str] = []
        self.pauses: list[str] = []

    def _count_turns(self, event: Event) -> None:
        if isinstance(event, TurnStarted) and event.run_id == _RUN_ID:
            loop = self._subject.reactor._plan.by_pattern[pattern(event.path)]
            endless = isinstance(loop, LoopNode) and loop.max_turns is None
            if endless and event.turn >= self._subject.turns:
                self._long_enough.set()

    async def _intercept(self, call: Call, work: Callable[[], Awaitable[Any]]) -> Any:
        if call.kind != "step" or call.run_id != _RUN_ID:
            return await work()
        self.begun.append(call.path)
        target = call.path == self._path and not self._struck
        if call.path in self._after or (target and self._fault == "fail"):
            self._struck |= target
            raise Fail("check_rollback failed this step")
        result = await work()
        if not (target and self._subject.steps[pattern(call.path)].transactional):
            self._returned.append(call.path)  # Otherwise the abort takes its writes back.
        if target:  # The worst moment: the effect is there, and its result is not stored.
            self._struck = True
            raise asyncio.CancelledError("check_rollback aborted the run")
        return result

    async def conduct(self) -> Trial | None:
        """`None` if the run did not meet its fault, or cannot be rolled back from there."""
        subject = self._subject
        async with self._sandbox as sandbox:
            if subject.setup is not None:
                sandbox.state = await _call(subject.setup, sandbox)
            if violation := await subject.violation(sandbox.state):
                raise _Spoiled(violation)
            run = await subject.reactor.using(id=_RUN_ID, runtime=sandbox).start(**subject.inputs)
            outcome = await self._forward(run)
            if not self._path and isinstance(outcome, Failure | Aborted):
                cause = outcome.error if isinstance(outcome, Failure) else outcome.cause
                raise ValueError(
                    f"{subject.reactor.name} must succeed with these inputs when nothing is "
                    f"broken, but it was {outcome.status}: {cause!r}"
                ) from cause
            if not isinstance(outcome, Failure):
                try:
                    await sandbox.fast_forward(run.undo())
                except InvalidState:  # It is past its pivot.
                    return None
                outcome = await sandbox.fast_forward(run.result())
            if not self._struck:
                return None
            return Trial(
                fault=self._fault,
                path=self._path,
                outcome=outcome,
                calls=sandbox.calls,
                after=self._after,
                problem=await self._judge(outcome),
            )

    async def _rest(self, run: Run[Any]) -> Outcome[Any] | None:
        """`None` if an endless loop has gone on for long enough."""
        result = asyncio.ensure_future(run.result())
        ends = [result, asyncio.ensure_future(self._long_enough.wait())]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            return None if self._long_enough.is_set() else result.result()
        finally:
            for end in ends:
                end.cancel()

    async def _forward(self, run: Run[Any]) -> Outcome[Any] | None:
        sandbox = self._sandbox
        while isinstance(outcome := await sandbox.fast_forward(self._rest(run)), Paused):
            self.pauses += outcome.waiting
            if self._path in outcome.waiting:
                self._struck = True
                break
            if (answer := self._subject.payload(outcome.waiting)) is None:
                if (gap := await sandbox._pacer.drain()) is None:
                    self._subject.no_payload(outcome.waiting[0])
                await sandbox.skip(gap / 1000)
                continue
            # The abort of a step that follows would cancel this task, if it resumed the run itself.
            resuming = asyncio.ensure_future(run.resume(*answer))
            try:
                await self._sandbox.fast_forward(asyncio.wait([resuming]))
            finally:
                resuming.cancel()
            if not resuming.cancelled():
                resuming.result()
        return outcome

    async def _judge(self, outcome: Outcome[Any]) -> str | None:
        left = outcome.rollback_failures if isinstance(outcome, Failure | Cancelled) else ()
        problems = [
            f"the {failure.kind} of `{failure.path}` failed with {failure.error!r}"
            for failure in left
            if failure.reason != "outcome_unknown"
        ]
        if violation := await self._subject.violation(self._sandbox.state):
            problems += [violation, *self._suspects()]
        return "; ".join(problems) or None

    def _suspects(self) -> list[str]:
        """The steps that did their work, and have no hook that could have taken it back."""
        found = []
        for path in self._returned:
            hook = "compensate" if (self._fault, self._path) == ("abort", path) else "undo"
            covered = hook == "undo" and any(within(pattern(path), m) for m in self._subject.bulk)
            if not covered and getattr(self._subject.steps[pattern(path)], hook) is None:
                found.append(f"`{pattern(path)}` has no {hook}")
        return list(dict.fromkeys(found))
