"""The five gates, as they are declared."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from asyncreactor.definition import checks, formatting
from asyncreactor.definition.checks import Duration
from asyncreactor.errors import DefinitionError
from asyncreactor.values.masking import scrub
from asyncreactor.values.signatures import signature

_CALENDAR = ("minute", "hour", "day", "week", "month", "year")
_LONGEST_LABEL = 200


@dataclass(frozen=True)
class Gate:
    """`key` is a format string over the parameters, or a function that takes some by name."""

    _kind: ClassVar[str]
    key: str | Callable[..., object]
    _: KW_ONLY
    wait: Duration | None = None

    def __post_init__(self) -> None:
        checks.optional_seconds(self.wait, f"{type(self).__name__}(wait=)")
        if not (callable(self.key) or (isinstance(self.key, str) and self.key)):
            raise DefinitionError(f"a gate's key is a format string or a function: {self.key!r}")
        if inspect.iscoroutinefunction(self.key):
            raise DefinitionError(
                f"the key function of a {type(self).__name__} cannot be async. Look the key up in "
                "an earlier step, and pass it as an argument."
            )

    @cached_property
    def _needs(self) -> dict[str, bool]:
        """The names that the key uses, and whether it cannot do without each."""
        if callable(self.key):
            parameters = signature(self.key).parameters.values()
            return {p.name: p.default is p.empty for p in parameters if p.kind != p.VAR_KEYWORD}
        fields = formatting.fields(self.key, f"the gate key {self.key!r}")
        return {re.split(r"[.\[]", field)[0]: True for field in fields}


@dataclass(frozen=True)
class Lock(Gate):
    """One holder of `key` at a time, served in order of arrival."""

    _kind = "lock"
    _: KW_ONLY
    rollback_wait: Duration = 60

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.seconds(self.rollback_wait, "Lock(rollback_wait=)")


@dataclass(frozen=True)
class Semaphore(Gate):
    """At most `limit` holders of `key` at a time."""

    _kind = "semaphore"
    limit: int
    _: KW_ONLY
    rollback_wait: Duration = 60

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count(self.limit, "Semaphore(limit=)")
        checks.seconds(self.rollback_wait, "Semaphore(rollback_wait=)")


@dataclass(frozen=True)
class RateLimit(Gate):
    """At most so many starts in any sliding window. `rollback=True` counts hooks too.

    `limit` and `per` give a window of any length, alone or beside the named ones.
    """

    _kind = "rate_limit"
    _: KW_ONLY
    per_second: int | None = None
    per_minute: int | None = None
    per_hour: int | None = None
    per_day: int | None = None
    rollback: bool = False
    limit: int | None = None
    per: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.limit is None) != (self.per is None):
            raise DefinitionError(
                "a RateLimit takes limit= and per= together, as in RateLimit(key, limit=100, "
                "per=timedelta(weeks=1))"
            )
        if not self._windows:
            raise DefinitionError("a RateLimit needs a limit, as in RateLimit(key, per_second=10)")

    @cached_property
    def _windows(self) -> list[tuple[int, int]]:
        """Each window's length in milliseconds, with its limit."""
        lengths = {"per_second": 1, "per_minute": 60, "per_hour": 3600, "per_day": 86_400}
        windows = [
            (length * 1000, checks.count(getattr(self, name), f"RateLimit({name}=)"))
            for name, length in lengths.items()
            if getattr(self, name) is not None
        ]
        if self.per is not None:
            length = round(checks.seconds(self.per, "RateLimit(per=)", zero=False) * 1000)
            windows.append((max(length, 1), checks.count(self.limit, "RateLimit(limit=)")))
        return windows


@dataclass(frozen=True)
class Period(Gate):
    """One success in each calendar period in `tz`, or in each duration since the last one."""

    _kind = "period"
    _: KW_ONLY
    every: Literal["minute", "hour", "day", "week", "month", "year"] | Duration
    tz: str | tzinfo = UTC

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.every, str):
            checks.one_of(self.every, _CALENDAR, "Period(every=)")
        else:
            checks.seconds(self.every, "Period(every=)", zero=False)
        if not isinstance(self.tz, tzinfo):
            checks.zone(self.tz, "Period(tz=)")

    @property
    def _zone(self) -> tzinfo:
        return ZoneInfo(self.tz) if isinstance(self.tz, str) else self.tz


@dataclass(frozen=True)
class OrderedLock(Gate):
    """One holder of `key` at a time, in the order in which the runs were started.

    With `strict`, a failure halts the runs already queued behind it. A holder that has been
    aborted or without an owner for `stall_timeout` is passed over.
    """

    _kind = "ordered_lock"
    _: KW_ONLY
    strict: bool = True
    stall_timeout: Duration = 600

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.seconds(self.stall_timeout, "OrderedLock(stall_timeout=)", zero=False)


def checked(
    gates: Iterable[Gate] | Gate, parameters: Iterable[str], owner: str
) -> tuple[Gate, ...]:
    found, known = tuple(gates) if isinstance(gates, Iterable) else (gates,), list(parameters)
    for gate in found:
        if not isinstance(gate, Gate):
            raise DefinitionError(f"{owner}: gates= takes gates such as Lock(key), not {gate!r}")
        for name, required in gate._needs.items():
            if required and name not in known:
                raise DefinitionError(
                    f"{owner}: the key of its {type(gate).__name__} uses `{name}`, which is not "
                    f"one of its parameters. {checks.suggest(name, known)}"
                )
    return found


def compute_key(gate: Gate, arguments: Mapping[str, Any]) -> str:
    if isinstance(gate.key, str):
        return formatting.fill(gate.key, arguments)
    key = gate.key(**{name: arguments[name] for name in gate._needs if name in arguments})
    if key is None or (type(key).__str__, type(key).__repr__) == (object.__str__, object.__repr__):
        raise TypeError(f"the key function of a {type(gate).__name__} returned {key!r}, not text")
    return str(key)


def gate_id(kind: str, text: str) -> str:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
    return f"{kind}:{digest}"


def key_of(gate: Gate, arguments: Mapping[str, Any], secrets: list[Any]) -> tuple[str, str, str]:
    """Its kind, id and label. The store sees a digest, so no text can reach another gate."""
    key = compute_key(gate, arguments)
    label = scrub(key, secrets)[:_LONGEST_LABEL].encode(errors="backslashreplace").decode()
    return gate._kind, gate_id(gate._kind, key), label


def period_end(period: Period, admitted: float, succeeded: float) -> float:
    """When the mark of a success lapses. All three times are seconds since the epoch."""
    if not isinstance(period.every, str):
        return succeeded + checks.seconds(period.every, "every")
    local = datetime.fromtimestamp(admitted, period._zone).replace(second=0, microsecond=0)
    if period.every == "minute":
        return local.timestamp() + 60
    if period.every == "hour":
        # Where clocks change by half an hour, this hour may have had no minute 0.
        return local.timestamp() + (60 - local.minute) * 60
    day = local.replace(hour=0, minute=0, fold=0)
    ends = {
        "day": day + timedelta(days=1),
        "week": day + timedelta(days=7 - day.weekday()),
        "month": (day.replace(day=1) + timedelta(days=32)).replace(day=1),
        "year": day.replace(year=day.year + 1, month=1, day=1),
    }
    return ends[period.every].timestamp()
