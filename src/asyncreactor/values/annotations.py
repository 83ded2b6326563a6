"""Compiles annotations into shapes."""

import collections
import dataclasses
import ipaddress
import sys
import types
import typing
from collections import abc
from contextlib import suppress
from enum import Enum
from fractions import Fraction
from functools import cached_property
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from asyncreactor.errors import DefinitionError
from asyncreactor.values import containers, library, pydantic_types, scalars, wire, wrappers
from asyncreactor.values.hints import fill, hints_of, type_arguments
from asyncreactor.values.layout import Layout
from asyncreactor.values.layouts import ModelLayout, layout_of
from asyncreactor.values.limits import Writer
from asyncreactor.values.masking import SecretMark
from asyncreactor.values.objects import Object
from asyncreactor.values.results import Results
from asyncreactor.values.shape import LOOSE, Origin, Shape
from asyncreactor.values.unions import Either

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
_STREAMS = (Results, abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator)
_TEXTS = (
    *(PurePath, Fraction, complex),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network, ipaddress.IPv6Network),
)
_QUALIFIERS = (typing.Required, typing.NotRequired, typing.Final)
_FOREIGN_QUALIFIERS = ("typing.ReadOnly", "typing_extensions.ReadOnly", "sqlalchemy.Mapped")


def _name(origin: Any) -> str:
    name = getattr(origin, "_name", None) or getattr(origin, "__name__", "")
    return f"{getattr(origin, '__module__', '').partition('.')[0]}.{name}"


class Unresolved(DefinitionError):
    """An annotation names something that does not exist, or not yet."""


class Shapes:
    """Compiles the annotations of one function, whose local types are in `names`."""

    def __init__(self, names: dict[str, Any], owner: str, within: Any = None) -> None:
        self._names = names
        self._owner = owner
        #: The configuration of the pydantic class that has these annotations, and checks them.
        self._within = within
        self._known: dict[str, list[Shape]] = {}
        self._inner: dict[bool, Shapes] = {}

    def hints(self, subject: Any, wanted: abc.Container[str]) -> dict[str, Any]:
        try:
            return hints_of(subject, wanted, self._names)
        except Exception as error:
            raise self._unresolved(subject, error) from error

    def _unresolved(self, subject: Any, error: Exception) -> DefinitionError:
        return Unresolved(
            f"{self._owner}: cannot resolve the annotations of {subject.__qualname__}: "
            f"{error}. Values are restored by their annotations, so import the name outside "
            "`if TYPE_CHECKING:`, or define it before the function."
        )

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
        if origin in _QUALIFIERS or (args and _name(origin) in _FOREIGN_QUALIFIERS):
            return self.of(args[0])
        if hint is typing.LiteralString:
            return self.of(str)
        if origin in (typing.Union, types.UnionType):
            return Either([self.of(arg) for arg in args])
        if origin is Literal:
            return scalars.Literals(args)
        if isinstance(hint, TypeVar):
            return self.of(hint.__bound__) if isinstance(hint.__bound__, type) else LOOSE
        if isinstance(hint, typing.NewType):
            return self.of(hint.__supertype__)
        if type(origin).__name__ == "TypeAliasType":
            bound = dict(zip(origin.__type_params__, args, strict=False))
            return Alias(origin.__name__, lambda: self.of(fill(origin.__value__, bound)))
        if isinstance(hint, typing.ForwardRef | str):
            return LOOSE  # What `get_type_hints` leaves of an alias that refers to itself.
        if not isinstance(origin, type):
            return scalars.Opaque(origin)
        return self._collection(origin, args) or self._instance(hint, origin, args)

    def _annotated(self, hint: Any, marks: tuple[Any, ...]) -> Shape:
        shape = self.of(hint)
        if self._within is not None:
            if validators := pydantic_types.validators_in(marks):
                shape = wrappers.Checked(shape, validators)
        else:
            if "pydantic" in sys.modules and any(map(pydantic_types.is_validator, marks)):
                shape = pydantic_types.with_validators(shape, hint, marks)
            if rules := wrappers.constraints(marks):
                shape = wrappers.Constrained(shape, rules)
        return wrappers.Hidden(shape) if any(isinstance(m, SecretMark) for m in marks) else shape

    def _collection(self, origin: type, args: tuple[Any, ...]) -> Shape | None:
        first = self.of(args[0]) if args and origin is not abc.Callable else LOOSE  # type: ignore[comparison-overlap]
        if origin is tuple and args and args[-1] is not ...:
            return containers.Row([self.of(arg) for arg in args])
        if origin in _ITEMS:
            return containers.Items(origin, _ITEMS[origin], first)
        if origin in _PAIRS:
            values = self.of(args[1] if args[1:] else Any)
            return containers.Pairs(origin, _PAIRS[origin], first, values)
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
            if not (self._within and self._within.get("use_enum_values")):
                return members
            return Either([members, scalars.Literals(tuple(m.value for m in cls))])
        if issubclass(cls, _TEXTS):
            return scalars.Text(cls)
        if issubclass(cls, BaseException):
            return library.Error()
        if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):
            return Alias(cls.__name__, lambda: self._typed_dict(cls, args), kind="pairs")
        if (layout := layout_of(cls)) is not None:
            return Object(layout, args, self)
        if "pydantic" in sys.modules and hasattr(cls, "__get_pydantic_core_schema__"):
            with suppress(TypeError, ImportError):
                shape = pydantic_types.own_type(hint)
                if self._within is not None and isinstance(shape, wrappers.Validated):
                    return wrappers.Checked(shape.inner, shape.validators)
                return shape
        for base in (str, int, float, bytes):
            if issubclass(cls, base):
                return scalars.Subclassed(cls, base)
        return scalars.Opaque(cls)

    def fields(
        self, layout: Layout, args: tuple[Any, ...], bound: dict[Any, Any]
    ) -> dict[str, Shape]:
        cls = layout.cls
        if isinstance(layout, ModelLayout):
            return self._model_fields(cls, bound)
        own = self._inside(cls.__pydantic_config__) if layout.is_pydantic else self
        shapes = own._members(cls, args, layout.fields, bound)
        for name, field in layout.fields.items():
            if layout.is_pydantic:
                shapes[name] = wrappers.Lenient(shapes[name])
            elif field.default is not dataclasses.MISSING and not shapes[name].claims(
                field.default
            ):
                shapes[name] = wrappers.Lenient(shapes[name], field.default)
        return shapes

    def attributes(self, layout: Layout) -> list[Shape]:
        """The shapes of a model's private attributes and typed extras, as far as they resolve."""
        found: list[Shape] = []
        for name in (*getattr(layout.cls, "__private_attributes__", ()), "__pydantic_extra__"):
            with suppress(Unresolved):
                found += map(self.of, self.hints(layout.cls, [name]).values())
        return found

    def attribute(self, layout: Layout, name: str) -> Shape:
        """The shape of an attribute that is not a field, if it has an annotation that resolves."""
        with suppress(Unresolved):
            shape = self.of(self.hints(layout.cls, [name]).get(name, Any))
            list(shape.walk())
            return shape
        return LOOSE

    def _members(
        self, cls: type, args: tuple[Any, ...], names: Any, inherited: dict[Any, Any]
    ) -> dict[str, Shape]:
        hints, bound = self.hints(cls, names), type_arguments(cls, args)
        return {name: self.of(fill(fill(hints.get(name, Any), bound), inherited)) for name in names}

    def _typed_dict(self, cls: Any, args: tuple[Any, ...]) -> Shape:
        hints = self.hints(cls, cls.__required_keys__ | cls.__optional_keys__)
        # With postponed annotations, `__required_keys__` cannot see these two.
        marked = {name: get_origin(hint) for name, hint in hints.items()}
        required = {n for n in cls.__required_keys__ if marked[n] is not typing.NotRequired}
        required |= {name for name, mark in marked.items() if mark is typing.Required}
        return containers.Keyed(cls.__name__, self._members(cls, args, list(hints), {}), required)

    def _model_fields(self, cls: Any, bound: dict[Any, Any]) -> dict[str, Shape]:
        if not hasattr(cls, "__pydantic_fields__"):  # It is `BaseModel` itself.
            return {}
        try:
            cls.model_rebuild(_types_namespace=self._names)
        except NameError as error:
            raise self._unresolved(cls, error) from error
        own, shapes = self._inside(cls.model_config), dict[str, Shape]()
        for name, info in cls.model_fields.items():
            bare = fill(info.annotation, bound)
            hint = Annotated[bare, *info.metadata] if info.metadata else bare
            shapes[name] = wrappers.Lenient(own.of(hint))
            shapes[name].hint = hint
        return shapes

    def _inside(self, config: Any) -> "Shapes":
        bare = bool(config.get("use_enum_values"))
        if self._within is not None and self._within["use_enum_values"] == bare:
            return self
        if bare not in self._inner:
            self._inner[bare] = Shapes(self._names, self._owner, {"use_enum_values": bare})
            self._inner[bare]._inner = self._inner
        return self._inner[bare]


class Alias(Shape):
    """A named type that may refer to itself, so it is compiled on first use."""

    def __init__(self, label: str, make: abc.Callable[[], Shape], kind: object = None) -> None:
        self.label = label
        self.kind = kind
        self._make = make

    @cached_property
    def shape(self) -> Shape:
        return self._make()

    def validate(self, value: Any, origin: Origin) -> Any:
        return self.shape.validate(value, origin)

    def dump(self, value: Any, room: int, writer: Writer) -> Any:
        return self.shape.dump(value, room, writer)

    def restore(self, node: Any) -> Any:
        return self.shape.restore(node)

    def claims(self, value: Any) -> bool:
        return self.shape.claims(value)

    def wrote(self, node: Any) -> bool:
        return self.shape.wrote(node)

    def classes(self) -> list[Any] | None:
        return self.shape.classes()

    def contents(self) -> abc.Iterable[tuple[str, Shape]]:
        return [("", self.shape)]

    def member(self, key: object) -> Shape:
        return self.shape.member(key)
