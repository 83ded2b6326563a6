"""`catch` and `fallback`: each choice in turn, in a boundary of its own."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import Raw

from asyncreactor.definition.kinds.choices import ChoicesNode
from asyncreactor.engine.activity import Activity, Child
from asyncreactor.engine.ports import DONE, STOPPED, Verdict
from asyncreactor.journal import outcomes
from asyncreactor.journal import records as r
from asyncreactor.outcomes import Success
from asyncreactor.values.packed import Packed, Value
from asyncreactor.values.unions import widened


class Choices(Activity[ChoicesNode]):
    """It shares its path and its state with the first choice, until that is `SetAside`.

    So a first choice that succeeds leaves just the records that it would with no fallback.
    """

    _current: Child | None = None

    async def forward(self) -> Verdict:
        while not self.state.done:
            choice = self._current = self._last()
            if choice.state.caught is None:
                choice.retry_if_recovered()
                verdict = await choice.forward()
                if verdict is DONE and not self.state.done:
                    return self._succeed_with(choice)
                if verdict is not STOPPED:
                    return verdict
            if (verdict_after := await self._after_failure(choice)) is not None:
                return verdict_after
        return DONE

    def _succeed_with(self, choice: Child) -> Verdict:
        raw = widened(choice.state.value, choice.node.shape, self.node.success)
        return self.complete(raw, choice.state.skipped)

    async def _after_failure(self, choice: Child) -> Verdict | None:
        run, caught = self.run, choice.state.caught
        if caught is None:
            trip = choice.own_failure()
            return STOPPED if trip is None else self.fail_with(trip)
        if run.state.turn == "cancel":
            return STOPPED
        await choice.unwind()
        then = "" if run.state.inside(choice.path, run.state.leftovers) else caught.then
        if not (then or self.node.catches):
            return self.fail_with(caught.trip)
        choice.record(r.SetAside(run.clock.now(), choice.path, then))
        self._current = None
        return None if then else self.complete(outcomes.failure(run.id, run.state, caught.trip))

    def _tried(self) -> Iterator[Child]:
        """The choices that it has come to, of which all but the last have been set aside."""
        placed = {node.name: (path, node) for path, node in self.node.placed(self.path)}
        name: str | None = self.node.name
        while name:
            path, node = placed[name]
            choice = self.inner(
                node, path, self._given() if node.instead_of else self.env, self.log
            )
            choice.open_boundary()
            choice.boundary.on_trip = partial(self._decide, choice)
            name = None
            if choice.state.former is not None:
                choice.state, name = choice.state.former, choice.state.choice
            yield choice

    def _given(self) -> dict[str, Value]:
        """The first choice's arguments. Whole values come as they were before it converted them."""
        stored = self.state.args or {}
        return {
            f"${name}": binding.restore(None if binding.link else stored.get(name), self.env, name)
            for name, binding in self.node.bindings.items()
            if binding.link is None or binding.link in self.env  # `value` needs no arguments.
        }

    def _decide(self, choice: Child, trip: r.Tripped) -> None:
        """Only the process in which it was raised has the exception, so this is never put off."""
        then = self.node.successor(choice.node, self.run.failures.book.find(trip.error))
        if then or self.node.catches:
            choice.record(r.Caught(self.run.clock.now(), choice.path, trip, then))

    def as_yielded(self) -> bytes:
        """Its stored value. A success that is caught is stored bare, as it would be uncaught."""
        if not (self.node.catches and self._last().state.done):
            return self.state.value
        return outcomes.encode(Success, self.run.id, value=Raw(self.state.value))

    async def value(self) -> Value | None:
        if self.node.catches:
            return Packed(self.node.shape, self.as_yielded(), self.path)
        return await self._last().value()

    def _last(self) -> Child:
        return self._current or list(self._tried())[-1]

    async def find(self, path: str) -> Child:
        return await self._last().find(path)

    def waiting(self) -> Iterable[Child]:
        return () if self._current is None else (self._current,)

    async def unwind(self) -> None:
        self.withdraw()
        self._current = None
        await self._last().unwind()

    @property
    def needs_rollback(self) -> bool:
        """The path of a later choice need not lie within its own."""
        return super().needs_rollback or (self.spared and bool(self.state.started))

    async def rollback(self, undo: bool) -> None:
        if self.needs_rollback:
            *failed, current = self._tried()
            await current.rollback(undo)
            if current.state.done and current.node.transactional and not (undo or self.state.done):
                self._succeed_with(current)  # It was found to have committed.
            for choice in failed:
                if choice.path in self.run.repeats.paths:
                    await choice.rollback(undo)
