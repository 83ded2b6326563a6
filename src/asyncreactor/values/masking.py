"""Keeps secrets out of the text of errors."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any, TypeAlias, TypeVar

from asyncreactor.values import wire

T = TypeVar("T")


class SecretMark:
    def __repr__(self) -> str:
        return "secret"


Secret: TypeAlias = Annotated[T, SecretMark()]
"""Marks a parameter, field or result to be masked wherever it is shown. It is still stored."""

# Shorter texts turn up by chance, and masking them would garble the message.
_SHORTEST = 3


def secrets_in(stored: Iterable[bytes]) -> list[Any]:
    """The values marked secret in these stored values."""
    found: list[Any] = []

    def keep(body: Any) -> Any:
        found.append(body)
        return body

    decode = wire.decoder({wire.SECRET: keep})
    for raw in stored:
        with suppress(Exception):  # What cannot be decoded never reached a step either.
            decode(raw)
    return found


def scrub(text: str, secrets: Iterable[Any]) -> str:
    for secret in sorted(set(_texts(list(secrets))), key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, wire.MASK)
    return text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _texts(value.values())
    elif isinstance(value, str):
        yield from (value, repr(value)[1:-1])
    elif isinstance(value, bytes):
        yield from (value.decode(errors="replace"), repr(value)[2:-1])
    elif isinstance(value, Collection):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
