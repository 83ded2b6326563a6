"""What a store must offer."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from asyncreactor.stores.ops import Op

#: Each lane has its own connection, so that no load on one can delay another.
Lane = Literal["write", "read", "heartbeat"]

#: The hint channel of workers. A runtime's own channel is its address.
WORK = "work"


class Unreachable(Exception):
    """The store did not confirm an operation, which may or may not have been applied."""


class Refused(Unreachable):
    """The server does not allow it, so trying again at once is of no use."""


class Damaged(Exception):
    """What the store holds for this one operation is not what it should be."""


class TooLong(Damaged):
    """The store cannot hold a name that this one operation has."""


class CredentialProvider(Protocol):
    """The shape of redis-py's class of this name, which is slow to import."""

    def get_credentials(self) -> tuple[str] | tuple[str, str]:
        """The password that is valid now, or the user and the password."""


class Executor(Protocol):
    async def execute(
        self, ops: Sequence[Op[Any]], lane: Lane, timeout: float
    ) -> tuple[int | None, list[Any]]:
        """Apply each operation atomically, in one round trip. Every one is safe to repeat.

        Returns the store's time in milliseconds, if it gave that, and a reply for each operation.
        A reply may be an `Unreachable` or a `Damaged`. A lane takes one call at a time.
        """


class Store(Executor, Protocol):
    #: Known once the store is open.
    partitions: int

    async def open(self) -> int:
        """Connect, and return the store's time. Raises `Unreachable`."""

    async def close(self) -> None: ...

    async def listen(self, channel: str, deliver: Callable[[str], None]) -> None:
        """Deliver a channel's hints until cancelled or `Unreachable`. An empty one comes first.

        Raises `Refused` if the server does not let this user have them.
        """

    async def diagnose(self) -> dict[str, str]:
        """The server's version, and the settings that decide what it can lose."""


def redact(url: str) -> str:
    """A store URL without its passwords."""
    url = re.sub(r"^((?:[^/]*//)?(?:[^:/@]*:(?!//))?).*@", r"\1***@", url, flags=re.DOTALL)
    return re.sub(r"(?i)([?&][\w-]*password=)[^&]*", r"\1***", url)
