"""Fuzz what the library parses: `python -m tests.fuzz --times 100 urls cron`."""

import argparse
import asyncio
import logging
import sys
import tempfile
import warnings
from pathlib import Path

from tests.fuzz.bench import Bench
from tests.fuzz.running import fuzz
from tests.fuzz.targets import TARGETS


async def main(options, folder):
    failed = False
    async with Bench(folder) as bench:
        for name in options.targets or TARGETS:
            count = round(TARGETS[name].quick * options.times)
            tally = await fuzz(TARGETS[name], range(options.first, options.first + count), bench)
            print(f"{name}: {count:,} inputs, {dict(tally.counts)}", flush=True)
            for place, case in tally.faults.items():
                print(f"  {place}: {case}", flush=True)
            failed |= bool(tally.faults)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: {' '.join(TARGETS)}")
    parser.add_argument("--times", type=float, default=1, help="a multiple of the daily count")
    parser.add_argument("--first", type=int, default=0, help="the number of the first input")
    logging.disable()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(parser.parse_args(), Path(folder))))
