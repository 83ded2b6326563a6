"""Exceptions in their stored form, and the originals behind them."""

import os
import traceback
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import msgspec

from asyncreactor.errors import Fail, IncompatibleRun, RecordedError
from asyncreactor.values import wire
from asyncreactor.values.limits import Limits, check_weight
from asyncreactor.values.masking import scrub
from asyncreactor.values.mismatch import Mismatch, OverLimit
from asyncreactor.values.packed import pack
from asyncreactor.values.shape import LOOSE

_FRAMES = 100
_LONGEST_TEXT = 65_536
_RECENT_ERRORS = 1000
_USUAL_LIMITS = Limits()


class ErrorInfo(msgspec.Struct, array_like=True, gc=False):
    """An exception as it is stored. `fail` has the code and details of a `Fail`."""

    id: str
    type_name: str
    message: str
    traceback: str
    fail: bytes | None = None

    def rebuild(self) -> BaseException:
        if self.fail is None:
            return RecordedError(self.type_name, self.message, self.traceback)
        try:
            code, details = wire.decode_plain(self.fail)
        except Exception as error:  # Such as a time zone that this machine lacks.
            raise IncompatibleRun(f"the details of a `Fail` cannot be read: {error}") from error
        return Fail(self.message, code=code, details=details)


def describe(
    error: BaseException, secrets: Sequence[Any] = (), limits: Limits = _USUAL_LIMITS
) -> ErrorInfo:
    """Record an exception. This cannot fail, whatever the exception holds."""

    def clean(text: str) -> str:
        text = scrub(text, secrets).encode(errors="backslashreplace").decode()
        half = _LONGEST_TEXT // 2
        return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} [...] {text[-half:]}"

    identity = os.urandom(8).hex()
    if isinstance(error, RecordedError):
        return ErrorInfo(identity, error.type_name, clean(error.message), clean(error.traceback))
    report = traceback.TracebackException.from_exception(error, limit=-_FRAMES)
    info = ErrorInfo(
        identity, type(error).__name__, clean(str(report)), clean("".join(report.format()))
    )
    if isinstance(error, Fail):
        parts = [_plain(error.code, limits), _plain(error.details, limits)]
        info.fail = wire.array([_without(secrets, part, limits) for part in parts])
    return info


def _plain(value: Any, limits: Limits) -> bytes:
    """Losing the failure itself would be worse than keeping its details in a plainer form."""
    try:
        check_weight(value, limits)
        return pack(LOOSE, value, limits)
    except Mismatch as error:
        if isinstance(error, OverLimit):
            return wire.encode(f"left out: {error.problems[0].message}")
        try:
            return wire.encode(msgspec.to_builtins(value, enc_hook=repr))
        except Exception:
            return wire.encode(ascii(value))


def _without(secrets: Sequence[Any], stored: bytes, limits: Limits) -> bytes:
    def masked(value: Any) -> Any:
        if type(value) is dict:
            return {masked(key): masked(item) for key, item in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(masked, value))
        clean = scrub(str(value), secrets)
        return value if clean == str(value) else clean

    return _plain(masked(wire.decode_plain(stored)), limits) if secrets else stored


class ErrorBook:
    """The original exceptions behind recorded ones: all of a live run's, and the latest others."""

    def __init__(self) -> None:
        self._live: dict[str, BaseException] = {}
        self._recent: OrderedDict[str, BaseException] = OrderedDict()
        #: How each of them was recorded, which may have masked secrets, by `id`.
        self._records: dict[int, ErrorInfo] = {}
        self._near_secrets: set[str] = set()

    def keep(self, info: ErrorInfo, error: BaseException, near_secrets: bool = False) -> None:
        self._live[info.id] = error
        if near_secrets:
            self._near_secrets.add(info.id)
        self._records[id(error)] = info

    def record_of(self, error: BaseException) -> ErrorInfo:
        if (info := self._records.get(id(error))) is None:
            self.keep(info := describe(error), error)
            self.let_go(info.id)
        return info

    def let_go(self, identity: str) -> None:
        self._near_secrets.discard(identity)
        if identity in self._live:
            self._recent[identity] = self._live.pop(identity)
            if len(self._recent) > _RECENT_ERRORS:
                oldest, error = self._recent.popitem(last=False)
                if (info := self._records.get(id(error))) is not None and info.id == oldest:
                    del self._records[id(error)]

    def fit_to_show(self, info: ErrorInfo) -> BaseException | None:
        """The original exception of a live run, unless its step could see a secret."""
        return None if info.id in self._near_secrets else self._live.get(info.id)

    def find(self, info: ErrorInfo) -> BaseException:
        original = self._live.get(info.id, self._recent.get(info.id))
        return info.rebuild() if original is None else original
