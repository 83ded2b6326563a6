"""Checks of options that many definitions share."""

import difflib
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from asyncreactor.errors import DefinitionError, InvalidInput

Duration: TypeAlias = float | timedelta

#: A century: far enough to mean "never", near enough to stay exact in every store.
FOREVER = 100 * 365 * 86_400.0

_PATH_SYNTAX = ".[]~#@$/"
_LONGEST_ZONE = 100


class _NoDefault:
    def __repr__(self) -> str:
        return "<no default>"


NO_DEFAULT: Any = _NoDefault()
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def seconds(value: object, what: str, *, zero: bool = True) -> float:
    number: Any = value.total_seconds() if isinstance(value, timedelta) else value
    numeric = isinstance(number, int | float) and not isinstance(number, bool)
    if numeric and (number > 0 or (zero and number == 0)):
        return float(min(number, FOREVER))
    least = "zero or more" if zero else "more than zero"
    raise DefinitionError(f"{what} must be {least} seconds, or a timedelta, not {value!r}")


def optional_seconds(value: object, what: str, *, zero: bool = True) -> float | None:
    return None if value is None else seconds(value, what, zero=zero)


def count(value: object, what: str, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise DefinitionError(f"{what} must be a whole number, {least} or more, not {value!r}")
    return value


def optional_count(value: object, what: str, least: int = 1) -> int | None:
    return None if value is None else count(value, what, least)


def one_of(value: object, allowed: tuple[object, ...], what: str) -> None:
    if value not in allowed:
        raise DefinitionError(f"{what} must be {' or '.join(map(repr, allowed))}, not {value!r}")


def zone(name: object, what: str) -> str:
    """The name of a time zone that this machine knows."""
    with suppress(KeyError, ValueError, OSError):
        if isinstance(name, str) and len(name) <= _LONGEST_ZONE and ZoneInfo(name):
            return name
    raise DefinitionError(f"{what} needs a time zone such as 'Europe/Lisbon', not {name!r:.200}")


def is_unicode(text: str) -> bool:
    """A lone surrogate cannot be encoded, so no store can take it."""
    return _SURROGATE.search(text) is None


def run_id(given: object, longest: int) -> str:
    if not (isinstance(given, str) and given and is_unicode(given)):
        raise InvalidInput(f"a run id is text that is not empty, not {given!r:.100}")
    if len(given) > longest:
        raise InvalidInput(
            f"a run id has at most {longest} characters, and this one has {len(given):,} "
            "(see Runtime(max_id_length=))"
        )
    return given


def label(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.isprintable() or not 0 < len(value) <= 256:
        raise DefinitionError(f"{what} must be 1 to 256 printable characters, not {value!r}")
    return value


def node_name(value: object, what: str) -> str:
    name = label(value, what)
    if any(character in _PATH_SYNTAX for character in name):
        raise DefinitionError(
            f"{what} is part of a path, so {name!r} cannot have any of {_PATH_SYNTAX} in it"
        )
    return name


def suggest(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean `{nearest[0]}`?"
    return f"It has: {', '.join(names[:20])}." if names else "It has none."
