"""The stored form of a value: MessagePack, with extension types for what it cannot say.

The form describes itself, so a value can be shown, with its secrets masked, by a process that
has none of the classes. The codes and layouts here are part of the stored format.
"""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from msgspec import msgpack

MASK = "********"

DECIMAL, UUID_, DATETIME, DATE, TIME, TIMEDELTA, BIG_INT, BYTEARRAY = range(1, 9)
TUPLE, SET, FROZENSET, PAIRS, OBJECT, NAMED, SECRET, ERROR, PAGES, OUTCOME = range(9, 19)

encode = msgpack.Encoder().encode


class Fields(dict[str, Any]):
    """The fields of a stored object, with the name of its class."""

    __slots__ = ("name",)
    name: str

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)  # A frozen object may have been a set's member or a dict's key.


class Named:
    """A stored enum member or union alternative, with the name that tells which it is."""

    __slots__ = ("name", "value")

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = value


def extend(code: int, body: object) -> msgpack.Ext:
    return msgpack.Ext(code, encode(body))


def _dump_clock(value: datetime | time) -> list[Any]:
    offset = value.utcoffset()
    zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
    seconds = None if offset is None else offset.total_seconds()
    return [value.replace(tzinfo=None).isoformat(), value.fold, seconds, zone]


def _load_clock(kind: type[datetime] | type[time], body: list[Any]) -> datetime | time:
    text, fold, seconds, key = body
    zone: tzinfo | None = None
    if key is not None:
        zone = ZoneInfo(key)
    elif seconds is not None:
        zone = timezone(timedelta(seconds=seconds))
    return kind.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def dump_int(value: int) -> object:
    return value if -(2**63) <= value < 2**64 else extend(BIG_INT, hex(value))


SCALARS: dict[type, Callable[[Any], object]] = {
    type(None): lambda value: None,
    bool: bool,
    int: dump_int,
    float: float,
    str: str,
    bytes: bytes,
    bytearray: lambda value: extend(BYTEARRAY, value),
    Decimal: lambda value: extend(DECIMAL, str(value)),
    UUID: lambda value: extend(UUID_, value.bytes),
    datetime: lambda value: extend(DATETIME, _dump_clock(value)),
    date: lambda value: extend(DATE, value.isoformat()),
    time: lambda value: extend(TIME, _dump_clock(value)),
    timedelta: lambda value: extend(TIMEDELTA, [value.days, value.seconds, value.microseconds]),
}


def _load_fields(body: list[Any]) -> Fields:
    fields = Fields(body[1])
    fields.name = body[0]
    return fields


# `library.py` adds the library's own types.
LOADERS: dict[int, Callable[[Any], Any]] = {
    DECIMAL: Decimal,
    UUID_: lambda body: UUID(bytes=body),
    DATETIME: lambda body: _load_clock(datetime, body),
    DATE: date.fromisoformat,
    TIME: lambda body: _load_clock(time, body),
    TIMEDELTA: lambda body: timedelta(*body),
    BIG_INT: lambda body: int(body, 16),
    BYTEARRAY: bytearray,
    TUPLE: tuple,
    SET: set,
    FROZENSET: frozenset,
    PAIRS: dict,
    OBJECT: _load_fields,
    NAMED: lambda body: body[1],
    SECRET: lambda body: body,
}


def decoder(special: dict[int, Callable[[Any], Any]]) -> Callable[[bytes], Any]:
    """A decoder that reads the extension types in `special` in its own way."""

    def hook(code: int, data: memoryview) -> Any:
        return (special.get(code) or LOADERS[code])(decode(data))

    decode = msgpack.Decoder(ext_hook=hook).decode
    return decode


decode_tree = decoder({NAMED: lambda body: Named(*body)})
decode_plain = decoder({})
decode_masked = decoder({SECRET: lambda body: MASK})


class Limits(NamedTuple):
    size: int = 64 * 2**20
    depth: int = 32


def array(items: list[bytes]) -> bytes:
    """A stored list of values that are stored already."""
    return b"".join([b"\xdd", len(items).to_bytes(4), *items])


def _unordered(body: list[Any]) -> list[Any]:
    return sorted(body, key=repr)


_decode_comparable = decoder(
    {OBJECT: list, NAMED: list, ERROR: list, PAGES: list, OUTCOME: list}
    | dict.fromkeys((SET, FROZENSET, PAIRS), _unordered)
)


def same(one: bytes, other: bytes) -> bool:
    """Whether two stored values are equal, whatever order their dicts and sets were in."""
    return one == other or bool(_decode_comparable(one) == _decode_comparable(other))
