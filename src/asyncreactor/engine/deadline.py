"""A reactor's `timeout`, and how a timer allows for a payload that had to wait for a worker."""

from collections.abc import Callable, Iterable

from asyncreactor.basics.clock import milliseconds
from asyncreactor.definition.node import Node
from asyncreactor.engine.activity import Child
from asyncreactor.engine.ports import Verdict
from asyncreactor.journal.paths import pattern


def interrupts_among(nodes: Iterable[tuple[str, Node]]) -> dict[str, str]:
    return {pattern(path): node.name for path, node in nodes if node.kind == "interrupt"}


async def allow_for_late_payloads(timer: Child, within: Iterable[tuple[str, Node]]) -> None:
    """Put off a timer that is due, if a payload for one of these nodes came in time and waited.

    The work that follows the payload gets the time that it would have had.
    """
    run, state = timer.run, timer.state
    if state.done or not 0 < state.until <= run.clock.now():
        return
    if interrupts := interrupts_among(within):
        lost = await run.interrupts.time_lost(state.until, timer.path, interrupts)
        if lost and not (state.done or timer.boundary.stopped):
            timer.start(until=state.until + lost)


class Deadline:
    """It has an alarm of its own, because a reactor with steps in flight is not asked to look."""

    def __init__(self, scope: Child, seconds: float, is_busy: Callable[[], bool]) -> None:
        self._scope = scope
        self._seconds = seconds
        self._is_busy = is_busy

    def start(self) -> None:
        """Start the reactor. A `recover()` from a failure gives it the whole time again."""
        scope, state = self._scope, self._scope.state
        if not state.until or self._is_outdated:
            since = max(state.since, scope.run.state.era_began) if state.since else 0
            since = since or scope.run.clock.now() + 1
            scope.start(until=since + milliseconds(self._seconds))
        self._arm()

    @property
    def _is_outdated(self) -> bool:
        return self._scope.state.latest < self._scope.run.state.era_began

    def _arm(self) -> None:
        # In a run that has stopped, `check` does nothing about it, so it would ring for ever.
        if self._scope.state.until and not self._scope.run.state.stopped:
            self._scope.run.waits.until(self, self._scope.state.until)

    async def check(self) -> Verdict | None:
        """Fail the reactor if its time is up, and otherwise set the alarm."""
        scope, run = self._scope, self._scope.run
        if scope.state.until and self._is_outdated:
            self.start()
        nodes = ((path.lstrip("."), node) for path, node in scope.node.walk(scope.path))
        await allow_for_late_payloads(scope, nodes)
        if scope.state.done or scope.boundary.stopped or run.state.stopped:
            return None
        if not 0 < scope.state.until <= run.clock.now():
            self._arm()
            return None
        what = f"`{scope.path}`" if scope.path else "the run"
        late = TimeoutError(f"{scope.node.reactor}: {what} took longer than {self._seconds:g} s")
        return scope.refuse(late)

    def wake(self) -> None:
        if self._is_busy():
            self._scope.run.tasks.start(self._check_meanwhile(), "deadline")
        else:
            self._scope.wake()

    async def _check_meanwhile(self) -> None:
        if await self.check() is not None and not self._is_busy():
            self._scope.wake()

    def cancel(self) -> None:
        self._scope.run.waits.clear(self)
