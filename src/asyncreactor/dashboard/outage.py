"""Answers within seconds when the store does not, where an operation would keep trying."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from asyncreactor.connection.connection import Connection
from asyncreactor.errors import StoreUnavailable
from asyncreactor.inspection.namespace import ask_all
from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Unreachable

T = TypeVar("T")

#: Seconds for which the store may leave the smallest question unanswered.
SILENCE = 1.5
_TICK = 0.25


async def ping(connection: Connection) -> None:
    partitions = range(connection.store.partitions)
    await ask_all(connection, [ops.Scan(number, [], "", "", 0) for number in partitions])


async def unless_silent(connection: Connection, reading: Coroutine[Any, Any, T]) -> T:
    """A large read takes as long as it needs, provided that the store answers others meanwhile."""
    task = asyncio.ensure_future(reading)
    probe: asyncio.Future[None] | None = None
    silent = 0.0
    try:
        # Ticks are counted, so that a busy event loop is not taken for a silent store.
        while not (await asyncio.wait([task], timeout=_TICK))[0]:
            if probe is None or (probe.done() and probe.exception() is None):
                probe, silent = asyncio.ensure_future(ping(connection)), 0.0
            elif (silent := silent + _TICK) >= SILENCE:
                raise StoreUnavailable("the store does not answer")
        return task.result()
    except Unreachable as error:
        raise StoreUnavailable(f"the store does not answer ({error})") from None
    finally:
        task.cancel()
        if probe is not None:
            probe.cancel()


async def require_the_store(connection: Connection) -> None:
    """An action that began during an outage could take effect long after its user had left."""
    try:
        await unless_silent(connection, ping(connection))
    except StoreUnavailable as error:
        raise StoreUnavailable(f"{error}, so nothing was done") from None


async def after_acting(connection: Connection, reading: Coroutine[Any, Any, T]) -> T:
    try:
        return await unless_silent(connection, reading)
    except StoreUnavailable as error:
        raise StoreUnavailable(f"{error}. The action had begun, and may take effect.") from None
