"""Open one system, say which versions it runs, then time each workload asked for."""

import importlib
from importlib.metadata import version
from typing import Any

from benchmarks.programs.parent import Parent
from benchmarks.work import tally
from benchmarks.workloads import Sizes, measure, warm_up


async def main(
    parent: Parent, module: str, url: str, sizes: dict[str, Any], step_seconds: float
) -> None:
    name, _, function = module.partition(":")
    contender = importlib.import_module(f"benchmarks.contenders.{name}")
    tally.step_seconds = step_seconds
    async with getattr(contender, function or "connect")(url) as system:
        parent.send(", ".join(f"{package} {version(package)}" for package in contender.PACKAGES))
        async for request in parent.requests():
            match request:
                case {"warm_up": workload}:
                    await warm_up(system, workload)
                    parent.send("warm")
                case {"measure": workload}:
                    parent.send(await measure(system, workload, Sizes(**sizes)))
