"""A worker with default settings that reports what its steps have done."""

from asyncreactor import Runtime, Worker
from benchmarks import sagas
from benchmarks.contenders import ours
from benchmarks.programs.parent import Parent
from benchmarks.work import tally

REACTORS = [ours.saga, sagas.distributed, sagas.stamped, sagas.counted, sagas.sleeper]


async def main(parent: Parent, url: str) -> None:
    async with Runtime(url, reactors=REACTORS) as runtime, Worker(runtime):
        parent.send("ready")
        async for request in parent.requests():
            match request:
                case {"calls": name}:
                    parent.send(sagas.calls[name])
                case {"reset": elements}:
                    tally.reset(elements)
                    parent.send("reset")
                case "applied":
                    parent.send(list(tally.applied))
