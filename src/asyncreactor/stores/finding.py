"""The operations that find runs by label, and erase them."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

import msgspec

from asyncreactor.stores.ops import Op

#: Begins a mark. A label is `<name>=<value>`, and its name is never empty.
MARK = "="


def as_stored(labels: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in labels.items()]


def of_value(value: str) -> str:
    """What finds the runs that have this value under any name, in any case. It has no `=`."""
    return blake2b(value.strip().casefold().encode(), digest_size=8).hexdigest()


def indexed(labels: Mapping[str, str]) -> list[str]:
    """All that a run with these labels is found by."""
    return [*as_stored(labels), *dict.fromkeys(map(of_value, labels.values()))]


def by_name(stored: Iterable[str]) -> dict[str, str]:
    """The labels among these, without the marks and the digests of values."""
    parts = (label.partition("=") for label in sorted(stored))
    return {name: value for name, equals, value in parts if name and equals}


class Found(msgspec.Struct):
    positions: list[str]
    #: Every position from this one up has been looked at. It is empty if all have.
    reached: str


class Search(Op[Found]):
    """As `Scan`, for the runs that have all of `labels`. It looks at no more than `effort` runs.

    The indexes leap over each other, so one that has nearly every run costs no more than the
    smallest.
    """

    reply = Found
    labels: list[str]
    before: str
    since: str
    limit: int
    effort: int
    statuses: list[str]
    reactor: str | None = None


class Erase(Op[int]):
    """Delete a run whose `RunInfo.follows` is still this token. Otherwise it is `LOST`."""

    follows: str
