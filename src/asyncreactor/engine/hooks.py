"""Runs one entry of a rollback: a compensate, an undo or an `undo_all`."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from asyncreactor.definition.functions import Function
from asyncreactor.definition.retry import Retry, next_delay, past_deadline
from asyncreactor.engine.activity import Child
from asyncreactor.engine.attempt import Attempt
from asyncreactor.engine.context import RunContext
from asyncreactor.engine.phase import ONLY_WAITS, Cut
from asyncreactor.errors import Busy, IncompatibleRun, RetryAfter, Skip
from asyncreactor.journal import records as r
from asyncreactor.journal.pages import MissingPage
from asyncreactor.values.failures import ErrorInfo
from asyncreactor.values.wire import NONE

#: How often a hook that waits looks whether the rest of the run has come to rest too.
_FIRST_LOOK, _LONGEST_LOOK = 50, 1000


def report(
    activity: Child, path: str, kind: r.HookKind, reason: r.Reason, error: ErrorInfo
) -> None:
    """List a rollback failure."""
    run = activity.run
    run.recorder.note(
        r.Stuck(run.clock.now(), path, kind, reason, error, run.state.round), activity
    )
    fields = {"path": path, "kind": kind, "reason": reason}
    run.failures.report(logging.ERROR, "rollback_failed", error, False, **fields)


def delay_after(retry: Retry | None, error: BaseException, attempt: int) -> float | None:
    if isinstance(error, RetryAfter):
        return error.delay
    try:
        return next_delay(retry, error, attempt)
    except Exception:
        return None  # A predicate that raises has not asked for a retry.


async def run_hook(
    activity: Child,
    kind: r.HookKind,
    hook: Function,
    subject: Callable[[], Any],
    retry: Retry | None,
    body: Function,
    cause: ErrorInfo | None = None,
) -> None:
    """Try a hook until it succeeds or is listed. `subject` gives its first argument.

    `body` is the function of the step that it belongs to.
    """
    run, attempt, forgiven, since = activity.run, 1, 0, activity.run.clock.now()
    if activity.state.hook_running and activity.node.has_transactional_hooks:
        start = activity.state.hooks_cut_off
        if await run.transactions.settle(activity.path, kind, start) is not None:
            return activity.rolled_back()
    while True:
        if (postponed := activity.state.postponed) is not None:
            attempt, forgiven, since = postponed.attempt, postponed.forgiven, postponed.since
            await _rest(run, postponed.until)
        run.phase.check()
        reason: r.Reason = "raised"
        error: BaseException | None
        late = postponed is not None and not activity.state.hook_running
        if late and past_deadline(retry, (run.clock.now() - since) / 1000):
            error = TimeoutError(f"the {kind} of `{activity.path}` ran past its retry deadline")
            break
        try:
            arguments = _arguments(activity, hook, body, subject)
        except IncompatibleRun:
            raise
        except Exception as problem:
            error = problem
            break
        if activity.gates is not None:
            try:
                await activity.gates.enter_back()
            except Busy as busy:
                error, reason = busy, "gate_busy"
                break
        error = await _attempt(activity, kind, hook, body, arguments, subject, attempt, cause)
        if error is None or (delay := delay_after(retry, error, attempt - forgiven)) is None:
            break
        until = run.clock.after(delay)
        if past_deadline(retry, (until - since) / 1000):
            break
        if isinstance(error, RetryAfter):
            forgiven = attempt - 1
        else:
            attempt += 1
        activity.record(
            r.Postponed(run.clock.now(), activity.path, attempt, since, until, forgiven)
        )
    if error is not None:
        reason = "missing_page" if isinstance(error, MissingPage) else reason
        report(activity, activity.path, kind, reason, activity.describe(error))
    return activity.rolled_back()


def _arguments(
    activity: Child, hook: Function, body: Function, subject: Callable[[], Any]
) -> dict[str, Any]:
    bound, defaults, arguments = activity.bind(), body.defaults, {}
    if wanted := hook.names[1:]:
        arguments = {n: defaults[n] for n in wanted if n in defaults and n not in bound}
        arguments |= activity.arguments([name for name in wanted if name in bound])
    arguments[hook.names[0]] = subject()
    return arguments


async def _rest(run: RunContext, until: int) -> None:
    """Wait in place for a time. A run that may be parked is, once nothing else is going on."""
    clock, phase, tasks, parks = run.clock, run.phase, run.tasks, run.policy.parks
    tasks.resting += 1
    try:
        pause = _FIRST_LOOK
        while (now := clock.now()) < until:
            await phase.nap(min(until, now + pause) if parks else until)
            pause = min(2 * pause, _LONGEST_LOOK)
            if parks and tasks.all_resting and clock.now() < until:
                phase.drain(ONLY_WAITS)
    finally:
        tasks.resting -= 1
        if phase.over:
            run.waits.until(run.waits, until)  # So that the run is parked no longer than this.


async def _attempt(
    activity: Child,
    kind: r.HookKind,
    hook: Function,
    body: Function,
    arguments: dict[str, Any],
    subject: Callable[[], Any],
    attempt: int,
    cause: ErrorInfo | None,
) -> BaseException | None:
    run, path, context = activity.run, activity.path, Attempt(activity, body, kind, attempt)
    try:
        if activity.state.checkpointed:
            await context.recall()
        run.phase.check()
        run.code.in_flight[path] = None
        activity.record(r.Unwinding(run.clock.now(), path, kind, cause))
        await run.recorder.flush()
        if run.phase.cancelled or run.recorder.revoked:
            raise Cut
        if activity.node.has_transactional_hooks:
            fresh = partial(_arguments, activity, hook, body, subject)
            return await _in_transaction(activity, kind, hook, context, fresh)
        try:
            await run.code.invoke(context, run.code.caller(hook), arguments, activity.describe)
        except Skip:
            pass
        except BaseException as error:
            activity.raise_unless_its_own(error)
            return error
        return None
    finally:
        context.activity = None
        run.code.in_flight.pop(path, None)
        if activity.gates is not None:
            activity.gates.leave()


async def _in_transaction(
    activity: Child,
    kind: r.HookKind,
    hook: Function,
    context: Attempt,
    arguments: Callable[[], dict[str, Any]],
) -> BaseException | None:
    async def work(session: Any) -> bytes:
        await context.call_in(session, hook, arguments(), activity.describe)
        return NONE

    run, path, state = activity.run, activity.path, activity.state
    while (outcome := await run.transactions.commit(path, kind, state.hooks_cut_off, work)) is None:
        activity.record(r.Unwinding(run.clock.now(), path, kind))  # That start was shut out.
        await run.recorder.flush()
    if isinstance(outcome, bytes | Skip):
        return None
    activity.raise_unless_its_own(outcome)
    return outcome
