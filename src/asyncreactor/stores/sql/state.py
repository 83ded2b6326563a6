"""What the `state` column of a run holds."""

from typing import ClassVar

import msgspec

from asyncreactor.stores.ops import NEVER, Seen
from asyncreactor.stores.sql.extensible import Extensible

#: Status, attention, due, expires and helping.
Columns = tuple[str, bool, int | None, int | None, bool]


class Board(msgspec.Struct):
    total: int
    next: int = 0
    open: bool = True
    #: Each token's latest draw: which one it was, and what it got.
    draws: dict[str, tuple[int, int]] = {}

    @property
    def wanted(self) -> bool:
        return self.open and self.next < self.total


class Helper(msgspec.Struct):
    board: str
    ends: int
    seq: int = 0


class Run(Extensible):
    nested: ClassVar = {"boards": Board, "helpers": Helper}

    id: str
    format: int
    reactor: str
    queue: str
    born: str
    token: str
    #: When the lease ends, or 0 once it is released.
    ends: int
    created: int
    updated: int
    epoch: int
    number: int = 0
    status: str = ""
    seq: int = 0
    stale: bool = False
    #: The token before this one, if it let go by itself.
    released: str = ""
    due: int = NEVER
    kept: bool = False
    retention: int = NEVER
    expires: int = NEVER
    mail: int = 0
    heard: int = 0
    attention: bool = False
    note: str = ""
    #: The table of labels has marks for it.
    marked: bool = False
    nudged: list[str] = msgspec.field(default_factory=list)
    watchers: list[str] = msgspec.field(default_factory=list)
    boards: dict[str, Board] = msgspec.field(default_factory=dict)
    helpers: dict[str, Helper] = msgspec.field(default_factory=dict)
    #: The helpers whose lease was taken away.
    revoked: list[str] = msgspec.field(default_factory=list)
    #: Where the inbox now begins, and how many of its messages were counted.
    condensed: int = 0
    letters: int = 0
    #: Its failure has been counted.
    failed: bool = False

    def is_as(self, seen: Seen | None) -> bool:
        return seen is None or tuple(seen) == (self.created, self.updated, self.epoch, self.status)

    @property
    def position(self) -> str:
        return f"{self.created:013}{self.id}"

    def columns(self) -> Columns:
        """What the indexes know of it."""
        return (
            self.status,
            self.attention,
            None if self.due == NEVER else self.due,
            None if self.expires == NEVER else self.expires,
            bool(self.boards) and any(board.wanted for board in self.boards.values()),
        )
