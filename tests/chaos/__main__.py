"""Real workers and callers doing transfers, while their processes and their store are broken."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos import stages
from tests.chaos.ledger import storm as ledger
from tests.chaos.storm import storm

STAGES = stages.STAGES | ledger.STAGES


def listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def main():
    parser = argparse.ArgumentParser(prog="nox -s chaos --", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="how long faults go on, in all")
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults and the transfers")
    parser.add_argument("--rate", type=float, default=50, help="runs a second; half on a ledger")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    options = parser.parse_args()
    runs, faults, problems, began = Counter(), Counter(), 0, time.monotonic()
    for stage in options.stages:
        share = STAGES[stage][1] / sum(STAGES[name][1] for name in options.stages)
        directory = Path(tempfile.mkdtemp(prefix=f"chaos-{stage}-"))
        plan = {"seconds": options.minutes * 60 * share, "seed": options.seed, "rate": options.rate}
        run = ledger.storm if stage in ledger.STAGES else storm
        counts, done, wrong = asyncio.run(run(stage, directory, **plan))
        print(f"{stage}: {listed(counts)}\n  {done.total()} faults: {listed(done)}", flush=True)
        if wrong:
            print(*wrong[:20], f"{len(wrong)} problems. The logs are in {directory}", sep="\n")
        else:
            shutil.rmtree(directory)
        runs, faults, problems = runs + counts, faults + done, problems + len(wrong)
    print(f"in all: {listed(runs)}\n  {faults.total()} faults: {listed(faults)}")
    print(f"{problems} problems, {time.monotonic() - began:.0f} s")
    sys.exit(problems > 0)


main()
