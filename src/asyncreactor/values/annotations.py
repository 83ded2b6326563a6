"""Compiles annotations into shapes."""

import collections
import inspect
import ipaddress
import sys
import types
import typing
from collections import abc
from contextlib import suppress
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from asyncreactor.errors import DefinitionError
from asyncreactor.values import containers, library, objects, scalars, wire
from asyncreactor.values.masking import SecretMark
from asyncreactor.values.shape import LOOSE, Shape

_ITEMS: dict[Any, tuple[type, ...]] = {
    list: (list,),
    tuple: (tuple,),
    set: (set,),
    frozenset: (frozenset,),
    collections.deque: (collections.deque,),
    abc.MutableSequence: (list,),
    abc.Sequence: (list, tuple),
    abc.MutableSet: (set,),
    abc.Set: (set, frozenset),
    abc.Collection: (list, tuple, set, frozenset),
    abc.Iterable: (list, tuple, set, frozenset),
}
_PAIRS: dict[Any, type] = {
    dict: dict,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
    collections.OrderedDict: collections.OrderedDict,
    collections.Counter: collections.Counter,
}
_STREAMS = (library.Results, abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator)
_TEXTS = (
    *(PurePath, Fraction, complex),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network, ipaddress.IPv6Network),
)
_QUALIFIERS = (typing.Required, typing.NotRequired, typing.Final)


def local_types(fn: Any) -> dict[str, Any]:
    """The types visible in the functions that enclose `fn`. Call it while they are running.

    Postponed annotations are only text, and nothing else remembers what their local names meant.
    """
    found: dict[str, Any] = {}
    frame = inspect.currentframe() if "<locals>" in fn.__qualname__ else None
    while frame is not None:
        if fn.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            for name, value in frame.f_locals.items():
                is_hint = type(value).__module__ in ("typing", "types", "msgspec")
                if isinstance(value, type | types.ModuleType) or is_hint:
                    found.setdefault(name, value)
        frame = frame.f_back
    return found


class Shapes:
    """Compiles the annotations of one function, whose local types are in `names`."""

    def __init__(self, names: dict[str, Any], owner: str, *, bare_enums: bool = False) -> None:
        self._names = names
        #: An enum's value may stand for its member, as in a model with `use_enum_values`.
        self._bare_enums = bare_enums
        self._owner = owner
        self._known: dict[str, list[Shape]] = {}

    def hints(self, subject: Any) -> dict[str, Any]:
        own = {subject.__name__: subject} if isinstance(subject, type) else {}
        own |= {p.__name__: p for p in getattr(subject, "__type_params__", ())}
        try:
            return typing.get_type_hints(subject, localns=self._names | own, include_extras=True)
        except Exception as error:
            raise DefinitionError(
                f"{self._owner}: cannot resolve the annotations of {subject.__qualname__}: "
                f"{error}. Values are restored by their annotations, so import the name outside "
                "`if TYPE_CHECKING:`, or define it before the function."
            ) from error

    def of(self, hint: Any) -> Shape:
        # Not keyed by the hint itself: it may be unhashable, and `A | B` equals `B | A`.
        known = self._known.setdefault(repr(hint), [])
        for shape in known:
            if shape.hint == hint:
                return shape
        shape = self._compile(hint)
        if shape is not LOOSE and shape.hint is Any:
            shape.hint = hint
            known.append(shape)
        return shape

    def _compile(self, hint: Any) -> Shape:
        origin, args = get_origin(hint) or hint, get_args(hint)
        if hint is None:
            return self.of(type(None))
        if hint in (Any, object, typing.NoReturn, typing.Never):
            return LOOSE
        if origin is Annotated:
            return self._annotated(args[0], args[1:])
        if origin in _QUALIFIERS or getattr(origin, "_name", None) == "ReadOnly":
            return self.of(args[0])
        if hint is typing.LiteralString:
            return self.of(str)
        if origin in (typing.Union, types.UnionType):
            return containers.Either([self.of(arg) for arg in args])
        if origin is Literal:
            return scalars.Literals(args)
        if isinstance(hint, TypeVar):
            return self.of(hint.__bound__) if isinstance(hint.__bound__, type) else LOOSE
        if isinstance(hint, typing.NewType):
            return self.of(hint.__supertype__)
        if type(origin).__name__ == "TypeAliasType":
            bound = dict(zip(origin.__type_params__, args, strict=False))
            return _Alias(origin.__name__, lambda: self.of(_fill(origin.__value__, bound)))
        if isinstance(hint, typing.ForwardRef | str):
            return LOOSE  # What `get_type_hints` leaves of an alias that refers to itself.
        if not isinstance(origin, type):
            return scalars.Opaque(origin)
        return self._collection(origin, args) or self._instance(hint, origin, args)

    def _annotated(self, hint: Any, marks: tuple[Any, ...]) -> Shape:
        shape = self.of(hint)
        if rules := scalars.constraints(marks):
            shape = scalars.Constrained(shape, rules)
        return scalars.Hidden(shape) if any(isinstance(m, SecretMark) for m in marks) else shape

    def _collection(self, origin: type, args: tuple[Any, ...]) -> Shape | None:
        first = self.of(args[0]) if args and origin is not abc.Callable else LOOSE  # type: ignore[comparison-overlap]
        if origin is tuple and args and args[-1] is not ...:
            return containers.Row([self.of(arg) for arg in args])
        if origin in _ITEMS:
            return containers.Items(origin.__name__, _ITEMS[origin], first)
        if origin in _PAIRS:
            return containers.Pairs(_PAIRS[origin], first, self.of(args[1] if args[1:] else Any))
        if origin in _STREAMS:
            return library.Paged(first)
        if origin in library.OUTCOMES.values():
            return library.Result([origin], first)
        return None

    def _instance(self, hint: Any, cls: Any, args: tuple[Any, ...]) -> Shape:
        if cls in wire.SCALARS:
            return scalars.Scalar(cls)
        if issubclass(cls, Enum):
            members = scalars.Enumeration(cls)
            if not self._bare_enums:
                return members
            return containers.Either([members, scalars.Literals(tuple(m.value for m in cls))])
        if issubclass(cls, _TEXTS):
            return scalars.Text(cls)
        if issubclass(cls, BaseException):
            return library.Error()
        if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):
            return _Alias(cls.__name__, lambda: self._typed_dict(cls, args), kind="pairs")
        if hasattr(cls, "model_construct") and hasattr(cls, "model_fields"):
            return objects.Model(cls, lambda: self._model_fields(cls), self.of)
        if (names := objects.field_names(cls)) is not None:
            return objects.Record(cls, lambda: self._fields(cls, args, names), self.of)
        if "pydantic" in sys.modules and hasattr(cls, "__get_pydantic_core_schema__"):
            with suppress(TypeError, ImportError):
                return objects.Adapted(hint)
        return scalars.Opaque(cls)

    def _fields(self, cls: type, args: tuple[Any, ...], names: list[str]) -> dict[str, Shape]:
        hints, bound = self.hints(cls), _type_arguments(cls, args)
        return {name: self.of(_fill(hints.get(name, Any), bound)) for name in names}

    def _typed_dict(self, cls: Any, args: tuple[Any, ...]) -> Shape:
        hints = self.hints(cls)
        # With postponed annotations, `__required_keys__` cannot see these two.
        marked = {name: get_origin(hint) for name, hint in hints.items()}
        required = {n for n in cls.__required_keys__ if marked[n] is not typing.NotRequired}
        required |= {name for name, mark in marked.items() if mark is typing.Required}
        return containers.Keyed(cls.__name__, self._fields(cls, args, list(hints)), required)

    def _model_fields(self, cls: Any) -> dict[str, Shape]:
        cls.model_rebuild(_types_namespace=self._names)
        fields = cls.model_fields.items()
        bare = bool(cls.model_config.get("use_enum_values"))
        own = (
            self if bare == self._bare_enums else Shapes(self._names, self._owner, bare_enums=bare)
        )
        return {n: own._annotated(f.annotation, tuple(f.metadata)) for n, f in fields}


class _Alias(Shape):
    """A named type that may refer to itself, so it is compiled on first use."""

    def __init__(self, label: str, make: abc.Callable[[], Shape], kind: object = None) -> None:
        self.label = label
        self.kind = kind
        self._make = make
        self._shape: Shape | None = None

    @property
    def shape(self) -> Shape:
        self._shape = self._shape or self._make()
        return self._shape

    def dump(self, value: Any, room: int) -> Any:
        return self.shape.dump(value, room)

    def load(self, value: Any) -> Any:
        return self.shape.load(value)

    def claims(self, value: Any) -> bool:
        return self.shape.claims(value)

    def member(self, key: object) -> Shape:
        return self.shape.member(key)


def _type_arguments(cls: type, args: tuple[Any, ...]) -> dict[Any, Any]:
    bound = dict(zip(getattr(cls, "__parameters__", ()), args, strict=False))
    for base in getattr(cls, "__orig_bases__", ()):
        if (origin := get_origin(base)) not in (None, typing.Generic):
            bound = _type_arguments(origin, tuple(_fill(a, bound) for a in get_args(base))) | bound
    return bound


def _fill(hint: Any, bound: dict[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return bound.get(hint, hint)
    free = () if isinstance(hint, type) else getattr(hint, "__parameters__", ())
    return hint[tuple(bound.get(p, p) for p in free)] if free and bound else hint
