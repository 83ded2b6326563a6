"""What an operator can do to a gate."""

from asyncreactor.errors import InvalidInput
from asyncreactor.execution.host import Host
from asyncreactor.inspection import WORKERS
from asyncreactor.stores import ops

_MOST_HOLDERS = 1000


async def _holders(host: Host, gate: str) -> list[str]:
    found = await host.link.ask(ops.Gates(str(gate), _MOST_HOLDERS)) if gate != WORKERS else []
    if not found:
        raise InvalidInput(
            f"no gate that is in use has the id {gate!r}. runtime.gates() lists them."
        )
    return [entry.holder for entry in found[0].entries if entry.granted]


async def _leave(host: Host, op: ops.Leave) -> None:
    for run_id in await host.link.send(op):
        await host.rouse(run_id, "")


async def skip(host: Host, gate: str) -> None:
    for holder in await _holders(host, gate):
        await _leave(host, ops.Leave(gate, holder, ops.OPERATOR))


async def reset(host: Host, gate: str) -> None:
    await _holders(host, gate)
    await _leave(host, ops.Leave(gate, " ", ops.OPERATOR, mark=0))
