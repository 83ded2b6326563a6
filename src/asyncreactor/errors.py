"""The errors that the library raises, and the signals that steps raise to it."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple


class ReactorError(Exception):
    """The base of every error that the library raises."""


class DefinitionError(ReactorError):
    """A step or reactor is defined wrongly. The message shows the fix."""


class DefinitionWarning(UserWarning):
    """A reactor probably does not do what it seems to. The message shows the fix."""


class FieldError(NamedTuple):
    """One thing that is wrong with a value, at a place such as `order.lines[0].quantity`."""

    place: str
    message: str


class InvalidInput(ReactorError):
    """A run's inputs or id, or a step's arguments or result, are not acceptable.

    `errors` has each bad field, up to 100 of them.
    """

    def __init__(self, message: str = "", errors: Iterable[FieldError] = ()) -> None:
        super().__init__(message)
        self.errors = list(errors)


class InvalidPayload(ReactorError):
    """A payload does not fit its interrupt, or the run has no such interrupt.

    `errors` has each bad field, up to 100 of them.
    """

    def __init__(self, message: str = "", errors: Iterable[FieldError] = ()) -> None:
        super().__init__(message)
        self.errors = list(errors)


class NotReady(ReactorError):
    """The run has not reached this interrupt yet."""


class AlreadyResumed(ReactorError):
    """This interrupt has accepted a payload before."""


class InterruptExpired(ReactorError):
    """This interrupt timed out before a payload arrived."""


class LoopLimit(ReactorError):
    """A loop made its `max_turns`, and its `until` was still false."""


class InvalidState(ReactorError):
    """The run or runtime is not in a state that allows this."""


class RunChanged(InvalidState):
    """The run or schedule is no longer at the `revision` that was given. Nothing was done."""


class RunNotFound(ReactorError):
    """The store has no such run. It may have outlived its retention."""


class ScheduleNotFound(ReactorError):
    """The store has no schedule of that name."""


class RunConflict(ReactorError):
    """A run id or correlation id already belongs to a different run."""


class Busy(ReactorError):
    """A gate stayed closed for longer than its `wait`. Try again in `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class LeaseLost(ReactorError):
    """This process no longer owns the run, and has stopped working on it."""

    def __init__(self, message: str, run_id: str | None = None) -> None:
        super().__init__(message)
        self.run_id = run_id


class StoreUnavailable(ReactorError):
    """The store did not answer in time. A run that it holds stays recoverable."""

    def __init__(self, message: str, run_id: str | None = None) -> None:
        super().__init__(message)
        self.run_id = run_id


class IncompatibleRun(ReactorError):
    """This process cannot read or execute the stored run. The run is left as it was."""


class RunFailed(ReactorError):
    """`unwrap()` met an outcome other than `Success`, which is kept as `outcome`."""

    def __init__(self, message: str, outcome: Any = None) -> None:
        super().__init__(message)
        self.outcome = outcome


class RecordedError(ReactorError):
    """An exception that was raised in another process, as the store remembers it."""

    def __init__(self, type_name: str, message: str, traceback: str = "") -> None:
        super().__init__(type_name, message)
        self.type_name = type_name
        self.message = message
        self.traceback = traceback

    def __str__(self) -> str:
        return f"{self.type_name}: {self.message}" if self.message else self.type_name


class Fail(Exception):
    """Fail the step without a retry. It is a `Fail`, with `code` and `details`, everywhere."""

    # For a subclass whose `__init__` does not call this one, as a dataclass's does not.
    code: str | int | None = None
    details: Any = None

    def __init__(self, message: str, *, code: str | int | None = None, details: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.details = details


# The signals below are not failures, so `except Exception` in a step must let them through.


class Skip(BaseException):
    """Succeed with `value`, having done nothing that needs an undo."""

    def __init__(self, value: Any = None) -> None:
        super().__init__()
        self.value = value


class Halt(BaseException):
    """End the whole run, without a rollback, once the steps in flight have settled."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason


class RetryAfter(BaseException):
    """Run the step again after `delay`, without spending an attempt."""

    def __init__(self, delay: float | timedelta) -> None:
        super().__init__(delay)
        self.delay = delay.total_seconds() if isinstance(delay, timedelta) else float(delay)
        if not self.delay < float("inf"):
            raise ValueError(f"RetryAfter needs a finite delay, not {delay!r}")
