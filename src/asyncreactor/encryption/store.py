"""Stands before a store, so that it never sees the user's values."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

from msgspec.structs import replace

from asyncreactor.encryption.cipher import Cipher
from asyncreactor.encryption.operations import STAMP, Opener, Sealer, stamp_for
from asyncreactor.journal import messages, sealed
from asyncreactor.stores import ops
from asyncreactor.stores.protocol import Executor, Lane
from asyncreactor.stores.schedules import Load, Save

#: A lease that is lost is never heard of again. Forgetting a live one costs only a read.
_MOST_LEASES = 50_000


class EncryptingStore:
    """With `encrypt=False`, it still encrypts for a run with a stamp, and a sealed schedule."""

    def __init__(self, store: Executor, cipher: Cipher) -> None:
        self._store = store
        self._cipher = cipher
        self._sealer, self._opener = Sealer(cipher), Opener(cipher)
        #: By token, the stamp of each run that this process has. It may be empty.
        self._stamps: dict[str, bytes] = {}

    async def execute(
        self, batch: Sequence[ops.Op[Any]], lane: Lane, timeout: float
    ) -> tuple[int | None, list[Any]]:
        stamps = [self._known_stamp(op) for op in batch]
        if None not in stamps:
            return await self._execute(batch, stamps, lane, timeout)
        began = monotonic()
        failed = await self._read_stamps(batch, stamps, lane, timeout)
        now, replies = None, list[Any]()
        if rest := [index for index in range(len(batch)) if index not in failed]:
            left = max(timeout - (monotonic() - began), timeout / 10)
            now, replies = await self._execute(
                [batch[index] for index in rest], [stamps[index] for index in rest], lane, left
            )
        answered = failed | dict(zip(rest, replies, strict=True))
        return now, [answered[index] for index in range(len(batch))]

    def _known_stamp(self, op: ops.Op[Any]) -> bytes | None:
        """`None` means that the store must be asked. It is empty where it does not matter."""
        encrypts = self._cipher.encrypts
        if isinstance(op, ops.Commit) and op.opening is not None:
            if encrypts:
                return stamp_for(self._cipher.header, op)
            return b"" if op.opening.replaces is None else None
        if isinstance(op, ops.Commit | ops.Condense):
            return self._stamps.get(op.token)
        if isinstance(op, ops.Post):
            return b"" if encrypts and not op.slot.startswith(messages.BY_ID) else None
        if isinstance(op, Save) or (isinstance(op, ops.Acquire) and op.run):
            return b"" if encrypts else None
        return b""

    async def _read_stamps(
        self, batch: Sequence[ops.Op[Any]], stamps: list[bytes | None], lane: Lane, timeout: float
    ) -> dict[int, Exception]:
        """Fill in those that are unknown. Gives the store's errors, for those that still are."""
        unknown = [index for index, stamp in enumerate(stamps) if stamp is None]
        questions = [_question(batch[index]) for index in unknown]
        _, replies = await self._store.execute(questions, lane, timeout)
        failed = {}
        for index, reply in zip(unknown, replies, strict=True):
            if isinstance(reply, Exception):
                failed[index] = reply
            else:
                stamps[index] = _stamp_in(reply, batch[index])
        return failed

    async def _execute(
        self,
        batch: Sequence[ops.Op[Any]],
        stamps: Sequence[bytes | None],
        lane: Lane,
        timeout: float,
    ) -> tuple[int | None, list[Any]]:
        sent = [self._sealed(op, stamp or b"") for op, stamp in zip(batch, stamps, strict=True)]
        now, replies = await self._store.execute(sent, lane, timeout)
        for op, reply in zip(batch, replies, strict=True):
            if reply and not isinstance(reply, Exception):
                self._open(op, reply)
        return now, replies

    def _sealed(self, op: ops.Op[Any], stamp: bytes) -> ops.Op[Any]:
        sealer, seals = self._sealer, bool(stamp) or self._cipher.encrypts
        if isinstance(op, ops.Commit):
            if op.release is None:
                self._remember(op.token, stamp)
            else:
                self._stamps.pop(op.token, None)
            return sealer.commit(op, stamp) if seals else op
        if isinstance(op, ops.Read) and op.logs:
            return replace(op, logs=[*op.logs, (STAMP, 0)])
        if isinstance(op, ops.Take):
            return replace(op, logs=[*op.logs, STAMP])
        if not seals:
            return op
        if isinstance(op, ops.Post):
            return sealer.post(op, stamp)
        if isinstance(op, ops.Condense):
            return sealer.condense(op, stamp)
        if isinstance(op, ops.Acquire) and op.run:
            return sealer.acquire(op, stamp)
        if isinstance(op, Save) and op.data is not None:
            return sealer.save(op, stamp)
        return op

    def _open(self, op: ops.Op[Any], reply: Any) -> None:
        if isinstance(op, ops.Read):
            self._opener.snapshot(reply, op.logs)
        elif isinstance(op, ops.Take):
            leased = bool(reply.logs)
            stamp = self._opener.snapshot(reply, [(log, 0) for log in op.logs])
            if leased:
                self._remember(op.token, stamp)
        elif isinstance(op, ops.Gates):
            self._opener.gates(reply)
        elif isinstance(op, Load):
            self._opener.schedules(reply)

    def _remember(self, token: str, stamp: bytes) -> None:
        if len(self._stamps) > _MOST_LEASES:
            self._stamps.clear()
        self._stamps[token] = stamp


def _question(op: ops.Op[Any]) -> ops.Op[Any]:
    if isinstance(op, Save):
        return Load(op.key, op.name, 1)
    return ops.Read(op.run if isinstance(op, ops.Acquire) else op.key, [(STAMP, 0)])


def _stamp_in(reply: Any, op: ops.Op[Any]) -> bytes:
    if isinstance(op, Save):
        data = reply[0].data if reply and reply[0].name == op.name else b""
        return data[: sealed.HEADER_SIZE] if sealed.is_sealed(data) else b""
    stamp = b"" if reply is None else b"".join(reply.logs[0])
    if stamp and isinstance(op, ops.Commit) and op.opening is not None:
        return stamp_for(stamp[: sealed.HEADER_SIZE], op)
    return stamp
