"""Run a map, and die by SIGKILL half-way through it."""

import asyncio
import os
import signal

from asyncreactor import Runtime
from benchmarks.contenders import ours
from benchmarks.programs.parent import Parent
from benchmarks.work import tally


async def main(parent: Parent, url: str, run_id: str, elements: int, lease_ttl: float) -> None:
    tally.reset(elements)
    async with Runtime(url, lease_ttl=lease_ttl):
        running = asyncio.create_task(ours.fan_out.using(id=run_id).run(list(range(elements))))
        while not tally.applied[elements // 2]:
            if running.done():
                raise RuntimeError(f"the map ended early: {running.result()!r:.200}")
            await asyncio.sleep(0)
        parent.send(list(tally.applied))
        os.kill(os.getpid(), signal.SIGKILL)
