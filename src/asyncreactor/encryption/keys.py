"""Makes keys, and reads those that a runtime is given. No error here quotes one."""

import base64
import os
import re
from collections.abc import Iterable
from typing import TypeAlias

from asyncreactor.errors import DefinitionError

VARIABLE = "ASYNCREACTOR_KEYS"
_SIZE = 32
_IN_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{43}=?")

Keys: TypeAlias = Iterable[bytes | str] | bytes | str


def new_key() -> str:
    return base64.b64encode(os.urandom(_SIZE)).decode()


def checked_keys(given: Keys | None) -> list[bytes]:
    """`None` stands for those in the environment. One text may have several, between commas."""
    source = "keys="
    if given is None:
        source, given = VARIABLE, os.environ.get(VARIABLE, ())
    if isinstance(given, str):
        given = given.split(",")
    elif isinstance(given, bytes | bytearray):
        given = [given]
    elif not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        raise DefinitionError(
            f"keys= takes a list, whose first key encrypts, not a {type(given).__name__}"
        )
    return [_checked(key, f"key {number} of {source}") for number, key in enumerate(given, 1)]


def _checked(key: object, what: str) -> bytes:
    if isinstance(key, bytes | bytearray):
        if len(key) == _SIZE:
            return bytes(key)
        text, found = key.decode("latin-1"), f"has {len(key)} bytes"
    elif isinstance(key, str):
        text, found = key, f"is other text, of {len(key)} characters"
    else:
        text, found = "?", f"is a {type(key).__name__}"
    if _IN_BASE64.fullmatch(text := text.strip()):
        return base64.urlsafe_b64decode(text[:43] + "=")
    raise DefinitionError(
        f"a key is {_SIZE} random bytes, or those in base64, but {what} "
        f"{found if text else 'is empty'}. Make one with `asyncreactor keys new`."
    )
