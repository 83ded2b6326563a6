"""Values as they travel between nodes."""

from typing import Any, Protocol

from asyncreactor.errors import IncompatibleRun
from asyncreactor.values import wire
from asyncreactor.values.containers import Items, Pairs, Row
from asyncreactor.values.scalars import Scalar, Skippable
from asyncreactor.values.shape import LOOSE, Mismatch, Shape, too_deep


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
            return unpack(self.shape, self.raw)
        except Exception as error:
            problem = error.about("value") if isinstance(error, Mismatch) else repr(error)
            raise IncompatibleRun(
                f"the stored value of `{self.origin}` cannot be read as {self.shape.label}: "
                f"{problem}"
            ) from error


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
        raw = wire.encode(shape.dump(value, limits.depth))
    except UnicodeError:
        raise Mismatch("holds text that is not valid Unicode") from None
    except RecursionError:
        raise too_deep() from None
    check_size(raw, limits)
    return raw


def check_size(raw: bytes, limits: wire.Limits) -> None:
    if len(raw) > limits.size:
        raise Mismatch(
            f"too large to store: {len(raw):,} bytes, and the limit is {limits.size:,} "
            "(see Runtime(max_value_size=)). Store it elsewhere and pass a reference"
        )


def unpack(shape: Shape, raw: bytes) -> Any:
    return wire.decode_plain(raw) if shape is LOOSE else shape.load(wire.decode_tree(raw))


def convert(shape: Shape, value: Any) -> Any:
    try:
        return shape.load(value)
    except RecursionError:
        raise too_deep() from None


def is_plain(shape: Shape) -> bool:
    """Whether restoring a value runs none of the user's code, so whatever is stored comes back."""
    simple = shape is LOOSE or type(shape) in (Scalar, Items, Pairs, Row, Skippable)
    return simple and all(map(is_plain, shape.parts()))
