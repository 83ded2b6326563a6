"""Transactional steps in a sandbox that has no database."""

from collections.abc import Awaitable, Callable
from typing import Any


class NoDatabase:
    """A stand-in runs as it would for any step, and a body that asks for its session fails."""

    def __init__(self, run: object) -> None:
        pass

    async def settle(self, path: str, kind: str, start: int) -> None:
        return None

    async def commit(
        self, path: str, kind: str, start: int, work: Callable[[Any], Awaitable[bytes]]
    ) -> bytes | BaseException:
        try:
            return await work(None)
        except BaseException as error:
            return error

    async def forget_turns(self, loop: str, turn: int) -> None:
        pass
