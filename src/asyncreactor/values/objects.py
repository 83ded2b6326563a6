"""Shapes of classes with fields: dataclasses, attrs, msgspec, named tuples and pydantic."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec

from asyncreactor.values import wire
from asyncreactor.values.masking import scrub
from asyncreactor.values.scalars import Hidden
from asyncreactor.values.shape import LOOSE, Mismatch, Shape, too_deep

#: Stored beside a pydantic model's fields: those that still have their defaults.
_UNSET = "__unset__"


def _descendants(cls: type) -> Iterator[type]:
    children: list[type] = type.__subclasses__(cls)
    for child in reversed(children):
        yield child
        yield from _descendants(child)


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _secrets(shape: Shape, value: Any) -> Iterator[Any]:
    """The parts of a live or parsed value that its shape marks secret, at any depth."""
    if shape.secret:
        yield value
    elif isinstance(shape, Object) and isinstance(value, shape.cls):
        yield from _secrets(shape, shape.read(value))
    elif parts := list(shape.parts()):
        items = value.values() if isinstance(value, Mapping) else value
        for part in parts:  # An alternative or a wrapper's inside, or the shape of items.
            for inner in (value, *(items if isinstance(value, Mapping | list | tuple) else ())):
                yield from _secrets(part, inner)
    elif isinstance(value, Mapping) and shape is not LOOSE:
        for key, item in value.items():
            yield from _secrets(shape.member(key), item)


class Object(Shape):
    """An instance of `cls` or of a loaded subclass, stored as its class's name and its fields."""

    def __init__(
        self, cls: Any, fields: Callable[[], dict[str, Shape]], shape_of: Callable[[Any], Shape]
    ) -> None:
        self.cls = cls
        self.label = self.kind = cls.__name__
        self._fields = fields
        self._shape_of = shape_of

    @cached_property
    def fields(self) -> dict[str, Shape]:
        return self._fields()  # Late, because a class may refer to itself.

    def dump(self, value: Any, room: int) -> Any:
        cls = type(value)
        if cls is self.cls:
            return self._dump_as(self.label, value, room)
        if not isinstance(value, self.cls):
            raise self.refuse(value)
        shape, family = self._shape_of(cls), (self.cls, *_descendants(self.cls))
        namesakes = {_full_name(other) for other in family if other.__name__ == cls.__name__}
        if len(namesakes) > 1 and isinstance(shape, Object):
            return shape._dump_as(_full_name(cls), value, room)
        return shape.dump(value, room)

    def _dump_as(self, name: str, value: Any, room: int) -> Any:
        if room <= 0:
            raise too_deep()
        return wire.extend(wire.OBJECT, [name, self._convert(self.read(value), "dump", room - 1)])

    def load(self, value: Any) -> Any:
        if type(value) is wire.Fields:
            if value.name != self.label:
                if subclass := self._subclass(value.name):
                    value.name = subclass.__name__
                    return self._shape_of(subclass).load(value)
                if value.keys() - self.fields.keys() - {_UNSET}:  # Else it was only renamed.
                    raise self.refuse(value)
            return self.restore(self._convert(value, "load"), stored=True)
        if type(value) is self.cls:
            return self.restore(self._convert(self.read(value), "load"))
        if isinstance(value, self.cls):
            return self._shape_of(type(value)).load(value)
        return self.parse(value)

    def read(self, value: Any) -> dict[str, Any]:
        return {name: getattr(value, name) for name in self.fields if hasattr(value, name)}

    def restore(self, fields: dict[str, Any], stored: bool = False) -> Any:
        """Make an instance that has exactly these field values. `stored` ones passed its checks."""
        raise NotImplementedError

    def parse(self, value: Any) -> Any:
        """Make an instance from data that came from outside, such as parsed JSON."""
        raise NotImplementedError

    def _convert(self, fields: Mapping[str, Any], how: str, *extra: int) -> dict[str, Any]:
        converted = {}
        for name, item in fields.items():
            try:
                converted[name] = getattr(self.fields.get(name, LOOSE), how)(item, *extra)
            except Mismatch as error:
                raise error.under(f".{name}") from error.__cause__
        return converted

    def _subclass(self, name: str) -> type | None:
        found = (cls for cls in _descendants(self.cls) if name in (cls.__name__, _full_name(cls)))
        return next(found, None)

    def _scrub(self, text: str, fields: Mapping[str, Any]) -> str:
        return scrub(text, _secrets(self, fields))

    def claims(self, value: Any) -> bool:
        if type(value) is wire.Fields:
            return value.name == self.label or self._subclass(value.name) is not None
        return type(value) is self.cls or (type(value) is dict and self._knows(value))

    def _knows(self, data: dict[Any, Any]) -> bool:
        return data.keys() <= self.fields.keys()

    def exact(self) -> bool:
        return True

    def member(self, key: object) -> Shape:
        return self.fields.get(key, LOOSE) if isinstance(key, str) else LOOSE


class Record(Object):
    """A class whose `__init__` takes its fields."""

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters of `__init__` by field name: attrs drops a leading underscore."""
        aliases = {a.alias: a.name for a in getattr(self.cls, "__attrs_attrs__", ())}
        return {
            aliases.get(name, name): parameter
            for name, parameter in inspect.signature(self.cls).parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }

    @cached_property
    def _required(self) -> list[str]:
        return [name for name, p in self._parameters.items() if p.default is p.empty]

    @cached_property
    def _repeatable(self) -> bool:
        """An `InitVar` is gone once it has been used, so `__init__` cannot run a second time."""
        return all(name in self.fields for name in self._required)

    @cached_property
    def _outside_names(self) -> dict[str, str]:
        names = {parameter.name: name for name, parameter in self._parameters.items()}
        if issubclass(self.cls, msgspec.Struct):
            names |= zip(self.cls.__struct_encode_fields__, self.cls.__struct_fields__, strict=True)
        return names

    def restore(self, fields: dict[str, Any], stored: bool = False) -> Any:
        if issubclass(self.cls, tuple):
            return self._build(fields)
        is_struct = issubclass(self.cls, msgspec.Struct)
        # `__post_init__` may change a collection in place, so it gets a copy.
        lent = {n: v.copy() if type(v) in (list, dict, set) else v for n, v in fields.items()}
        try:
            value = self._build(lent) if self._repeatable else object.__new__(self.cls)
        except Mismatch:
            # A check that depends on the time must not keep an undo from its result.
            whole = stored and all(name in fields for name in self._required)
            if not whole or is_struct:  # A Struct can be made only through its checks.
                raise
            value = object.__new__(self.cls)
        # Validators have had their say. One that also converts must not convert twice.
        assign = msgspec.structs.force_setattr if is_struct else object.__setattr__
        for name, item in fields.items():
            if name in self.fields:
                assign(value, name, item)
        return value

    def parse(self, value: Any) -> Any:
        if issubclass(self.cls, tuple) and isinstance(value, list | tuple):
            if len(value) > len(self.fields):
                raise Mismatch(f"expected {self.label}, got {len(value)} items")
            value = dict(zip(self.fields, value, strict=False))
        if not isinstance(value, Mapping):
            raise self.refuse(value)
        fields: dict[Any, Any] = {
            self._outside_names.get(key, key): item for key, item in value.items()
        }
        if config := getattr(self.cls, "__struct_config__", None):
            if fields.pop(config.tag_field, config.tag) != config.tag:
                raise Mismatch(f"expected {config.tag!r}", f".{config.tag_field}")
            for name in fields.keys() - self.fields.keys() if config.forbid_unknown_fields else ():
                raise Mismatch(f"{self.label} has no such field", f".{name}")
        return self._build(self._convert(fields, "load"))

    def _build(self, fields: dict[str, Any]) -> Any:
        for name in self._required:
            if name not in fields:
                raise Mismatch("this required field is missing", f".{name}")
        arguments = {p.name: fields[n] for n, p in self._parameters.items() if n in fields}
        try:
            return self.cls(**arguments)
        except Exception as error:
            raise Mismatch(self._scrub(f"{self.label} refused it: {error}", fields)) from None

    def member(self, key: object) -> Shape:
        if issubclass(self.cls, tuple) and isinstance(key, int) and abs(key) < len(self.fields):
            return list(self.fields.values())[key]
        return super().member(key)


class Model(Object):
    """A pydantic model. Its validators run on outside data, and not again on what they made."""

    def read(self, value: Any) -> dict[str, Any]:
        fields = super().read(value) | (value.model_extra or {})
        if unset := sorted(self.fields.keys() - value.model_fields_set):
            fields[_UNSET] = unset
        return fields

    def restore(self, fields: dict[str, Any], stored: bool = False) -> Any:
        unset: Any = fields.pop(_UNSET, ())
        for name, info in self.cls.model_fields.items():
            if name not in fields and info.is_required():
                raise Mismatch("this required field is missing", f".{name}")
        return self.cls.model_construct(_fields_set=fields.keys() - set(unset), **fields)

    def parse(self, value: Any) -> Any:
        try:
            return self.cls.model_validate(value)
        except Exception as error:
            problems: Any = (
                error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": error}]
            )
            place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problems[0]["loc"])
            text = self._scrub(str(problems[0]["msg"]), value if isinstance(value, dict) else {})
            raise Mismatch(text, place) from None


class Adapted(Shape):
    """A type that only pydantic understands, such as `AnyUrl` or `SecretStr`."""

    def __init__(self, hint: Any) -> None:
        from pydantic import TypeAdapter

        self.adapter = TypeAdapter(hint)
        self.label = getattr(hint, "__name__", repr(hint))

    def dump(self, value: Any, room: int) -> Any:
        value = self.load(value)
        if hasattr(value, "get_secret_value"):
            return Hidden(LOOSE).dump(value.get_secret_value(), room)
        return LOOSE.dump(self.adapter.dump_python(value, mode="json", round_trip=True), room)

    def load(self, value: Any) -> Any:
        try:
            return self.adapter.validate_python(value)
        except ValueError:
            raise Mismatch(f"not a valid {self.label}") from None


def field_names(cls: type) -> list[str] | None:
    """The fields of a class that `Record` can store, or `None` for any other class."""
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if issubclass(cls, msgspec.Struct):
        return list(cls.__struct_fields__)
    if hasattr(cls, "__attrs_attrs__"):
        return [attribute.name for attribute in cls.__attrs_attrs__]
    return list(cls._fields) if issubclass(cls, tuple) and hasattr(cls, "_fields") else None
