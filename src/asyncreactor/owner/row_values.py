"""What a run keeps in the application's database. All of it is written and read here."""

from typing import Any, TypeVar

import msgspec

from asyncreactor.journal import logs
from asyncreactor.owner.services import Services
from asyncreactor.stores import ops

T = TypeVar("T")

_SHORTEST_WAIT, _LONGEST_WAIT = 500, 24 * 3_600_000


def write(services: Services, run_id: str, nonce: str, place: str, content: Any) -> bytes:
    return logs.seal(content)


def read(
    services: Services,
    run_id: str,
    nonce: str,
    place: str,
    stored: bytes,
    decoder: msgspec.msgpack.Decoder[T],
) -> T:
    """Raises `IncompatibleRun`."""
    return logs.unseal(decoder, stored, f"{place}, in the application's database")


def next_sweep(services: Services, retention: int) -> int:
    """When to look whether a run is gone. A store does not say when one expires."""
    wait = _LONGEST_WAIT if retention == ops.NEVER else retention
    return services.connection.clock.now() + min(max(wait, _SHORTEST_WAIT), _LONGEST_WAIT)
