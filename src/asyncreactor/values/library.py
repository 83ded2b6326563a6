"""The library's own values: recorded errors, outcomes and paged results."""

import asyncio
import dataclasses
import itertools
import os
import threading
import traceback
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Generic, Literal, Protocol, TypeVar

import msgspec

from asyncreactor import outcomes
from asyncreactor.errors import Fail, RecordedError
from asyncreactor.values import wire
from asyncreactor.values.masking import scrub
from asyncreactor.values.shape import LOOSE, SELF_DESCRIBING, Mismatch, Shape

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_FRAMES = 100
_READ_AT_ONCE = 1000
_LONGEST_TEXT = 65_536
_RECENT_ERRORS = 1000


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
        code, details = wire.decode_plain(self.fail)
        return Fail(self.message, code=code, details=details)


def describe(error: BaseException, secrets: Sequence[Any] = ()) -> ErrorInfo:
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
        parts = [_plain(error.code), _plain(error.details)]
        info.fail = wire.array([_without(secrets, part) for part in parts])
    return info


def _plain(value: Any) -> bytes:
    try:
        return wire.encode(LOOSE.dump(value, wire.Limits().depth))
    except (Mismatch, UnicodeError):
        # Losing the failure itself would be worse than keeping its details in a plainer form.
        try:
            return wire.encode(msgspec.to_builtins(value, enc_hook=repr))
        except Exception:
            return wire.encode(ascii(value))


def _without(secrets: Sequence[Any], stored: bytes) -> bytes:
    def masked(value: Any) -> Any:
        if type(value) is dict:
            return {masked(key): masked(item) for key, item in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(masked, value))
        clean = scrub(str(value), secrets)
        return value if clean == str(value) else clean

    return _plain(masked(wire.decode_plain(stored))) if secrets else stored


class ErrorBook:
    """The original exceptions behind recorded ones: all of a live run's, and the latest others."""

    def __init__(self) -> None:
        self._live: dict[str, BaseException] = {}
        self._recent: OrderedDict[str, BaseException] = OrderedDict()
        #: How each of them was recorded, which may have masked secrets, by `id`.
        self._records: dict[int, ErrorInfo] = {}

    def keep(self, info: ErrorInfo, error: BaseException) -> None:
        self._live[info.id] = error
        self._records[id(error)] = info

    def record_of(self, error: BaseException) -> ErrorInfo:
        if (info := self._records.get(id(error))) is None:
            self.keep(info := describe(error), error)
            self.let_go(info.id)
        return info

    def let_go(self, identity: str) -> None:
        if identity in self._live:
            self._recent[identity] = self._live.pop(identity)
            if len(self._recent) > _RECENT_ERRORS:
                oldest, error = self._recent.popitem(last=False)
                if (info := self._records.get(id(error))) is not None and info.id == oldest:
                    del self._records[id(error)]

    def find(self, info: ErrorInfo) -> BaseException:
        original = self._live.get(info.id, self._recent.get(info.id))
        return info.rebuild() if original is None else original


class Pages(msgspec.Struct, array_like=True, frozen=True):
    """Where a paged sequence lies: `count` indexes in pages of `size`, `length` of them used."""

    run_id: str
    path: str
    kind: Literal["items", "values", "outcomes", "undoable"]
    count: int
    size: int
    length: int


class Source(Protocol):
    """What a stored value needs from the runtime that reads it."""

    errors: ErrorBook
    #: Its event loop, and the thread that runs it.
    loop: asyncio.AbstractEventLoop
    thread: int

    async def read_pages(self, pages: Pages, numbers: range) -> list[bytes]: ...


SOURCE: ContextVar[Source] = ContextVar("asyncreactor_source")


def with_source(source: Source, fn: Callable[..., T], /, *args: Any) -> T:
    """Call something that stores or restores values, outside the tasks of a run."""
    token = SOURCE.set(source)
    try:
        return fn(*args)
    finally:
        SOURCE.reset(token)


class Results(Generic[T_co]):
    """A map's results, or a stream's items, read from the store as `async for` needs them."""

    __slots__ = ("_pages", "_shape", "_source")

    def __init__(self, pages: Pages, shape: Shape, source: Source) -> None:
        self._pages = pages
        self._shape = shape
        self._source = source

    def __len__(self) -> int:
        return self._pages.length

    async def __aiter__(self) -> AsyncIterator[T_co]:
        numbers = range(-(-self._pages.count // self._pages.size))
        stride = max(1, _READ_AT_ONCE // self._pages.size)
        for first in numbers[::stride]:
            for raw in await self._source.read_pages(self._pages, numbers[first : first + stride]):
                yield with_source(self._source, self._shape.decode, raw)

    def __iter__(self) -> Iterator[T_co]:
        """For a plain `def` step or hook, which runs in a thread. Elsewhere use `async for`."""
        loop, items = self._source.loop, aiter(self)
        if threading.get_ident() == self._source.thread:
            raise TypeError("Results are read from the store, so use `async for` on them here")

        async def some() -> list[T_co]:
            batch = []
            async for item in items:
                batch.append(item)
                if len(batch) == _READ_AT_ONCE:
                    break
            return batch

        batches = iter(lambda: asyncio.run_coroutine_threadsafe(some(), loop).result(), [])
        return itertools.chain.from_iterable(batches)

    def __repr__(self) -> str:
        return f"<Results of {self._pages.path}: {len(self)} items>"


class Paged(Shape):
    def __init__(self, item: Shape) -> None:
        self.item = item
        self.label = f"Results[{item.label}]"

    def dump(self, value: Any, room: int) -> Any:
        if not isinstance(value, Results):
            raise self.refuse(value)
        return wire.extend(wire.PAGES, value._pages)

    def load(self, value: Any) -> Any:
        if not isinstance(value, Results):
            raise self.refuse(value)
        return (
            value if value._shape is not LOOSE else Results(value._pages, self.item, value._source)
        )

    def claims(self, value: Any) -> bool:
        return isinstance(value, Results)

    def parts(self) -> Iterable[Shape]:
        return (self.item,)

    def member(self, key: object) -> Shape:
        return self.item if key is ... else LOOSE


class Error(Shape):
    label = "an exception"

    def dump(self, value: Any, room: int) -> Any:
        return wire.extend(wire.ERROR, SOURCE.get().errors.record_of(self.load(value)))

    def load(self, value: Any) -> Any:
        if not isinstance(value, BaseException):
            raise self.refuse(value)
        return value

    def claims(self, value: Any) -> bool:
        return isinstance(value, BaseException)


OUTCOMES: dict[str, Any] = {
    cls.__name__: cls for cls in (*outcomes.Outcome.__args__, outcomes.RollbackFailure)
}
OUTCOMES["Success"] = outcomes.Success


class Result(Shape):
    """Outcomes of the given classes, whose `value` and `item` have the given shapes."""

    def __init__(self, classes: Iterable[type], value: Shape = LOOSE, item: Shape = LOOSE) -> None:
        self.classes = tuple(classes)
        self.label = " | ".join(cls.__name__ for cls in self.classes)
        self.fields = {"value": value, "item": item, "error": Error(), "cause": Error()}

    def dump(self, value: Any, room: int) -> Any:
        if not self.claims(value):
            raise self.refuse(value)
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        fields.pop("status", None)
        if getattr(value, "index", None) is None:
            fields.pop("item", None)
        dumped = {name: self.member(name).dump(item, room - 1) for name, item in fields.items()}
        return stored_outcome(type(value), **dumped)

    def load(self, value: Any) -> Any:
        if not self.claims(value):
            raise self.refuse(value)
        if isinstance(value, outcomes.Success):
            return dataclasses.replace(value, value=self.fields["value"].load(value.value))
        if isinstance(value, outcomes.Failure) and value.index is not None:
            try:
                return dataclasses.replace(value, item=self.fields["item"].load(value.item))
            except Mismatch:
                return value  # The element failed because its item does not fit.
        return value

    def claims(self, value: Any) -> bool:
        return type(value) in self.classes

    def parts(self) -> Iterable[Shape]:
        typed = ((outcomes.Success, "value"), (outcomes.Failure, "item"))
        return [self.fields[name] for cls, name in typed if cls in self.classes]

    def member(self, key: object) -> Shape:
        return self.fields.get(key, LOOSE) if isinstance(key, str) else LOOSE


def stored_outcome(cls: type, **fields: Any) -> msgspec.msgpack.Ext:
    """The wire form of an outcome, from fields that are in wire form."""
    return wire.extend(wire.OUTCOME, [cls.__name__, fields])


wire.LOADERS[wire.ERROR] = lambda body: SOURCE.get().errors.find(ErrorInfo(*body))
wire.LOADERS[wire.PAGES] = lambda body: Results(Pages(*body), LOOSE, SOURCE.get())
wire.LOADERS[wire.OUTCOME] = lambda body: OUTCOMES[body[0]](**body[1])
SELF_DESCRIBING.update(dict.fromkeys(OUTCOMES.values(), Result(OUTCOMES.values())))
SELF_DESCRIBING[Results] = Paged(LOOSE)
