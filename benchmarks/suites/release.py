"""Our own workloads on Redis, with this checkout and with release 0.1.0 in turn."""

import io
import subprocess
import sys
import zipfile
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import servers
from benchmarks.harness.children import child
from benchmarks.harness.environments import Unavailable
from benchmarks.harness.meter import redis_milliseconds
from benchmarks.harness.paths import ROOT, scratch
from benchmarks.options import Options
from benchmarks.orders import KINDS
from benchmarks.results import Section

RELEASE, COMMIT = "0.1.0", "2b6061a"
#: The sagas or elements in one turn. Turns are short, so that both sides meet the same machine.
COUNTS = {"A": 40, "B": 300, "C": 2_000, "D": 2_000, **dict.fromkeys(KINDS, 20)}
COUNTS |= {"step lock": 100, "reactor lock": 100}
#: Each round has new processes, since one process can be a little faster than the next.
ROUNDS, TURNS = 5, 6


class Cost(NamedTuple):
    """In seconds."""

    elapsed: float
    python: float
    redis: float


Side = Callable[[str, int], Awaitable[Cost]]


def export(directory: Path) -> Path:
    command = ["git", "archive", "--format=zip", COMMIT, "src"]
    try:
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=60, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise Unavailable(f"it needs git, and a clone that has the commit {COMMIT}") from None
    with zipfile.ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(directory)
    return directory / "src"


@asynccontextmanager
async def side(source: Path) -> AsyncIterator[Side]:
    """A process that runs this source, on an empty store."""
    with servers.redis() as url:
        async with child("release", source=str(source), url=url) as process:

            async def take_turn(workload: str, count: int) -> Cost:
                before = await redis_milliseconds(url)
                elapsed, python = await process.ask([workload, count])
                return Cost(elapsed, python, (await redis_milliseconds(url) - before) / 1000)

            yield take_turn


async def one_round(released: Path, turns: int) -> AsyncIterator[tuple[str, Cost, Cost]]:
    """Each workload's costs, now and in the release, from turns that were next to each other."""
    async with side(ROOT / "src") as new, side(released) as old:
        for workload, count in COUNTS.items():
            for each in (new, old):
                await each(workload, count // 4)  # To open connections and fill caches.
            for turn in range(turns):
                order = (old, new) if turn % 2 else (new, old)
                costs = {each: await each(workload, count) for each in order}
                yield workload, costs[new], costs[old]


def record(section: Section, workload: str, pairs: list[tuple[Cost, Cost]]) -> None:
    ratios = {
        "processor time, Python": [new.python / old.python for new, old in pairs],
        "processor time, Python and Redis": [
            (new.python + new.redis) / (old.python + old.redis) for new, old in pairs
        ],
        "elapsed time": [new.elapsed / old.elapsed for new, old in pairs],
    }
    for name, samples in ratios.items():
        section.add(f"{workload}, over {RELEASE}: {name}", samples, "x", ("at most", 1.05))


async def run(options: Options, section: Section) -> None:
    pairs: defaultdict[str, list[tuple[Cost, Cost]]] = defaultdict(list)
    rounds, turns = options.rounds(ROUNDS), 2 if options.quick else TURNS
    with scratch() as directory:
        try:
            released = export(directory)
        except Unavailable as reason:
            section.notes.append(f"**Release {RELEASE} was skipped**: {reason}.")
            return
        for number in range(rounds):
            print(f"  round {number + 1} of {rounds}", file=sys.stderr)
            async for workload, new, old in one_round(released, turns):
                pairs[workload].append((new, old))
    for workload, costs in pairs.items():
        record(section, workload, costs)
    sizes = ", ".join(f"{workload} {count:,}" for workload, count in COUNTS.items())
    section.notes += [
        f"A ratio is the median of {rounds * turns} pairs of turns, one straight after the other. "
        "Each side has a process and a Redis of its own, and both use the same dependencies.",
        f"The sagas or elements in a turn: {sizes}. The locks have 100 callers at a time.",
    ]
