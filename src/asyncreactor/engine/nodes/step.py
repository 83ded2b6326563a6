"""A step: its attempts, and its compensate or undo."""

import asyncio
import math
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any

from asyncreactor.definition.kinds.step import STREAM_PAGE, StepNode
from asyncreactor.definition.retry import past_deadline
from asyncreactor.engine import hooks
from asyncreactor.engine.activity import Activity
from asyncreactor.engine.attempt import Attempt
from asyncreactor.engine.maps.item_writer import ItemWriter
from asyncreactor.engine.phase import Cut
from asyncreactor.engine.ports import (
    DONE,
    HELD,
    STOPPED,
    Verdict,
)
from asyncreactor.errors import (
    Fail,
    Halt,
    IncompatibleRun,
    InvalidInput,
    RecordedError,
    RetryAfter,
    Skip,
)
from asyncreactor.journal import records as r
from asyncreactor.values.failures import ErrorInfo
from asyncreactor.values.mismatch import Mismatch
from asyncreactor.values.packed import Packed, pack, spare_copy
from asyncreactor.values.results import Results
from asyncreactor.values.wire import NONE

#: A result of this size waits for room in a commit.
_LARGE = 2**16
_AT_ONCE = -math.inf


class Step(Activity[StepNode]):
    __slots__ = ("_spare",)

    async def value(self) -> Packed:
        return Packed(self.node.shape, self.state.value, self.path, getattr(self, "_spare", None))

    async def forward(self) -> Verdict:
        state, gates = self.state, self.node.code.gates
        while (verdict := self.obstacle()) is None:
            if state.started and (verdict := self._between_attempts()) is not None:
                break
            try:
                arguments = self.arguments()
                if gates and self.gates is None:
                    self.gates = self.run.gates.for_node(self, gates, self.node.code.body.defaults)
            except BaseException as error:
                return self.refuse(error)
            if self.gates is None:
                await self._attempt(arguments)
                if state.done:
                    return DONE
            elif (verdict := await self.gates.enter()) is None:
                try:
                    if not (state.started and self._too_late()):
                        await self._attempt(arguments)
                finally:
                    self.gates.leave()
            else:
                break
        return verdict

    def _between_attempts(self) -> Verdict | None:
        run, state = self.run, self.state
        if state.running:
            return None
        if run.phase.settling:
            # No rollback follows a halt, so a step that will not get its retry must fail.
            return STOPPED if state.halted or state.error is None else self.fail(state.error)
        if state.until > run.clock.now():
            run.waits.until(self, state.until)
            return HELD
        return STOPPED if self._too_late() else None

    def _too_late(self) -> bool:
        """Fail instead of making a new attempt after the deadline. A repeat is not a new one."""
        state = self.state
        elapsed = (self.run.clock.now() - state.since) / 1000
        if state.running or not (state.since and past_deadline(self.node.retry, elapsed)):
            return False
        self.fail(state.error or self.describe(self._past_deadline()))
        return True

    def _past_deadline(self) -> TimeoutError:
        return TimeoutError(f"{self.node.reactor}: `{self.path}` ran past its retry deadline")

    async def _attempt(self, arguments: dict[str, Any]) -> None:
        run, node, path, state = self.run, self.node, self.path, self.state
        body = node.code.body
        context = Attempt(self, body, "step", state.attempt + state.spent)
        if state.started:
            await self._recall(context)
        run.code.in_flight[path] = None
        self.start(context.attempt)
        await run.recorder.flush()
        if run.phase.cancelled or run.recorder.revoked:
            if run.recorder.revoked:
                self.record(r.Withdrawn(run.clock.now(), path))
            raise Cut
        call = self._stream if body.is_stream else run.code.caller(body)
        skipped, limit = False, None
        try:
            if node.runs_to_its_end:
                result = await run.code.invoke(context, call, arguments, self.describe)
            elif node.code.cancellable and self._is_doomed():
                del run.code.in_flight[path]
                return self.record(r.Withdrawn(run.clock.now(), path))
            else:
                async with asyncio.timeout(node.timeout) as limit:
                    with self._open_to_cancelling(limit):
                        result = await run.code.invoke(context, call, arguments, self.describe)
            if body.is_stream and type(result) is list:  # An instrument stood in for the body.
                result = await self._store_items(_one_by_one(result))
        except Skip as skip:
            result, skipped = skip.value, True
        except BaseException as error:
            self.raise_unless_its_own(error)
            del run.code.in_flight[path]
            return self._raised(error, limit if limit is not None and limit.expired() else None)
        finally:
            context.activity = None
        del run.code.in_flight[path]
        try:
            value = NONE if skipped and result is None else self._stored(result)
        except Exception as error:
            self.raise_unless_its_own(error)
            if not skipped:
                run.code.unstored[path] = result
            self.fail(self.describe(error), unknown=not skipped)
            return None
        dear = node.is_read and node.shape.runs_user_code
        self._spare = spare_copy(node.shape, result) if dear else None
        if len(value) > _LARGE:
            await run.recorder.make_room(len(value))
        if self.gates is not None:
            await self.gates.secure()
        self.complete(value, skipped)
        return None

    async def _recall(self, context: Attempt) -> None:
        """Look at what the attempt before has left."""
        if self.state.error is not None:  # Its frames may hold a great deal.
            self.run.failures.book.let_go(self.state.error.id)
        if self.state.checkpointed:
            await context.recall()
            self.run.phase.check()

    def _is_doomed(self) -> bool:
        return self.run.state.backward or self.boundary.is_doomed

    @contextmanager
    def _open_to_cancelling(self, limit: asyncio.Timeout) -> Iterator[None]:
        def cut_short() -> None:
            if self._is_doomed() and not limit.expired():
                limit.reschedule(_AT_ONCE)

        if self.node.code.cancellable:
            self.run.code.cancellable[self.path] = cut_short
        try:
            yield
        finally:
            self.run.code.cancellable.pop(self.path, None)

    def _stored(self, result: Any) -> bytes:
        code = self.node.code
        try:
            return pack(code.shape, result, self.run.limits)
        except Mismatch as error:
            raise self.invalid("result", "result", error) from None

    def _raised(self, error: BaseException, expired: asyncio.Timeout | None) -> None:
        run, node, state, timed_out = self.run, self.node, self.state, expired is not None
        if expired is not None and expired.when() == _AT_ONCE:
            why = asyncio.CancelledError(f"`{self.path}` was cancelled, to be rolled back")
            self.record(r.CutShort(run.clock.now(), self.path, self.describe(why)))
            return
        error = _signal_in(error)
        if isinstance(error, Halt):
            info = self.describe(error)
            self.record(r.Stopped(run.clock.now(), self.path, info))
            self.halt(info.message)
            return
        if timed_out and type(error) is TimeoutError and not error.args:
            error.args = (f"{node.reactor}: `{self.path}` took longer than {node.timeout:g} s",)
        unknown = timed_out and not node.transactional
        delay = hooks.delay_after(node.retry, error, state.attempt - state.forgiven)
        until = run.clock.after(delay or 0)
        if isinstance(error, _BadItem):
            self.fail(self.describe(error.args[0]), unknown=True)
        elif past_deadline(node.retry, (until - state.since) / 1000):
            if isinstance(error, RetryAfter):
                error = self._past_deadline()
            self.fail(self.describe(error), unknown)
        elif isinstance(error, RetryAfter):
            self.record(r.Deferred(run.clock.now(), self.path, until))
        elif delay is None or self.boundary.state.trip is not None:
            self.fail(self.describe(error), unknown)
        else:
            self.record(
                r.Deferred(run.clock.now(), self.path, until, self.describe(error), unknown)
            )
        run.recorder.progressed()

    async def _stream(self, arguments: dict[str, Any]) -> Results[Any]:
        return await self._store_items(self.node.code.body.call(arguments))

    async def _store_items(self, source: AsyncGenerator[Any, None]) -> Results[Any]:
        """Store a generator's items. Each attempt writes from the first page again."""
        run, shape = self.run, self.node.code.shape.member(...)
        writer = ItemWriter(run.recorder, run.pages, run.id, self.path, STREAM_PAGE)
        async with aclosing(source) as items:
            async for item in items:
                try:
                    stored = pack(shape, item, run.limits)
                except Mismatch as error:
                    place = f"items[{writer.pages.count}]"
                    raise _BadItem(self.invalid("item", place, error)) from None
                if writer.add(stored):
                    await writer.write()
        await writer.write(last=True)
        return Results(writer.pages, shape, run.pages.source)

    async def rollback(self, undo: bool) -> None:
        run, state, code = self.run, self.state, self.node.code
        if not (self.needs_rollback and self.needs_own_hook) or (state.done and not undo):
            return
        cause = None
        kind: r.HookKind = "undo"
        if state.done:
            hook, subject = code.undo, Packed(self.node.shape, state.value, self.path).get
        elif code.compensate is not None:
            error = self._cause()
            cause = None if error is state.error else error
            kind, hook, subject = (
                "compensate",
                code.compensate,
                partial(run.failures.book.find, error),
            )
        elif self.path in run.code.unstored and code.undo is not None:
            hook, subject = code.undo, partial(run.code.unstored.get, self.path)
        else:
            # With no hook it is taken to have no effect, unless a fallback would repeat a pivot.
            node = self.node
            undoable = code.undo is not None or self._has_undo_all()
            matters = undoable or (node.pivot and (node.guard or node.instead_of))
            if matters and (state.running or state.unknown) and not node.transactional:
                hooks.report(self, self.path, "undo", "outcome_unknown", self._cause())
                self.rolled_back()
            return
        if hook is None:
            return
        if code.gates and self.gates is None:
            try:
                self.gates = run.gates.for_node(self, code.gates, code.body.defaults)
            except IncompatibleRun:
                raise
            except Exception as problem:  # A gate that was added since has no stored key.
                hooks.report(self, self.path, kind, "raised", self.describe(problem))
                self.rolled_back()
                return
        await hooks.run_hook(self, kind, hook, subject, code.undo_retry, code.body, cause)

    def _has_undo_all(self) -> bool:
        """Whether its result would have gone to the `undo_all` of a map."""
        outer = self.parent
        if outer is not None and outer.node.kind == "choices":
            outer = outer.parent
        return outer is not None and "undo_all" in outer.node.hooks

    def _cause(self) -> ErrorInfo:
        """Why the step has no result."""
        state, run = self.state, self.run.state
        if state.running and run.cause is not None:
            return run.cause
        if state.running or state.error is None:
            what = "was cut off" if state.running else "was waiting to run again"
            return self.describe(RecordedError("Interrupted", f"`{self.path}` {what}"))
        return state.error


async def _one_by_one(items: list[Any]) -> AsyncGenerator[Any, None]:
    for item in items:
        yield item


def _signal_in(error: BaseException) -> BaseException:
    """A task group wraps what its tasks raise, which must not change what these mean."""
    if isinstance(error, BaseExceptionGroup):
        for kind in (Fail, Halt, RetryAfter):
            if error.split(kind)[1] is None:
                return _signal_in(error.exceptions[0])
    return error


class _BadItem(Exception):
    """Carries the `InvalidInput` of a stream's item past the retry policy."""

    args: tuple[InvalidInput]
