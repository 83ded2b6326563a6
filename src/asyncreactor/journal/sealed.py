"""How encrypted data looks to a process that cannot open it, and what that process says of it."""

import re
import zlib

#: MessagePack never uses this byte, so nothing that is stored in the clear begins with it.
MAGIC = b"\xc1"
_SCHEME = b"\x01"
KEY_ID_SIZE, HEADER_SIZE = 6, 10

#: These take the place of a chunk that must not be believed. They are never stored.
ALTERED, IN_THE_CLEAR = MAGIC + b"\0altered", MAGIC + b"\0in the clear"

#: Begins encrypted text, which goes on in base64.
TEXT_PREFIX = "\x1eencrypted:"
HIDDEN = "(encrypted)"

_ALTERED = "fails authentication: it was damaged, altered or moved from another place"
_IN_THE_CLEAR = "must be encrypted, but is not: it was replaced, or stored without a key"
_NEWER = "is encrypted in a way that only a later release reads"
_LACKS = "is encrypted with the key {}, which this process does not have"
_PROBLEMS = "|".join([_ALTERED, _IN_THE_CLEAR, _NEWER, _LACKS.format("[0-9a-f]+")])
_REPORT = re.compile(f"(cannot read run .+: )?its log `[^`]+` ({_PROBLEMS})")


def header(key_id: bytes, scheme: bytes = _SCHEME) -> bytes:
    """It has a checksum of its own, so that damage to it does not look like another key."""
    start = MAGIC + scheme + key_id
    return start + zlib.crc32(start).to_bytes(4)[2:]


def is_sealed(data: bytes) -> bool:
    return data[:1] == MAGIC


def key_id(data: bytes) -> str | None:
    """The key that this was encrypted with, if it has a sound header."""
    found = data[2 : 2 + KEY_ID_SIZE]
    return found.hex() if data[:HEADER_SIZE] == header(found) else None


def problem(data: bytes) -> str:
    """Why sealed data was not opened, as the rest of a sentence about it."""
    if (needed := key_id(data)) is not None:
        return _LACKS.format(needed)
    if data[:HEADER_SIZE] == header(data[2 : 2 + KEY_ID_SIZE], data[1:2]):
        return _NEWER
    return _IN_THE_CLEAR if data == IN_THE_CLEAR else _ALTERED


def reports_a_problem(note: str) -> bool:
    """Whether a note only says that a log could not be opened, and so has no value in it."""
    return _REPORT.fullmatch(note) is not None


def shown(text: str) -> str:
    """A run's note or a gate's key, which may still be encrypted."""
    return HIDDEN if text.startswith(TEXT_PREFIX) else text
