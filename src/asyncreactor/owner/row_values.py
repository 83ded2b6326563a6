"""What a run keeps in the application's database. All of it is written and read here."""

from typing import Any, NamedTuple, TypeVar

import msgspec

from asyncreactor.encryption.cipher import Cipher
from asyncreactor.encryption.operations import STAMP, Sealer
from asyncreactor.journal import logs
from asyncreactor.owner.services import Services
from asyncreactor.stores import ops

T = TypeVar("T")

_SHORTEST_WAIT, _LONGEST_WAIT = 500, 24 * 3_600_000


class Cell(NamedTuple):
    """Where a value lies, which it is bound to if it is encrypted.

    The `stamp` that its methods take is the run's, which is empty unless it began encrypted.
    """

    run_id: str
    nonce: str
    name: str

    @property
    def _place(self) -> str:
        return f"row {self.nonce} {self.name}"

    def write(self, cipher: Cipher, content: Any, stamp: bytes = b"") -> bytes:
        data = logs.seal(content)
        if not (cipher.encrypts or stamp):
            return data
        return cipher.encrypt(Sealer(cipher).header(stamp), self.run_id, self._place, data)

    def read(
        self, cipher: Cipher, stored: bytes, decoder: msgspec.msgpack.Decoder[T], stamp: bytes = b""
    ) -> T:
        """Raises `IncompatibleRun`."""
        data = cipher.decrypt(self.run_id, self._place, stored, required=bool(stamp))
        return logs.unseal(decoder, data, f"{self.name}, in the application's database")


async def stamp_of(services: Services, run_id: str) -> bytes:
    if not services.connection.cipher.header:
        return b""
    found = await services.connection.ask(ops.Read(run_id, [(STAMP, 0)]))
    return b"" if found is None else b"".join(found.logs[0])


def next_sweep(services: Services, retention: int) -> int:
    """When to look whether a run is gone. A store does not say when one expires."""
    wait = _LONGEST_WAIT if retention == ops.NEVER else retention
    return services.connection.clock.now() + min(max(wait, _SHORTEST_WAIT), _LONGEST_WAIT)
