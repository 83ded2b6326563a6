"""Values as they travel between nodes."""

from collections import deque
from collections.abc import Iterable
from typing import Any, Protocol

from asyncreactor.errors import IncompatibleRun
from asyncreactor.values import wire
from asyncreactor.values.containers import Items, Pairs, Row
from asyncreactor.values.objects import field_names
from asyncreactor.values.scalars import Scalar, Skippable
from asyncreactor.values.shape import LOOSE, Mismatch, Shape, too_deep

_SMALL = frozenset({int, float, bool, type(None)})
_TEXTS = (str, bytes, bytearray)
_COLLECTIONS: Any = (list, tuple, set, frozenset, dict, deque)


class Value(Protocol):
    """Gives each reader its own copy, so that no step can change what another one sees."""

    shape: Shape

    def get(self) -> Any: ...


class Packed:
    """A value in its stored form. `origin` is the path of the node that made it."""

    __slots__ = ("origin", "raw", "shape")

    def __init__(self, shape: Shape, raw: bytes, origin: str) -> None:
        self.shape = shape
        self.raw = raw
        self.origin = origin

    def get(self) -> Any:
        try:
            return self.shape.decode(self.raw)
        except Exception as error:
            problem = error.about("value") if isinstance(error, Mismatch) else repr(error)
            raise IncompatibleRun(
                f"the stored value of `{self.origin}` cannot be read as {self.shape.label}: "
                f"{problem}"
            ) from error


class Converted:
    """An argument, as the annotation of the parameter that takes it has it."""

    __slots__ = ("shape", "source")

    def __init__(self, source: Value, shape: Shape) -> None:
        self.source = source
        self.shape = shape

    def get(self) -> Any:
        return convert(self.shape, self.source.get())


class Live:
    """A constant that cannot be stored, such as a client, passed on as it is."""

    __slots__ = ("shape", "value")

    def __init__(self, value: Any) -> None:
        self.shape: Shape = LOOSE
        self.value = value

    def get(self) -> Any:
        return self.value


def pack(shape: Shape, value: Any, limits: wire.Limits) -> bytes:
    """Check `value` against `shape` and the limits, and return its stored form."""
    try:
        if type(value) is dict and _is_flat(value, shape.flat, limits.size):
            dumped = value
        else:
            if type(value) not in _SMALL:
                _check_weight(value, limits)
            dumped = shape.dump(value, limits.depth)
        raw = wire.encode(dumped)
    except UnicodeError:
        raise Mismatch("holds text that is not valid Unicode") from None
    except RecursionError:
        raise too_deep() from None
    if len(raw) > limits.size:
        raise _too_large(f"{len(raw):,}", limits)
    return raw


def accept(shape: Shape, value: Any, limits: wire.Limits) -> bytes:
    """`pack` for a value from outside, which is converted first."""
    if type(value) is not dict or not _is_flat(value, LOOSE.flat, limits.size):
        _check_weight(value, limits)
    return pack(shape, convert(shape, value), limits)


def _check_weight(value: Any, limits: wire.Limits) -> None:
    try:
        least = _weigh(value, {}, limits.depth)
    except RecursionError:
        raise too_deep() from None
    if least > limits.size:
        raise _too_large(f"at least {least:,}", limits)


def _is_flat(value: dict[Any, Any], allowed: frozenset[type], room: int) -> bool:
    for key, item in value.items():
        kind = type(item)
        if type(key) is not str or kind not in allowed:
            return False
        if kind is int:
            if not -(2**63) <= item < 2**63:
                return False
        elif kind in _TEXTS and (room := room - len(item)) < 0:
            return False
    return bool(allowed)


def check_size(raw: bytes, limits: wire.Limits) -> None:
    if len(raw) > limits.size:
        raise _too_large(f"{len(raw):,}", limits)


def _too_large(size: str, limits: wire.Limits) -> Mismatch:
    return Mismatch(
        f"too large to store: {size} bytes, and the limit is {limits.size:,} "
        "(see Runtime(max_value_size=)). Store it elsewhere and pass a reference"
    )


def _weigh(value: Any, known: dict[int, int], room: int) -> int:
    """The least stored size. A value that holds one part many times is small only in memory."""
    kind = type(value)
    if kind is dict:
        parts = [*value, *value.values()]
    elif kind in _TEXTS:
        return len(value)
    elif isinstance(value, _COLLECTIONS):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
    else:
        parts = [getattr(value, name, None) for name in _fields(kind)]
    size = len(parts)
    for part in parts if room > 0 else ():
        if type(part) is str:
            size += len(part)
        elif type(part) not in _SMALL:
            if id(part) not in known:
                known[id(part)] = _weigh(part, known, room - 1)
            size += known[id(part)]
    return size


def _fields(kind: type) -> Iterable[str]:
    if kind in wire.SCALARS:
        return ()
    return field_names(kind) or getattr(kind, "model_fields", ())


def convert(shape: Shape, value: Any) -> Any:
    try:
        return shape.load(value)
    except RecursionError:
        raise too_deep() from None


def check_restores(shape: Shape, value: Any, raw: bytes) -> None:
    """Run the checks of a value's own classes, and see that its stored form can be read."""
    convert(shape, value)
    shape.decode(raw)


def is_secret(value: Value) -> bool:
    """Whether the whole of a value is marked, by its annotation or by where it came from."""
    if isinstance(value, Converted):
        return value.shape.secret or is_secret(value.source)
    return isinstance(value, Packed) and wire.decode_masked(value.raw) == wire.MASK


def is_plain(shape: Shape) -> bool:
    """Whether restoring a value runs none of the user's code, so whatever is stored comes back."""
    simple = shape is LOOSE or type(shape) in (Scalar, Items, Pairs, Row, Skippable)
    return simple and all(map(is_plain, shape.parts()))
