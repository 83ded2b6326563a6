"""What an annotation means for a value: how it is checked, stored and restored."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import msgspec

from asyncreactor.values import wire


class Mismatch(Exception):
    """A value does not fit its shape. The message names types and places, never values."""

    def __init__(self, problem: str, place: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.place = place

    def under(self, place: str) -> "Mismatch":
        self.place = place + self.place
        return self

    def about(self, subject: str) -> str:
        return f"`{subject}{self.place}`: {self.problem}"


NATIVE: frozenset[type] = frozenset({int, str, bool, bytes, type(None)})


class Shape:
    """One annotation, compiled."""

    hint: Any = Any
    label = "Any"
    #: Alternatives of one kind look alike once stored, so a union must tag them.
    kind: object = None
    secret = False
    #: The types of value for which a dict with text keys is its own wire form.
    flat: frozenset[type] = frozenset()
    #: A type that msgspec decodes just as `load` would, if there is one.
    native: Any = None

    @cached_property
    def decode(self) -> Callable[[bytes], Any]:
        """Restores a stored value."""

        def general(raw: bytes) -> Any:
            return self.load(wire.decode_tree(raw))

        if self.native is None:
            return general
        typed = msgspec.msgpack.Decoder(self.native).decode

        def quick(raw: bytes) -> Any:
            try:
                return typed(raw)
            except msgspec.ValidationError:  # It has a big integer or a secret, or does not fit.
                return general(raw)

        return quick

    def dump(self, value: Any, room: int) -> Any:
        """Check `value` strictly and return its wire form, nesting at most `room` levels."""
        raise NotImplementedError

    def load(self, value: Any) -> Any:
        """Convert and check a decoded, parsed or live value."""
        raise NotImplementedError

    def claims(self, value: Any) -> bool:
        """Whether `value` looks like one of these without any conversion."""
        return False

    def parts(self) -> Iterable["Shape"]:
        return ()

    def member(self, key: object) -> "Shape":
        """The shape of an attribute or item. `...` stands for any element."""
        return LOOSE

    def exact(self) -> bool:
        """Whether the annotation says everything, with no `Any` inside."""
        return self is not LOOSE and all(part.exact() for part in self.parts())

    def refuse(self, value: Any) -> Mismatch:
        got = value.name if isinstance(value, wire.Fields | wire.Named) else type(value).__name__
        return Mismatch(f"expected {self.label}, got {'None' if value is None else got}")


def too_deep() -> Mismatch:
    return Mismatch("nested too deeply, or holds itself (see Runtime(max_depth=))")


def key_place(key: object) -> str:
    return f"[{repr(key)[:60]}]"


def each(convert: Callable[..., Any], items: Iterable[Any], *extra: int) -> list[Any]:
    """Convert every item, and name the index of one that does not fit."""
    done: list[Any] = []
    try:
        for item in items:
            done.append(convert(item, *extra))
    except Mismatch as error:
        raise error.under(f"[{len(done)}]") from error.__cause__
    return done


COLLECTIONS: dict[type, int] = {tuple: wire.TUPLE, set: wire.SET, frozenset: wire.FROZENSET}


def dump_items(items: Shape, value: Any, room: int) -> Any:
    if room <= 0:
        raise too_deep()
    dumped = each(items.dump, value, room - 1)
    code = COLLECTIONS.get(type(value))
    return dumped if code is None else wire.extend(code, dumped)


def dump_pairs(keys: Shape, values: Shape, value: dict[Any, Any], room: int) -> Any:
    if room <= 0:
        raise too_deep()
    room -= 1
    key = None
    try:
        if keys.hint in (Any, str):
            dumped = {}
            for key, item in value.items():
                if type(key) is not str:
                    break
                dumped[key] = values.dump(item, room)
            else:
                return dumped
        pairs = []
        for key, item in value.items():
            pairs.append((keys.dump(key, room), values.dump(item, room)))
    except Mismatch as error:
        raise error.under(key_place(key)) from error.__cause__
    return wire.extend(wire.PAIRS, pairs)


class Loose(Shape):
    """No annotation to restore by, so only types that the wire form knows are allowed."""

    flat = frozenset([*NATIVE, float])

    def dump(self, value: Any, room: int) -> Any:
        kind = type(value)
        if kind is str or (kind is int and -(2**63) <= value < 2**63):
            return value
        if kind is dict:
            return dump_pairs(self, self, value, room)
        if kind in wire.SCALARS:
            return wire.SCALARS[kind](value)
        if kind is list or kind in COLLECTIONS:
            return dump_items(self, value, room)
        if kind in SELF_DESCRIBING:
            return SELF_DESCRIBING[kind].dump(value, room)
        raise Mismatch(
            f"a {kind.__name__} cannot be stored under a missing or loose annotation, because it "
            "would not come back as itself. Annotate it with its class, or use plain data"
        )

    def load(self, value: Any) -> Any:
        return value

    def claims(self, value: Any) -> bool:
        return True


LOOSE = Loose()
LOOSE.decode = wire.decode_plain

#: The library's own types, which need no annotation.
SELF_DESCRIBING: dict[type, Shape] = {}
