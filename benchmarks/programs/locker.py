"""Take turns at the lock, as a caller."""

from asyncreactor import Runtime
from benchmarks import locks
from benchmarks.programs.parent import Parent


async def main(parent: Parent, url: str) -> None:
    async with Runtime(url):
        parent.send("ready")
        async for name, turns, seconds in parent.requests():
            contend = getattr(locks, name)
            parent.send([(await contend.run(seconds)).unwrap() for _ in range(turns)])
