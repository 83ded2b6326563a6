"""Reports, outcomes and stored values as plain JSON data, and the JSON that operators write."""

import dataclasses
import json
import math
from collections import Counter
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec

from asyncreactor.errors import Fail, RecordedError


class RecordedFail(RecordedError):
    """A `Fail` in a report, which also has its traceback."""

    code: str | int | None = None
    details: Any = None


def to_data(thing: Any) -> Any:
    """Only dicts with text keys, lists, text, finite numbers, booleans and `None`.

    It is for showing: what JSON cannot say becomes text. It masks nothing, so give it reports,
    whose secrets are masked already.
    """
    match thing:
        case Enum():
            return to_data(thing.value)
        case None | bool() | str():
            return thing
        case int():
            # Python refuses to write a huge integer in decimal.
            return thing if thing.bit_length() < 2000 else hex(thing)
        case float():
            return thing if math.isfinite(thing) else str(thing)
        case Mapping():
            return _mapping(thing)
        case list() | tuple():
            return [to_data(item) for item in thing]
        case set() | frozenset():
            return sorted((to_data(item) for item in thing), key=repr)
        case date() | time():
            return thing.isoformat()
        case timedelta() | bytes() | bytearray():
            return msgspec.to_builtins(thing)
        case BaseException():
            return _error(thing)
    if dataclasses.is_dataclass(thing):
        return {f.name: to_data(getattr(thing, f.name)) for f in dataclasses.fields(thing)}
    return str(thing)


def _mapping(thing: Mapping[Any, Any]) -> Any:
    pairs = [[to_data(key), to_data(value)] for key, value in thing.items()]
    named = {key if isinstance(key, str) else json.dumps(key): value for key, value in pairs}
    return named if len(named) == len(pairs) else pairs  # 1 and "1" would be the same key.


def _error(error: BaseException) -> dict[str, Any]:
    if isinstance(error, RecordedError):
        data = {"type": error.type_name, "message": error.message, "traceback": error.traceback}
    else:
        data = {"type": type(error).__name__, "message": str(error), "traceback": ""}
    if isinstance(error, Fail | RecordedFail):
        return data | {"code": to_data(error.code), "details": to_data(error.details)}
    return data


def from_json(text: str | bytes) -> Any:
    """What an operator wrote, with no digit or repeated key dropped. Raises `ValueError`."""
    return json.loads(text, object_pairs_hook=_object, parse_float=_number)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object. Keep one.")
    return found


def _number(text: str) -> float | Decimal:
    """A float, unless that would lose digits that were written."""
    try:
        number, exact = float(text), Decimal(text)
    except ArithmeticError:
        raise ValueError("a number's exponent is out of range") from None
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else exact
