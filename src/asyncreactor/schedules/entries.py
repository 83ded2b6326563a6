"""Reads and writes the states of schedules. A write fails if another has come between."""

import logging
from collections.abc import AsyncIterator

import msgspec

from asyncreactor.basics.log import log
from asyncreactor.connection.connection import Connection
from asyncreactor.errors import IncompatibleRun
from asyncreactor.journal import sealed
from asyncreactor.journal.logs import seal, unseal
from asyncreactor.schedules.state import State
from asyncreactor.stores import ops
from asyncreactor.stores.schedules import PARTITION, Load, Save, Saved

_PAGE = 500
_STATE = msgspec.msgpack.Decoder(State)


def _decode(name: str, data: bytes) -> State:
    if sealed.is_sealed(data):
        raise IncompatibleRun(f"the schedule `{name}` {sealed.problem(data)}")
    try:
        return unseal(_STATE, data, name)
    except IncompatibleRun:
        raise IncompatibleRun(
            f"the schedule `{name}` is damaged, or was stored by a later release. Delete it, and "
            "define it again."
        ) from None


class Entry:
    """One schedule as it was last read or written."""

    def __init__(self, connection: Connection, name: str, saved: Saved | None) -> None:
        self.name = name
        self.exists = saved is not None
        self._connection = connection
        self._revision = "" if saved is None else saved.revision
        self._data: bytes = b"" if saved is None else saved.data

    @classmethod
    async def read(cls, connection: Connection, name: str) -> "Entry":
        found = await connection.ask(Load(PARTITION, name, 1))
        return cls(connection, name, found[0] if found and found[0].name == name else None)

    def state(self) -> State | None:
        """A copy to change. One whose key the store has evicted is gone."""
        return _decode(self.name, self._data) if self._data else None

    async def write(self, state: State, due: int | None) -> bool:
        """`due` is when a worker should next look. Code has its own timer for what it declares."""
        data, revision = ops.Blob(seal(state)), self._connection.token()
        if state.request is None and data == self._data and not state.waiting:
            return True
        at = ops.NEVER if due is None or state.request is None or state.paused else due
        save = Save(PARTITION, self.name, self._revision, revision, at, data, bool(state.waiting))
        if written := await self._connection.send(save) == ops.OK:
            self._revision, self._data = revision, data
        return written

    async def delete(self) -> bool:
        save = Save(PARTITION, self.name, self._revision, self._connection.token(), ops.NEVER)
        return await self._connection.send(save) == ops.OK


async def some_states(connection: Connection, first: str, limit: int) -> dict[str, State | str]:
    """By name, from `first` on. In place of one that cannot be read, it gives the reason."""
    found: dict[str, State | str] = {}
    for saved in await connection.ask(Load(PARTITION, first, limit)):
        try:
            found[saved.name] = _decode(saved.name, saved.data)
        except IncompatibleRun as error:
            found[saved.name] = str(error)
    return found


async def every_state(connection: Connection) -> AsyncIterator[tuple[str, State]]:
    first = ""
    while page := await some_states(connection, first, _PAGE):
        for name, state in page.items():
            if isinstance(state, str):
                log(logging.WARNING, "schedule_unreadable", schedule=name, problem=state)
            else:
                yield name, state
            first = name + " "  # The first printable character.
