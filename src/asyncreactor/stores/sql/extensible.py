"""Stored maps to which a later release may add fields, which this one must not erase."""

from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

_ORIGINAL = " original"
_encode = msgspec.msgpack.Encoder().encode
_fields = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


class Extensible(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    #: The fields that hold structs by name, each with the class of those structs.
    nested: ClassVar[Mapping[str, type[msgspec.Struct]]] = {}
    #: What it was decoded from, if that says more than its fields do. It is never stored.
    original: bytes = msgspec.field(default=b"", name=_ORIGINAL)

    def encode(self) -> bytes:
        data = _encode(self)
        if not self.original:
            return data
        fields = _with_unknown(type(self), data, self.original)
        del fields[_ORIGINAL]
        return _encode(fields)


E = TypeVar("E", bound=Extensible)


class Decoder(Generic[E]):
    def __init__(self, cls: type[E]) -> None:
        self._decode = msgspec.msgpack.Decoder(cls).decode

    def __call__(self, data: bytes) -> E:
        try:
            value = self._decode(data)
        except UnicodeDecodeError as error:  # Only later releases of msgspec wrap this.
            raise msgspec.DecodeError(str(error)) from None
        if _encode(value) != data:  # This is far cheaper than looking for unknown names.
            value.original = data
        return value


def _with_unknown(cls: type[msgspec.Struct], new: bytes, old: bytes) -> dict[str, Any]:
    """The fields of `new`, and those of `old` that `cls` does not have."""
    fields: dict[str, Any] = _fields(new)
    before: dict[str, Any] = _fields(old)
    for name, inner in getattr(cls, "nested", {}).items():
        if name in fields and name in before:
            members: dict[str, Any] = _fields(fields[name])
            earlier: dict[str, Any] = _fields(before[name])
            for key in members.keys() & earlier.keys():
                members[key] = _with_unknown(inner, members[key], earlier[key])
            fields[name] = members
    known = cls.__struct_encode_fields__
    return fields | {name: raw for name, raw in before.items() if name not in known}
