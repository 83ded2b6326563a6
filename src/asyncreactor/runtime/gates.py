"""What an operator can do to a gate."""

import asyncio

from asyncreactor.errors import InvalidInput
from asyncreactor.execution.gates.ticket import RATE
from asyncreactor.execution.host import Host
from asyncreactor.inspection import WORKERS
from asyncreactor.stores import ops

_MOST_ENTRIES = 1000


async def _entries(host: Host, gate: str) -> list[ops.Entry]:
    found = await host.link.ask(ops.Gates(str(gate), _MOST_ENTRIES)) if gate != WORKERS else []
    if not found:
        raise InvalidInput(
            f"no gate that is in use has the id {gate!r}. runtime.gates() lists them."
        )
    return found[0].entries


async def _leave(host: Host, op: ops.Leave) -> None:
    for run_id in await host.link.send(op):
        await host.rouse(run_id, "")


async def skip(host: Host, gate: str) -> None:
    for entry in await _entries(host, gate):
        if entry.granted:
            await _leave(host, ops.Leave(gate, entry.holder, ops.OPERATOR))


async def reset(host: Host, gate: str) -> None:
    entries = await _entries(host, gate)
    await _leave(host, ops.Leave(gate, " ", ops.OPERATOR, mark=0))
    if gate.startswith(RATE):  # Its waiters sleep until turns that the charges had put off.
        await asyncio.gather(*(host.rouse(entry.run, entry.holder) for entry in entries))
