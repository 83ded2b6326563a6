"""Run many sagas with a stalled listener and a short retention, and report what stays."""

import asyncio
import math
import os

from asyncreactor import Runtime
from benchmarks.contenders.ours import Ours
from benchmarks.harness.machine import resident_megabytes
from benchmarks.programs.parent import Parent
from benchmarks.workloads import Sizes, throughput

LEASE_TTL = 3


async def stalled(event: object) -> None:
    await asyncio.Future()


async def main(parent: Parent, url: str, runs: int) -> None:
    readings = []
    async with Runtime(url, listeners=[stalled], retention=0.5, lease_ttl=LEASE_TTL):
        for _ in range(2):
            await throughput(Ours().saga, Sizes(concurrent_sagas=runs // 2, seconds=math.inf))
            await asyncio.sleep(LEASE_TTL)  # Long enough for the runs to expire and be tidied.
            readings.append([resident_megabytes(os.getpid()), len(asyncio.all_tasks())])
    parent.send(readings)
