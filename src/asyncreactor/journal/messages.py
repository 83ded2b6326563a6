"""What others put in a run's inbox. Tags and field order are the stored format."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import msgspec

from asyncreactor.journal.logs import seal, unseal

Wish: TypeAlias = Literal["undo", "cancel", "recover", "dismiss", "repair"]

#: A spawned run and its parent's rollback race for this slot.
BEGIN = "begin"
#: Begins the slot of a letter that has an id.
BY_ID = "id:"


class Message(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    at: int


class Request(Message, tag=1):
    wish: Wish
    reason: str = ""


class Answer(Message, tag=2):
    """What became of an interrupt. `turn` counts how often it was reset.

    It is `withdrawn` when a rival in its race is about to win.
    """

    path: str
    turn: int
    kind: Literal["resumed", "expired", "exhausted", "withdrawn"]
    payload: bytes = b""


class Rejected(Message, tag=3):
    """An invalid payload, of which nothing else is kept."""

    path: str
    turn: int


class Relay(Message, tag=4):
    """Records for the main log, from a worker that holds a page."""

    chunk: bytes


class Begun(Message, tag=5):
    """A spawned run has begun, and can no longer be withdrawn."""


class Wanted(Message, tag=6):
    """The run must stay, even if its caller gives up at a gate.

    It comes from a `start` that has joined, or from an owner whose writes met a `problem`.
    """

    problem: str = ""


class Letter(Message, tag=7):
    """A payload for the next interrupt of a name.

    `checked` names the type that its sender stored it as, and `unlike` those that it is not of.
    """

    name: str
    payload: bytes
    checked: str | None = None
    unlike: tuple[str, ...] = ()


class Bundle(Message, tag=8):
    """Stands for all the messages up to its own place, and has those that still matter."""

    kept: dict[int, bytes]


_MESSAGE: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(
    Request | Answer | Rejected | Relay | Begun | Wanted | Letter | Bundle
)


def encode(message: Message) -> bytes:
    return seal(message)


def decode(raw: bytes) -> Message:
    return unseal(_MESSAGE, raw, "inbox")


def slot(path: str, turn: int) -> str:
    """An interrupt's slot, which one answer wins."""
    return f"{turn}:{path}"


def topic(name: str) -> str:
    """What is fired when a letter comes."""
    return f"~{name}"


def numbered(chunks: Sequence[bytes], total: int) -> Iterator[tuple[int, bytes]]:
    """The latest messages of an inbox that has had `total`, each with its number from 1."""
    return enumerate(chunks, total - len(chunks) + 1)


def opened(number: int, raw: bytes) -> list[tuple[int, bytes, Message]]:
    """A message, or those in a bundle."""
    if isinstance(message := decode(raw), Bundle):
        return [(inner, kept, decode(kept)) for inner, kept in message.kept.items()]
    return [(number, raw, message)]
