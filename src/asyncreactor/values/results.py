"""`Results`: a sequence that stays in the store, and is read a few pages at a time."""

import asyncio
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Annotated, Any, Generic, Literal, Protocol, Self, TypeVar

import msgspec

from asyncreactor.values import wire
from asyncreactor.values.failures import ErrorBook
from asyncreactor.values.masking import SECRETS_READ, may_hold_secrets
from asyncreactor.values.packed import Packed
from asyncreactor.values.shape import Shape

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_READ_AT_ONCE, _PAGES_AT_ONCE = 1000, 10


class Pages(msgspec.Struct, array_like=True, frozen=True):
    """Where a paged sequence lies: `count` indexes in pages of `size`, `length` of them used."""

    run_id: str
    path: str
    kind: Literal["items", "values", "outcomes", "undoable"]
    count: Annotated[int, msgspec.Meta(ge=0)]
    size: Annotated[int, msgspec.Meta(ge=1)]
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


def holds_results(raw: bytes) -> bool:
    """Whether a stored value refers to pages, which lie in the run that made them."""
    found: list[object] = []
    wire.decoder({wire.PAGES: found.append, wire.ERROR: list, wire.OUTCOME: list})(raw)
    return bool(found)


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
        stride = min(max(1, _READ_AT_ONCE // self._pages.size), _PAGES_AT_ONCE)
        for first in numbers[::stride]:
            for raw in await self._source.read_pages(self._pages, numbers[first : first + stride]):
                if may_hold_secrets(raw) and (read := SECRETS_READ.get(None)) is not None:
                    read.append(raw)
                yield with_source(self._source, Packed(self._shape, raw, self._pages.path).get)

    def __iter__(self) -> Iterator[T_co]:
        """For a plain `def` step or hook, which runs in a thread. Elsewhere use `async for`."""
        loop, items = self._source.loop, aiter(self)
        if threading.get_ident() == self._source.thread:
            raise TypeError("Results are read from the store, so use `async for` on them here")

        async def some() -> list[T_co]:
            batch = []
            async for item in items:
                batch.append(item)
                if len(batch) == min(_READ_AT_ONCE, self._pages.size * _PAGES_AT_ONCE):
                    break
            return batch

        batches = iter(lambda: asyncio.run_coroutine_threadsafe(some(), loop).result(), [])
        return itertools.chain.from_iterable(batches)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<Results of {self._pages.path}: {len(self)} items>"
