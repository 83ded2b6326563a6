"""Shapes of collections and unions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import GenericAlias
from typing import Any

import msgspec

from asyncreactor.values import wire
from asyncreactor.values.shape import (
    LOOSE,
    NATIVE,
    Loose,
    Mismatch,
    Shape,
    dump_items,
    dump_pairs,
    each,
    key_place,
    too_deep,
)

_ITERABLE = (list, tuple, set, frozenset, range)
_ANY_DEPTH = 200


class Items(Shape):
    """A collection of one item type. `classes` may stand as they are; others become the first."""

    def __init__(self, name: str, classes: tuple[type, ...], item: Shape) -> None:
        self.classes = classes
        self.item = item
        self.label = name if item is LOOSE else f"{name}[{item.label}]"
        self.kind = "items"
        if classes == (list,) and item.native is not None:
            self.native = GenericAlias(list, item.native)

    def dump(self, value: Any, room: int) -> Any:
        if type(value) not in self.classes:
            raise self.refuse(value)
        return dump_items(self.item, value, room)

    def load(self, value: Any) -> Any:
        if not isinstance(value, _ITERABLE + self.classes):
            raise self.refuse(value)
        cls = type(value) if type(value) in self.classes else self.classes[0]
        given: Any = value
        items = given if self.item is LOOSE else each(self.item.load, given)
        try:
            return items if type(items) is cls else cls(items)
        except TypeError:
            raise Mismatch(f"expected {self.label}, but an item is not hashable") from None

    def claims(self, value: Any) -> bool:
        return type(value) in self.classes

    def parts(self) -> Iterable[Shape]:
        return (self.item,)

    def member(self, key: object) -> Shape:
        if isinstance(key, slice):
            return self
        return self.item if key is ... or isinstance(key, int) else LOOSE


class Row(Shape):
    """A tuple, or a list, with a type for each position."""

    def __init__(self, items: Sequence[Shape], cls: Any = tuple) -> None:
        self.items = items
        self.cls = cls
        self.label = f"{cls.__name__}[{', '.join(item.label for item in items)}]"
        self.kind = "items"

    def dump(self, value: Any, room: int) -> Any:
        if type(value) is not self.cls:
            raise self.refuse(value)
        if room <= 0:
            raise too_deep()
        dumped = each(lambda pair: pair[0].dump(pair[1], room - 1), self._pairs(value))
        return wire.extend(wire.TUPLE, dumped) if self.cls is tuple else dumped

    def load(self, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            raise self.refuse(value)
        return self.cls(each(lambda pair: pair[0].load(pair[1]), self._pairs(value)))

    def _pairs(self, value: Sequence[Any]) -> Iterable[tuple[Shape, Any]]:
        if len(value) != len(self.items):
            raise Mismatch(f"expected {self.label}, got {len(value)} items")
        return zip(self.items, value, strict=True)

    def claims(self, value: Any) -> bool:
        return type(value) is self.cls

    def parts(self) -> Iterable[Shape]:
        return self.items

    def member(self, key: object) -> Shape:
        if isinstance(key, int) and -len(self.items) <= key < len(self.items):
            return self.items[key]
        return Either(self.items) if key is ... and self.items else LOOSE


class Pairs(Shape):
    def __init__(self, cls: Any, keys: Shape, values: Shape) -> None:
        self.cls = cls
        self.keys = keys
        self.values = values
        loose = keys is values is LOOSE
        self.label = cls.__name__ if loose else f"{cls.__name__}[{keys.label}, {values.label}]"
        self.kind = "pairs"
        if cls is dict and (keys is LOOSE or keys.native is str):
            self.flat = LOOSE.flat if values is LOOSE else NATIVE & {values.native}
            if keys.native is str and values.native is not None:
                self.native = GenericAlias(dict, (str, values.native))

    def dump(self, value: Any, room: int) -> Any:
        if type(value) is not self.cls:
            raise self.refuse(value)
        return dump_pairs(self.keys, self.values, value, room)

    def load(self, value: Any) -> Any:
        if type(value) is self.cls and self.keys is self.values is LOOSE:
            return value
        if not isinstance(value, Mapping):
            raise self.refuse(value)
        loaded = self.cls()
        for key, item in value.items():
            try:
                loaded[self._load_key(key)] = self.values.load(item)
            except Mismatch as error:
                raise error.under(key_place(key)) from error.__cause__
        return loaded

    def _load_key(self, key: Any) -> Any:
        try:
            return self.keys.load(key)
        except Mismatch:
            if isinstance(key, str):  # JSON writes every key as text.
                with suppress(msgspec.DecodeError):
                    return self.keys.load(msgspec.json.decode(key))
            raise

    def claims(self, value: Any) -> bool:
        return type(value) is self.cls

    def parts(self) -> Iterable[Shape]:
        return self.keys, self.values

    def member(self, key: object) -> Shape:
        return self.values


class Keyed(Shape):
    """A dict with a type for each key. Keys that it does not declare are kept, loosely."""

    def __init__(self, label: str, fields: dict[Any, Shape], required: Iterable[Any]) -> None:
        self.label = label
        self.fields = fields
        self.required = frozenset(required)
        self.kind = "pairs"

    def dump(self, value: Any, room: int) -> Any:
        if type(value) is not dict:
            raise self.refuse(value)
        if room <= 0:
            raise too_deep()
        dumped = self._convert(value, "dump", room - 1)
        if all(type(key) is str for key in dumped):
            return dumped
        return wire.extend(wire.PAIRS, [(LOOSE.dump(k, room), v) for k, v in dumped.items()])

    def load(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise self.refuse(value)
        return self._convert(value, "load")

    def _convert(self, value: Mapping[Any, Any], how: str, *extra: int) -> dict[Any, Any]:
        for key in sorted(self.required - value.keys(), key=str):
            raise Mismatch("this required key is missing", key_place(key))
        converted = {}
        for key, item in value.items():
            try:
                converted[key] = getattr(self.member(key), how)(item, *extra)
            except Mismatch as error:
                raise error.under(key_place(key)) from error.__cause__
        return converted

    def claims(self, value: Any) -> bool:
        return type(value) is dict and self.required <= value.keys() <= self.fields.keys()

    def exact(self) -> bool:
        return True

    def member(self, key: object) -> Shape:
        return LOOSE if isinstance(key, slice) else self.fields.get(key, LOOSE)


class Mixed(Loose):
    """Plain data with instances of some known classes in it, such as a constant."""

    def __init__(self, known: dict[type, Shape]) -> None:
        self.known = known

    def dump(self, value: Any, room: int) -> Any:
        shape = self.known.get(type(value))
        return super().dump(value, room) if shape is None else shape.dump(value, room)

    def load(self, value: Any) -> Any:
        if type(value) is dict:
            return {self.load(key): self.load(item) for key, item in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(self.load, value))
        return next((s.load(value) for s in self.known.values() if s.claims(value)), value)

    def member(self, key: object) -> Shape:
        return self


class Either(Shape):
    """A union. Any alternatives may be mixed, because the stored form says which one it was."""

    def __init__(self, options: Sequence[Shape]) -> None:
        self.options = options
        self.label = " | ".join(dict.fromkeys(option.label for option in options))
        kinds = Counter(option.kind for option in options)
        self._tagged: dict[str, Shape] = {}
        for option in options:
            if option.kind is not None and kinds[option.kind] > 1:
                tag = f"|{option.label}"
                while tag in self._tagged:
                    tag += "'"
                self._tagged[tag] = option
        self._tags = {option: tag for tag, option in self._tagged.items()}

    def dump(self, value: Any, room: int) -> Any:
        option, dumped = self._first(value, "dump", room)
        tag = self._tags.get(option)
        return dumped if tag is None else wire.extend(wire.NAMED, [tag, dumped])

    def load(self, value: Any) -> Any:
        if type(value) is wire.Named and value.name.startswith("|"):
            option = self._tagged.get(value.name)
            return (option or self).load(value.value)
        if self._tagged and isinstance(value, list | tuple | dict | set | frozenset):
            # `["1.5"]` is a `list[str]` as it stands, though it would convert to a `list[Decimal]`.
            with suppress(Mismatch):
                return self._first(value, "dump", _ANY_DEPTH)[0].load(value)
        return self._first(value, "load")[1]

    def _first(self, value: Any, how: str, *extra: int) -> tuple[Shape, Any]:
        errors = []
        claimed = [option for option in self.options if option.claims(value)]
        if type(value) is dict:  # It is a dict as it stands, though it would convert to a class.
            claimed.sort(key=lambda option: option.kind != "pairs")
        for option in (*claimed, *(o for o in self.options if o not in claimed)):
            try:
                return option, getattr(option, how)(value, *extra)
            except Mismatch as error:
                errors.append(error)
        deepest = max(errors, key=lambda error: len(error.place))
        if deepest.place or claimed:
            raise errors[0] if claimed else deepest
        raise self.refuse(value)

    def claims(self, value: Any) -> bool:
        return any(option.claims(value) for option in self.options)

    def parts(self) -> Iterable[Shape]:
        return self.options

    def member(self, key: object) -> Shape:
        found = [shape for o in self.options if (shape := o.member(key)) is not LOOSE]
        return LOOSE if not found else found[0] if len(found) == 1 else Either(found)
