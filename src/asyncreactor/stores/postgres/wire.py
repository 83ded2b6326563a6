"""Values as they go to the server, and as they come back.

Text in PostgreSQL cannot hold NUL. So NUL and the character after it each become two characters,
in a way that keeps the order of texts.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

_ESCAPES = {"\0": "\1\1", "\1": "\1\2"}
_PLAIN = {escape: character for character, escape in _ESCAPES.items()}
_ESCAPE, _ESCAPED = str.maketrans(_ESCAPES), re.compile("\1[\1\2]")
_json = msgspec.json.Encoder().encode


def _escaped(value: Any) -> Any:
    if isinstance(value, str):
        return value.translate(_ESCAPE)
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    return [*map(_escaped, value)] if isinstance(value, list | tuple) else value


def dump(value: Any) -> bytes | None:
    """Bytes go as they are, a list or a dict as JSON, and the rest as text."""
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return (value.translate(_ESCAPE) if "\0" in value or "\1" in value else value).encode()
    data = _json(value)
    return _json(_escaped(value)) if b"\\u000" in data else data


def _text(data: bytes) -> str:
    text = data.decode()
    return _ESCAPED.sub(lambda found: _PLAIN[found[0]], text) if "\1" in text else text


_integer = partial(int.from_bytes, signed=True)

#: How to read a column in binary form, by the number of its type. Any other is left as bytes.
LOADERS: dict[int, Callable[[bytes], Any]] = {
    16: b"\1".__eq__,
    20: _integer,
    23: _integer,
    25: _text,
}
