"""One call of a step's body or of a hook, with the checkpoints that it can store and read."""

import asyncio
from typing import Any

from asyncreactor.definition.functions import Function
from asyncreactor.engine.activity import Child
from asyncreactor.engine.step_context import StepContext
from asyncreactor.engine.user_code import Describe
from asyncreactor.errors import InvalidState
from asyncreactor.journal import logs
from asyncreactor.journal import records as r
from asyncreactor.values import unannotated
from asyncreactor.values.masking import hide, shows
from asyncreactor.values.mismatch import Mismatch


class Attempt(StepContext):
    """`body` is the step's own function, also in a hook. `_progress` is in its stored form."""

    __slots__ = ("_body", "activity")

    def __init__(self, at: Child, body: Function, kind: str, number: int) -> None:
        # It sets the fields itself, as a call of the base's initializer shows in every step's cost.
        self.run_id, self.path, self.index = at.run.id, at.path, at.index
        self.attempt, self._kind, self._nonce = number, kind, at.run.state.opened.nonce
        self._body, self._progress = body, None
        #: `None` once the attempt has ended.
        self.activity: Child | None = at

    async def call_in(
        self, session: Any, function: Function, arguments: dict[str, Any], describe: Describe
    ) -> Any:
        """Call a transactional step or hook, and send what it has left in its session."""
        self._session = session
        try:
            code = self._under_way().run.code
            result = await code.invoke(self, function.call, arguments, describe)
        finally:
            self._session = None
        if session is not None:
            await session.flush()
        return result

    async def recall(self) -> None:
        """Read the progress of a step that has `checkpointed`."""
        name = logs.progress_log(self.path)
        [chunks] = await self._under_way().run.pages.read([name])
        self._progress = logs.unseal(logs.CHECKPOINT, b"".join(chunks[:1]), name)
        self._restored()  # If this definition cannot read it, that is not the step's failure.

    @property
    def progress(self) -> Any:
        return None if self._progress is None else self._restored()

    def _restored(self) -> Any:
        (raw, classes), body = self._progress, self._body
        return unannotated.restore(raw, classes, body.fn.__module__, body.shapes, self.path)

    async def checkpoint(self, value: object) -> None:
        at = self._under_way()
        run = at.run
        if asyncio.get_running_loop() is not run.tasks.loop:
            raise InvalidState("checkpoint() is for the runtime's loop. Use checkpoint_blocking().")
        stored = self._packed(at, value)
        if not at.state.checkpointed:
            run.recorder.add(at.log, r.Checkpointed(run.clock.now(), at.path))
        if stored != self._progress:
            run.recorder.put(logs.progress_log(at.path), stored)
            run.recorder.progressed()
        self._progress = stored
        await run.recorder.flush()

    def checkpoint_blocking(self, value: object) -> None:
        loop = self._under_way().run.tasks.loop
        if asyncio._get_running_loop() is loop:
            raise InvalidState("checkpoint_blocking() would block the loop. Await checkpoint().")
        asyncio.run_coroutine_threadsafe(self.checkpoint(value), loop).result()

    def _under_way(self) -> Child:
        if self.activity is None:
            raise InvalidState(f"this attempt of `{self.path}` has ended, and takes no checkpoint")
        return self.activity

    def _packed(self, at: Child, value: object) -> logs.Checkpoint:
        body = self._body
        if body.is_stream:
            raise InvalidState(
                f"`{at.path}` is a stream, whose items are stored afresh at each attempt, so going "
                "on from a checkpoint would lose the earlier ones. Use a loop over its pages."
            )
        if at.node.has_transactional_hooks:
            raise InvalidState(
                f"`{at.path}` is transactional, so a retry starts with none of its writes, and "
                "going on from a checkpoint would skip them. Use a loop, with a batch in each turn."
            )
        try:
            raw, classes = unannotated.store(value, at.run.limits, body.shapes)
            names = unannotated.names_of(classes, body.fn.__module__)
        except Mismatch as error:
            raise at.invalid("checkpoint", "value", error) from None
        return hide(raw) if shows(raw, at.secrets()) else raw, names
