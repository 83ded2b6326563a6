"""Keeps secrets out of the text of errors."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Annotated, Any, TypeAlias, TypeVar
from urllib.parse import unquote

from msgspec import Raw

from asyncreactor.values import wire

T = TypeVar("T")


class SecretMark:
    def __repr__(self) -> str:
        return "secret"


Secret: TypeAlias = Annotated[T, SecretMark()]
"""Marks a parameter, field or result to be masked wherever it is shown. It is still stored."""

# Shorter texts turn up by chance, and masking them would garble the message.
_SHORTEST = 3
#: The head of an extension of the type `SECRET`. Other bytes seldom look the same.
_MARK = re.compile(rb"(?:[\xd4-\xd8]|\xc7.|\xc8..|\xc9....)\x0f", re.DOTALL)
_URL_PASSWORD = re.compile(r"(?:://|,)[^/:@,\s]*:([^/@\s]+)@|[?&]password=([^&#\s]+)")

#: The latest stored values with secrets that a run's steps have read from lazy `Results`.
SECRETS_READ: ContextVar[deque[bytes]] = ContextVar("asyncreactor_secrets_read")
MOST_SECRETS_READ = 100_000


def may_hold_secrets(raw: bytes) -> bool:
    return _MARK.search(raw) is not None


def hide(raw: bytes) -> bytes:
    """A stored value, marked as a whole."""
    return raw if wire.is_secret(raw) else wire.encode(wire.extend(wire.SECRET, Raw(raw)))


def url_passwords(text: str) -> list[str]:
    return [first or second for first, second in _URL_PASSWORD.findall(text)]


def secrets_in(stored: Iterable[bytes]) -> list[Any]:
    """The values marked secret in these stored values."""
    found: list[Any] = []

    def keep(body: Any) -> Any:
        found.append(body)
        return body

    decode = wire.decoder({wire.SECRET: keep})
    for raw in filter(may_hold_secrets, stored):
        with suppress(Exception):  # What cannot be decoded never reached a step either.
            decode(raw)
    return found


def scrub(text: str, secrets: Iterable[Any]) -> str:
    for secret in sorted(set(_texts(list(secrets))), key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, wire.MASK)
    return text


def without_passwords(text: str, data: Any) -> str:
    """A message about `data`, which may quote a URL in it, or only the URL's password."""
    urls = (each for each in (text, *_texts(data)) if "://" in each)
    found = [password for url in urls for password in url_passwords(url)]
    return scrub(text, [*found, *map(unquote, found)])


def masker(secrets: Iterable[Any]) -> Callable[[bytes], bytes]:
    """A function that hides a stored value if it has one of the secrets in it, unmarked.

    Each item of a map may bring a secret, so one call must not cost more for there being many.
    """
    by_length: dict[int, set[str]] = {}
    for secret in _texts(list(secrets)):
        if len(secret) >= _SHORTEST and secret != wire.MASK:
            by_length.setdefault(len(secret), set()).add(secret)

    def mask(raw: bytes) -> bytes:
        visible = "\0".join(_texts(wire.decode_masked(raw)))
        shows = any(_has_any(visible, texts, length) for length, texts in by_length.items())
        return hide(raw) if shows else raw

    return mask


def _has_any(visible: str, texts: set[str], length: int) -> bool:
    starts = range(len(visible) - length + 1)
    if len(texts) <= len(starts):
        return any(text in visible for text in texts)
    return any(visible[start : start + length] in texts for start in starts)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _texts(value.values())
    elif isinstance(value, str):
        yield from (value, repr(value)[1:-1])
        for password in url_passwords(value) if "://" in value else ():
            yield from (password, unquote(password))
    elif isinstance(value, bytes):
        yield from (value.decode(errors="replace"), repr(value)[2:-1])
    elif isinstance(value, Collection):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
