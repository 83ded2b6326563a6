"""The format strings of gate keys and labels."""

import re
from collections.abc import Iterator, Mapping
from numbers import Number
from string import Formatter
from typing import Any

from asyncreactor.errors import DefinitionError

_VAST = re.compile(r"[1-9]\d{4}")


class _Bounded(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        # A width can come from an argument, and would be allocated at once.
        if isinstance(value, str | Number) and _VAST.search(format_spec):
            raise ValueError("a width or precision in a format string is at most 9,999")
        return format(value, format_spec)


_FORMATTER = _Bounded()


def fields(template: str, what: str) -> list[str]:
    """What its braces name, such as `order.lines[0]`."""
    try:
        return list(_fields(template))
    except ValueError as error:
        raise DefinitionError(
            f"{what} is not a format string ({error}). Double a brace to mean the brace itself."
        ) from None


def _fields(template: str, nested: bool = False) -> Iterator[str]:
    for _, field, spec, _ in _FORMATTER.parse(template):
        if field is not None:
            yield field
        if spec and not nested:
            yield from _fields(spec, nested=True)


def fill(template: str, values: Mapping[str, Any]) -> str:
    return _FORMATTER.vformat(template, (), values)
