"""Makes small, mean changes to a valid input."""

from contextlib import suppress

import msgspec
from msgspec.msgpack import Ext, decode, encode

AWKWARD = [
    *"\0\n\t\x1f\x7f \"'\\%{}[]().,:;/?&=@#~*-+!$_",
    *("\ud800", "é", "İ", "²", "٣", "℀", "\u2028", "🙂", "%00", "%ff", "..", "[]"),
    *("0", "-1", "00", "1e9", "nan", "inf", "65536", "9" * 10, "9" * 20, "9" * 5000),
]
NUMBERS = [0, 1, -1, 2, 3, 7, 255, 10**6, 2**31, 10**13, 10**15, 2**63 - 1, -(2**63), 2**64 - 1]
ATOMS = [None, True, 1.5, float("nan"), float("inf"), "", "a", b"", b"\xc1", b"\x90", [], {}, [[]]]


def text(random, seeds, words=()):
    """One of `seeds` after a few edits, some of which put in one of `words`."""
    made = random.choice(seeds)
    for _ in range(random.choice([1, 1, 1, 2, 2, 3, 6])):
        start = random.randint(0, len(made))
        end = start + random.choice([0, 0, 0, 1, 1, 2, 5, 30])
        other, roll = random.choice(seeds), random.random()
        if roll < 0.02:  # Long enough to show up a parser that takes quadratic time.
            piece = (made[start:end] or random.choice(AWKWARD))[:4] * 20_000
        elif roll < 0.15:
            piece = other[random.randint(0, len(other)) :]
        elif roll < 0.3:
            piece = ""
        else:
            piece = random.choice(words if words and roll < 0.65 else AWKWARD)
        made = made[:start] + piece + made[end:]
    return made


def raw(random, data):
    """Other bytes, with no regard for what they mean."""
    at = random.randint(0, len(data))
    piece = random.choice(
        [b"", random.randbytes(1), random.randbytes(4), b"\xdd\xff\xff\xff\xff", b"\x91" * 5000]
    )
    return data[:at] + piece + data[at + random.choice([0, 1, 1, 4, len(data)]) :]


def packed(random, data):
    """MessagePack with one part changed, which may lie in MessagePack within it."""
    if random.random() < 0.85:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            return encode(_changed(random, decode(data)))
    return raw(random, data)


def _changed(random, node):
    roll = random.random()
    if roll < 0.06:
        return random.choice([*ATOMS, *NUMBERS, [node], Ext(random.randrange(20), encode(node))])
    if isinstance(node, dict) and node:
        key = random.choice(list(node))
        rest = {name: item for name, item in node.items() if name != key}
        if roll < 0.3:
            return rest | ({} if roll < 0.18 else {_key(random, key): node[key]})
        return node | {key: _changed(random, node[key])}
    if isinstance(node, list) and node:
        at = random.randrange(len(node))
        edits = [[], [node[at]] * 2, [random.choice(node)]]
        middle = random.choice(edits) if roll < 0.2 else [_changed(random, node[at])]
        return [*node[:at], *middle, *node[at + 1 :]]
    if isinstance(node, Ext):
        if roll < 0.2:
            return Ext(random.randrange(20), node.data)
        return Ext(node.code, packed(random, bytes(node.data)))
    if isinstance(node, bytes):
        return packed(random, node)
    if isinstance(node, bool):
        return not node
    if isinstance(node, int):
        return random.choice([*NUMBERS, node // 2, max(node - 1, 0), random.randrange(72)])
    if isinstance(node, str):
        return text(random, [node], ["[0]", ".a"]).encode(errors="replace").decode()
    return random.choice(ATOMS + NUMBERS)


def _key(random, key):
    return random.choice([0, None, "", f"{key}x"])
