"""Which parts of each operation and reply are encrypted, and what each is bound to.

A run that was encrypted from its first commit has a *stamp*, in a log of its own: the header of
its first key, and the token that made it. Its chunks are bound to the stamp, so they fit no other
run that has had its id. A run with a stamp has nothing in the clear, and such a chunk is refused.
"""

from collections.abc import Iterable
from hashlib import blake2b

from msgspec.structs import replace

from asyncreactor.encryption.cipher import Cipher
from asyncreactor.journal import messages, sealed
from asyncreactor.journal.sealed import HEADER_SIZE
from asyncreactor.stores import ops
from asyncreactor.stores.ops import INBOX, Blob
from asyncreactor.stores.schedules import Save, Saved

STAMP = "encrypted"
#: The first format that has encrypted chunks.
_FORMAT = 2
_NOTE, _GATE, _SCHEDULE = "note", "gate", "schedule"


def _place(stamp: bytes, log: str, number: int) -> str:
    return f"chunk {stamp.hex()} {number} {log}"


def stamp_for(header: bytes, op: ops.Commit) -> bytes:
    """A repeat of the commit gives the same."""
    return header + op.token.encode()


class Sealer:
    """Makes encrypted copies of operations. The originals may be sent again."""

    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher

    def header(self, stamp: bytes) -> bytes:
        """A process that only reads keeps to the key that the others are known to have."""
        return self._cipher.header if self._cipher.encrypts else stamp[:HEADER_SIZE]

    def commit(self, op: ops.Commit, stamp: bytes) -> ops.Commit:
        encrypt, header, run_id = self._cipher.encrypt, self.header(stamp), str(op.key)
        chunks = [
            (log, number, Blob(encrypt(header, run_id, _place(stamp, log, number), data)))
            for log, number, data in op.chunks
        ]
        op = replace(op, chunks=chunks)
        if op.mail is not None:
            op.mail = self._message(run_id, op.mail, stamp)
        if op.opening is not None:
            op.opening = replace(op.opening, format=max(op.opening.format, _FORMAT))
            chunks.append((STAMP, 0, Blob(stamp)))
        elif not stamp and (chunks or op.mail):
            op.format = max(op.format or 1, _FORMAT)
        if op.release is not None and op.release.note:
            op.release = replace(op.release, note=self._note(run_id, op.release.note, header))
        return op

    def _note(self, run_id: str, note: str, header: bytes) -> str:
        """A process with the wrong key must be able to say so to one with the right key."""
        if sealed.reports_a_problem(note):
            return note
        return self._cipher.encrypt_text(header, run_id, _NOTE, note)

    def _message(self, run_id: str, message: bytes, stamp: bytes) -> Blob:
        """Its sender knows neither its number, nor that the run will not be retried meanwhile."""
        return Blob(self._cipher.encrypt(self.header(stamp), run_id, INBOX, message))

    def post(self, op: ops.Post, stamp: bytes) -> ops.Post:
        message, slot = self._message(str(op.key), op.message, stamp), op.slot
        if stamp and slot.startswith(messages.BY_ID):  # Else a sender with no key may repeat it.
            slot = messages.BY_ID + blake2b(stamp + slot.encode(), digest_size=16).hexdigest()
        return replace(op, message=message, slot=slot, format=max(op.format or 1, _FORMAT))

    def condense(self, op: ops.Condense, stamp: bytes) -> ops.Condense:
        return replace(op, message=self._message(str(op.key), op.message, stamp))

    def acquire(self, op: ops.Acquire, stamp: bytes) -> ops.Acquire:
        """The gate's id stays as it is, so all processes meet there, whatever keys they have."""
        label = self._cipher.encrypt_text(self.header(stamp), str(op.key), _GATE, op.label)
        return replace(op, label=label)

    def save(self, op: Save, stamp: bytes) -> Save:
        data = self._cipher.encrypt(self.header(stamp), op.name, _SCHEDULE, op.data or b"")
        return replace(op, data=Blob(data))


class Opener:
    """Decrypts replies in place."""

    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher

    def snapshot(self, found: ops.Snapshot, asked: Iterable[tuple[str, int]]) -> bytes:
        """Its last log is the stamp, if it has any logs. That is taken out, and given."""
        decrypt, info = self._cipher.decrypt, found.info
        if info.note:
            info.note = self._cipher.decrypt_text(info.id, _NOTE, info.note)
        if not found.logs:
            return b""
        stamp = b"".join(found.logs.pop())
        for (log, first), chunks in zip(asked, found.logs, strict=True):
            if log == STAMP:
                continue
            seen = set[bytes]()
            for index, chunk in enumerate(chunks):
                place = INBOX if log == INBOX else _place(stamp, log, first + index)
                data = decrypt(info.id, place, chunk, required=bool(stamp))
                if log == INBOX and data is not chunk:
                    data = sealed.ALTERED if chunk in seen else data  # No two are sealed alike.
                    seen.add(chunk)
                chunks[index] = Blob(data)
        return stamp

    def gates(self, found: list[ops.GateInfo]) -> None:
        for gate in found:
            gate.label = self._cipher.decrypt_text(gate.gate, _GATE, gate.label)

    def schedules(self, found: list[Saved]) -> None:
        for each in found:
            each.data = Blob(self._cipher.decrypt(each.name, _SCHEDULE, each.data, required=False))
