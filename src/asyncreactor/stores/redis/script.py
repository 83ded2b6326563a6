"""The Lua script, and how operations and replies are put into words for it."""

import hashlib
import itertools
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from asyncreactor.stores.ops import Blob, Op
from asyncreactor.stores.protocol import Damaged

_FILES = ("prelude", "runs", "commit", "leases", "inbox", "boards", "gates", "upkeep", "dispatch")
_LUA = files("asyncreactor.stores.redis") / "lua"
SOURCE = b"\n".join((_LUA / f"{name}.lua").read_bytes() for name in _FILES)
DIGEST = hashlib.sha1(SOURCE, usedforsecurity=False).hexdigest().encode()

_FIRST_BLOB = 4
_decode = msgspec.msgpack.Decoder().decode


@cache
def hash_tags(partitions: int) -> list[str]:
    """One tag for each partition, whose slots are evenly spread so that every shard gets a share.

    Partition `n` has the lowest number that hashes into the `n`th equal band of slots.
    """
    tags: dict[int, str] = {}
    for number in itertools.count():
        band = key_slot(b"%d" % number) * partitions // REDIS_CLUSTER_HASH_SLOTS
        tags.setdefault(band, str(number))
        if len(tags) == partitions:
            break
    return [tags[band] for band in range(partitions)]


def request(
    routed: Sequence[tuple[str, Op[Any]]], channels: bytes, *, waits: bool, load: bool
) -> bytes:
    """One call of the script, in the Redis protocol."""
    blobs: list[bytes] = []

    def set_aside(blob: Blob) -> int:
        blobs.append(blob)
        return len(blobs) - 1 + _FIRST_BLOB

    message = msgspec.msgpack.encode(routed, enc_hook=set_aside)
    # The script works out its keys. These two never exist; they route it, and since they are two,
    # a slot that is being migrated refuses it instead of showing it only some of the keys.
    anchor = routed[0][0].encode()
    call = (b"EVAL", SOURCE) if load else (b"EVALSHA", DIGEST)
    return command(
        *call, b"2", anchor + b"a", anchor + b"b", message, channels, b"%d" % waits, *blobs
    )


def command(*words: bytes) -> bytes:
    parts = [b"*%d\r\n" % len(words)]
    for word in words:
        parts += (b"$%d\r\n" % len(word), word, b"\r\n")
    return b"".join(parts)


def replies(routed: Sequence[tuple[str, Op[Any]]], response: list[bytes]) -> tuple[int, list[Any]]:
    def fetch(_: type, at: int) -> Blob:
        return Blob(response[at])

    now, wrapped = _decode(response[0])
    found: list[Any] = []
    for (_, op), reply in zip(routed, wrapped, strict=True):
        if len(reply) != 1:
            found.append(Damaged(reply[1]) if reply else None)
        elif op.reply is int:
            found.append(reply[0])
        else:
            try:
                found.append(msgspec.convert(reply[0], op.reply, dec_hook=fetch))
            except msgspec.ValidationError as error:
                found.append(Damaged(str(error)))
    return now, found
