"""A context for calling a step's bare function."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from asyncreactor.definition import checks
from asyncreactor.engine.step_context import CURRENT, StepContext
from asyncreactor.journal.records import HookKind


@contextmanager
def step_context(
    *,
    state: Any = None,
    runtime: Any = None,
    run_id: str | None = None,
    path: str = "step",
    attempt: int = 1,
    index: int | None = None,
    hook: HookKind | None = None,
    progress: Any = None,
    session: Any = None,
) -> Iterator[StepContext]:
    """Make `current_step()` work in a direct call of `some_step.fn`, or with `hook=` of a hook.

    Contexts with the same `run_id`, `path` and `hook` have the same idempotency key. The default
    `run_id` is a new one each time.
    """
    checks.one_of(hook, (None, "compensate", "undo", "undo_all"), "step_context(hook=)")
    run_id = uuid.uuid4().hex if run_id is None else run_id
    context = StepContext(run_id, path, attempt, index, state, run_id, hook or "step")
    context._runtime, context._progress, context._session = runtime, progress, session
    token = CURRENT.set(context)
    try:
        yield context
    finally:
        CURRENT.reset(token)
