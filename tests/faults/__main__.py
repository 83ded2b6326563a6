"""Every fault at every store operation, and random sagas, on SQLite, Redis and PostgreSQL.

Stop it at any time. On the same commit, the same command goes on where it left off.
"""

import argparse
import contextlib
import functools
import gc
import itertools
import math
import multiprocessing
import signal
import sys
import time
import warnings
from pathlib import Path

from asyncreactor import DefinitionWarning
from tests.faults.backends import STORES, backend
from tests.faults.catalogue import TRIALS
from tests.faults.shards import PARTS, Records, commit, plan, play_shard


def work(options, directory, job, stop):
    """One process, with stores of its own, plays its share of the shards."""
    warnings.simplefilter("ignore", DefinitionWarning)  # Random sagas are often pointless.
    gc.freeze()
    gc.set_threshold(50_000)
    records, deadline = Records(directory), time.monotonic() + options.minutes * 60
    shards = plan(options.parts, options.stores, options.seed)
    past_the_sweep = 2 * len(TRIALS) * len(options.stores)
    with contextlib.ExitStack() as stack:
        opened = functools.cache(lambda store: stack.enter_context(backend(store)))
        turns = {part: itertools.cycle(range(options.jobs)) for part in PARTS}
        for at, shard in enumerate(shards):
            spare = shard.part == "random" and records.reach(options.faults, options.sagas)
            if stop.value or time.monotonic() > deadline or (spare and at > past_the_sweep):
                break
            if next(turns[shard.part]) == job and not spare and shard not in records:
                record = play_shard(shard, opened(shard.store), lambda: stop.value)
                if stop.value:  # It is unfinished, and the signal may have ended its server.
                    break
                records.add(record)
                so_far = f"{records.faults():,} faults, {len(records.sagas['in all']):,} sagas"
                print(f"{shard} {'FAILED' if record['failures'] else 'passed'}: {so_far}")


def main():
    parser = argparse.ArgumentParser(prog="nox -s faults --", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=1_000_000, help="random sagas go on until this many")
    add("--sagas", type=int, default=100_000, help="and until this many different ones")
    add("--minutes", type=float, default=math.inf, help="begin no shard after this long")
    add("--jobs", type=int, default=1, help="how many processes")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--stores", nargs="+", choices=STORES, default=STORES)
    add("--seed", type=int, default=1, help="chooses the random sagas")
    add("--records", type=Path, default=Path(".faults"), help="has a folder for each commit")
    add("--report", action="store_true", help="only print the counts so far")
    options = parser.parse_args()
    directory, fork = options.records / commit(), multiprocessing.get_context("fork")
    sys.stdout.reconfigure(line_buffering=True)
    # A flag for all the jobs, as a trial would take a KeyboardInterrupt for an abort.
    stop = fork.RawValue("b", False)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(stop, "value", True))
    jobs = [
        fork.Process(target=work, args=(options, directory, job, stop), daemon=True)
        for job in range(0 if options.report else options.jobs)
    ]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    records = Records(directory)
    print(*records.report(), sep="\n")
    sys.exit(bool(stop.value or records.failures) or any(job.exitcode for job in jobs))


main()
