"""Shapes of single values, and the wrappers that `Annotated` adds."""

import operator
import re
from collections.abc import Callable, Iterable
from enum import Enum
from fractions import Fraction
from typing import Any

import msgspec

from asyncreactor.values import wire
from asyncreactor.values.masking import scrub
from asyncreactor.values.shape import LOOSE, NATIVE, Mismatch, Shape, too_deep


class Scalar(Shape):
    def __init__(self, cls: type) -> None:
        self.cls = self.kind = cls
        self.label = "None" if cls is type(None) else cls.__name__
        self._dump = wire.SCALARS[cls]
        self.native = cls if cls in NATIVE else None

    def dump(self, value: Any, room: int) -> Any:
        if type(value) is self.cls:
            return self._dump(value)
        if self.cls is float and type(value) is int:
            return wire.dump_int(value)
        raise self.refuse(value)

    def load(self, value: Any) -> Any:
        if type(value) is self.cls:
            return value
        if self.cls is float and type(value) is int:
            return float(value) if abs(value) <= 2**53 else value
        if isinstance(value, Enum | wire.Named):
            value = value.value
        try:
            converted: Any = msgspec.convert(value, self.cls)
        except (msgspec.ValidationError, TypeError):
            if isinstance(value, str) and self.cls not in (int, float, bool, type(None)):
                raise Mismatch(f"the text is not a valid {self.label}") from None
            raise self.refuse(value) from None
        if type(converted) is not self.cls:
            raise self.refuse(value)
        return converted

    def claims(self, value: Any) -> bool:
        return type(value) is self.cls


class Text(Shape):
    """A class that its text says all about, such as a path or an IP address."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.label = self.kind = cls.__name__

    def dump(self, value: Any, room: int) -> Any:
        if not isinstance(value, self.cls):
            raise self.refuse(value)
        return wire.extend(wire.NAMED, [self.label, str(value)])

    def load(self, value: Any) -> Any:
        if isinstance(value, self.cls):
            return value
        text = value.value if isinstance(value, wire.Named) else value
        if not isinstance(text, str):
            raise self.refuse(value)
        try:
            return self.cls(text)
        except ValueError:
            raise Mismatch(f"the text is not a valid {self.label}") from None

    def claims(self, value: Any) -> bool:
        return (
            value.name == self.label if type(value) is wire.Named else isinstance(value, self.cls)
        )


class Enumeration(Shape):
    def __init__(self, cls: type[Enum]) -> None:
        self.cls = cls
        self.label = self.kind = cls.__name__

    def dump(self, value: Any, room: int) -> Any:
        if type(value) is not self.cls:
            raise self.refuse(value)
        return wire.extend(wire.NAMED, [self.label, LOOSE.dump(value.value, room)])

    def load(self, value: Any) -> Any:
        try:
            return self.cls(value.value if isinstance(value, wire.Named) else value)
        except (ValueError, TypeError):
            allowed = ", ".join(repr(member.value) for member in self.cls)
            raise Mismatch(f"expected a {self.label}: one of {allowed}") from None

    def claims(self, value: Any) -> bool:
        return value.name == self.label if type(value) is wire.Named else type(value) is self.cls


class Literals(Shape):
    def __init__(self, allowed: tuple[Any, ...]) -> None:
        self.allowed = allowed
        self.label = " or ".join(map(repr, allowed))

    def dump(self, value: Any, room: int) -> Any:
        if not any(type(value) is type(one) and value == one for one in self.allowed):
            raise Mismatch(f"expected {self.label}")
        return (Enumeration(type(value)) if isinstance(value, Enum) else LOOSE).dump(value, room)

    def load(self, value: Any) -> Any:
        bare = value.value if isinstance(value, wire.Named | Enum) else value
        for one in self.allowed:
            plain = one.value if isinstance(one, Enum) else one
            if type(bare) is type(plain) and bare == plain:
                return one
        raise Mismatch(f"expected {self.label}")

    def claims(self, value: Any) -> bool:
        return value in self.allowed


class Opaque(Shape):
    """A class that can be handed to a step as a constant, but not stored."""

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        self.label = getattr(cls, "__name__", repr(cls))

    def dump(self, value: Any, room: int) -> Any:
        raise Mismatch(
            f"a {type(value).__name__} cannot be stored. Use plain data, a dataclass, an enum, "
            "or a msgspec, attrs or pydantic class"
        )

    def load(self, value: Any) -> Any:
        checkable = isinstance(self.cls, type) and not getattr(self.cls, "_is_protocol", False)
        if checkable and not isinstance(value, self.cls):
            raise self.refuse(value)
        return value

    def exact(self) -> bool:
        return False


class _Wrapper(Shape):
    def __init__(self, inner: Shape) -> None:
        self.inner = inner
        self.label = inner.label
        self.kind = inner.kind
        self.secret = inner.secret

    def claims(self, value: Any) -> bool:
        return self.inner.claims(value)

    def parts(self) -> Iterable[Shape]:
        return (self.inner,)

    def member(self, key: object) -> Shape:
        return self.inner.member(key)


class Hidden(_Wrapper):
    """`Secret[T]`."""

    def __init__(self, inner: Shape) -> None:
        super().__init__(inner)
        self.secret = True

    def dump(self, value: Any, room: int) -> Any:
        try:
            return wire.extend(wire.SECRET, self.inner.dump(value, room))
        except Mismatch as error:
            raise _masked(error, value) from None

    def load(self, value: Any) -> Any:
        try:
            return self.inner.load(value)
        except Mismatch as error:
            raise _masked(error, value) from None

    def member(self, key: object) -> Shape:
        return Hidden(self.inner.member(key))


def _masked(error: Mismatch, secret: Any) -> Mismatch:
    """A validator may have quoted the secret, and the place may name one of its keys."""
    place = re.sub(r"\[(?!\d{1,2}\]).*", f"[{wire.MASK}]", error.place, flags=re.DOTALL)
    try:
        return Mismatch(scrub(error.problem, [secret]), place)
    except RecursionError:
        return too_deep()


class Skippable(_Wrapper):
    """A node's result, which is `None` if the node was skipped without a value."""

    def __init__(self, inner: Shape) -> None:
        super().__init__(inner)
        self.hint = inner.hint
        self.native = inner.native

    def dump(self, value: Any, room: int) -> Any:
        return None if value is None else self.inner.dump(value, room)

    def load(self, value: Any) -> Any:
        return None if value is None else self.inner.load(value)


def skippable(shape: Shape) -> Shape:
    return shape if shape is LOOSE else Skippable(shape)


def _is_multiple(value: Any, of: Any) -> bool:
    times = Fraction(value) / Fraction(of)
    rounded = isinstance(value, float) or isinstance(of, float)  # 0.3 is a multiple of 0.1.
    return abs(times - round(times)) <= (abs(times) / 10**14 if rounded else 0)


def _matches(value: str, pattern: Any) -> bool:
    try:
        return re.search(pattern, value) is not None
    except re.error:
        return True  # It is in pydantic's own dialect, which pydantic has checked.


# `msgspec.Meta` and annotated-types, which pydantic uses, give constraints the same names.
_CONSTRAINTS: dict[str, tuple[str, Callable[[Any, Any], object]]] = {
    "gt": ("must be > {}", operator.gt),
    "ge": ("must be >= {}", operator.ge),
    "lt": ("must be < {}", operator.lt),
    "le": ("must be <= {}", operator.le),
    "multiple_of": ("must be a multiple of {}", _is_multiple),
    "min_length": ("must have a length >= {}", lambda value, n: len(value) >= n),
    "max_length": ("must have a length <= {}", lambda value, n: len(value) <= n),
    "pattern": ("must match {!r}", _matches),
    "tz": ("must have tz={}", lambda value, wanted: (value.tzinfo is not None) == bool(wanted)),
}


def constraints(marks: Iterable[Any]) -> list[tuple[str, Any]]:
    found = []
    for mark in marks:
        found += [(n, getattr(mark, n)) for n in _CONSTRAINTS if getattr(mark, n, None) is not None]
        found += constraints(getattr(mark, "metadata", ()))
    return found


class Constrained(_Wrapper):
    def __init__(self, inner: Shape, rules: list[tuple[str, Any]]) -> None:
        super().__init__(inner)
        self.rules = rules

    def dump(self, value: Any, room: int) -> Any:
        dumped = self.inner.dump(value, room)
        self._check(value)
        return dumped

    def load(self, value: Any) -> Any:
        return self._check(self.inner.load(value))

    def _check(self, value: Any) -> Any:
        for name, bound in self.rules if value is not None else ():
            wording, holds = _CONSTRAINTS[name]
            try:
                broken = not holds(value, bound)
            except (TypeError, ValueError, ArithmeticError):
                broken = True
            if broken:
                raise Mismatch(wording.format(bound))
        return value
