"""A short cut for the commonest call: one commit that only appends to a run's logs.

The full script takes Redis about twice as long, mostly to define its functions. This one knows only
the case in which all is well. Any other answer sends the same commit to the full script, which is
safe, as a commit is applied once however often it is sent.
"""

import hashlib
from typing import Any

from asyncreactor.stores.ops import Commit, Op
from asyncreactor.stores.redis.exchange import command

SOURCE = b"""
local found = redis.call('HMGET', KEYS[1], 'token', 'seq')
if found[1] ~= ARGV[1] or found[2] ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], unpack(ARGV, 3))
return 1
"""
APPENDED = 1

_DIGEST = hashlib.sha1(SOURCE, usedforsecurity=False).hexdigest().encode()
#: Lua can pass only a few thousand arguments at once.
_MOST_CHUNKS = 200


def request(prefix: str, op: Op[Any]) -> bytes | None:
    """`None` if the operation needs the full script. The fields are those of `commit.lua`."""
    if type(op) is not Commit or len(op.chunks) > _MOST_CHUNKS:
        return None
    if op != Commit(op.key, op.token, op.seq, op.chunks):
        return None
    key = f"{prefix}run:{op.key}".encode()
    words = [key, op.token.encode(), b"%d" % (op.seq - 1), b"seq", b"%d" % op.seq]
    for log, number, chunk in op.chunks:
        field = b"#" + log.encode()
        words += (b"%d%b" % (number, field), chunk, field, b"%d" % (number + 1))
    return command(b"EVALSHA", _DIGEST, b"1", *words)
