"""Stream a lazy map, read it, roll it back, and report this process's time and memory."""

import os
from time import perf_counter

from asyncreactor import Runtime
from benchmarks import sagas
from benchmarks.contenders.ours import check_rolled_back
from benchmarks.harness.machine import resident_megabytes
from benchmarks.programs.parent import Parent
from benchmarks.work import tally


async def main(parent: Parent, url: str, elements: int) -> None:
    tally.reset(elements)
    async with Runtime(url):
        began = perf_counter()
        check_rolled_back(await sagas.streamed.run(elements))
        seconds = perf_counter() - began
    tally.check(rolled_back=True)
    parent.send([seconds, resident_megabytes(os.getpid(), peak=True)])
