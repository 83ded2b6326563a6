"""Authenticated encryption of bytes that belong to one place in one run."""

import base64
import os
from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal, TypeAlias

from asyncreactor.errors import DefinitionError, IncompatibleRun
from asyncreactor.journal import sealed
from asyncreactor.journal.sealed import HEADER_SIZE

Mode: TypeAlias = bool | Literal["strict"]

_SALT_SIZE, _NONCE_SIZE = 24, 12
_BODY = HEADER_SIZE + _SALT_SIZE


class Cipher:
    """AES-256-GCM, under a key that is derived for each message from a random salt.

    Used directly, one key would be good for only 2**32 messages: days, for a busy service.
    With no keys, `seal` and `open` pass on what is in the clear.
    """

    def __init__(self, keys: Sequence[bytes] = (), mode: Mode = True, namespace: str = "") -> None:
        if not (isinstance(mode, bool) or mode == "strict"):
            raise DefinitionError('encrypt= takes True, False or "strict". Keys go in keys=.')
        #: Whether it refuses all that is in the clear.
        self.strict = mode == "strict"
        if self.strict and not keys:
            raise DefinitionError('encrypt="strict" needs keys=, or ASYNCREACTOR_KEYS')
        self.encrypts = bool(keys and mode)
        self._namespace = namespace
        self._keys = {sealed.header(_id_of(key)): key for key in keys}
        self.key_ids = [_id_of(key).hex() for key in self._keys.values()]
        #: The header of what the first key seals. It is empty if there are no keys.
        self.header = next(iter(self._keys), b"")
        if keys:
            try:
                from cryptography.exceptions import InvalidTag
                from cryptography.hazmat.primitives.ciphers.aead import AESGCM
            except ImportError as error:
                raise ImportError(
                    "encryption keys need `cryptography`. Install asyncreactor[encryption].",
                    name=error.name,
                ) from error
            self._aead, self._invalid = AESGCM, InvalidTag

    def seal(self, run_id: str, place: str, data: bytes) -> bytes:
        """What to store for `data`, which is MessagePack. `place` names it within the run."""
        return self.encrypt(self.header, run_id, place, data) if self.encrypts else data

    def open(self, run_id: str, place: str, stored: bytes) -> bytes:
        """Raises `IncompatibleRun` if the key is lacking, or if it is not what was sealed there."""
        data = self.decrypt(run_id, place, stored, required=False)
        if sealed.is_sealed(data):
            raise IncompatibleRun(f"the value at `{place}` {sealed.problem(data)}")
        return data

    def encrypt(self, header: bytes, owner: str, place: str, data: bytes) -> bytes:
        """With the key that `header` names, or else the first."""
        header = header if header in self._keys else self.header
        salt = os.urandom(_SALT_SIZE)
        aead = self._aead(_derived(self._keys[header], salt))
        return header + salt + aead.encrypt(salt[:_NONCE_SIZE], data, self._binding(owner, place))

    def decrypt(self, owner: str, place: str, stored: bytes, required: bool) -> bytes:
        """What cannot be opened stays sealed, so that it harms only what needs it."""
        if (key := self._keys.get(stored[:HEADER_SIZE])) is None:
            if not stored or sealed.is_sealed(stored):
                return stored
            if sealed.MAGIC + stored[1:HEADER_SIZE] in self._keys:
                return sealed.ALTERED
            return sealed.IN_THE_CLEAR if required or self.strict else stored
        if len(salt := stored[HEADER_SIZE:_BODY]) < _SALT_SIZE:
            return sealed.ALTERED
        aead = self._aead(_derived(key, salt))
        try:
            return aead.decrypt(salt[:_NONCE_SIZE], stored[_BODY:], self._binding(owner, place))
        except self._invalid:
            return sealed.ALTERED

    def encrypt_text(self, header: bytes, owner: str, place: str, text: str) -> str:
        data = self.encrypt(header, owner, place, text.encode(errors="backslashreplace"))
        return sealed.TEXT_PREFIX + base64.b64encode(data).decode()

    def decrypt_text(self, owner: str, place: str, text: str) -> str:
        """Such text is only ever shown, so what cannot be opened is given back as it is."""
        if not text.startswith(sealed.TEXT_PREFIX):
            return text
        try:
            stored = base64.b64decode(text.removeprefix(sealed.TEXT_PREFIX), validate=True)
            return self.decrypt(owner, place, stored, required=True).decode()
        except ValueError:  # No UTF-8 begins as sealed data does.
            return text

    def _binding(self, owner: str, place: str) -> bytes:
        return f"{self._namespace} {len(owner)} {owner}{place}".encode(errors="surrogatepass")


def _id_of(key: bytes) -> bytes:
    return blake2b(key=key, digest_size=sealed.KEY_ID_SIZE, person=b"key id").digest()


def _derived(key: bytes, salt: bytes) -> bytes:
    return blake2b(salt, key=key, digest_size=32, person=b"message key").digest()
