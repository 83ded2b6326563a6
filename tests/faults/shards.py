"""The long form of the fault suite, cut into shards that each leave a record of what they did."""

import gc
import hashlib
import itertools
import json
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from tests.faults.catalogue import TRIALS
from tests.faults.faulty_store import FAULTS
from tests.faults.generating import trials
from tests.faults.shapes import traits
from tests.faults.shrinking import examine, first_cause, smallest
from tests.faults.sweep import cases

PARTS = ("sweep", "random")
SAGAS_IN_A_SHARD = 100
#: How many shards of random sagas each store gets in a round. The fastest gets the most.
_SHARES = {"sqlite": 47, "redis": 2, "postgres": 1}
_CODE = ("src", "tests/faults")


class Shard(NamedTuple):
    part: str
    store: str
    #: The name of a saga in the catalogue, or the first seed of the random ones.
    subject: str | int

    def __str__(self):
        return "-".join(map(str, self))

    def trials(self, backend):
        if self.part == "sweep":
            return cases(TRIALS[self.subject], backend)
        seeds = range(self.subject, self.subject + SAGAS_IN_A_SHARD)
        # Four in five also meet faults, which makes about ten faults for each saga.
        return [trial for seed in seeds for trial in trials(seed)[: 1 + (seed % 5 < 4)]]


def plan(parts, stores, seed):
    """Parts and stores take turns, so a run that is cut short has had some of each."""
    sweeps = [Shard("sweep", store, name) for name in TRIALS for store in stores]
    turns = [store for n in range(max(_SHARES.values())) for store in stores if n < _SHARES[store]]
    seeds = itertools.count(seed * 10**9, SAGAS_IN_A_SHARD)
    randoms = map(Shard, itertools.repeat("random"), itertools.cycle(turns), seeds)
    chosen = [{"sweep": sweeps, "random": randoms}[part] for part in parts]
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*chosen)))


def play_shard(shard, backend, stopped=bool):
    """Its record. A trial that fails is listed, made small, and is not counted."""
    counts, sagas, failures, began = Counter(), set(), [], time.monotonic()
    gc.collect()
    met, foretold, processor = Counter(), Counter(), time.process_time()
    for trial in shard.trials(backend):
        if stopped():
            break
        gc.collect(1)  # Until then, `all_tasks` has to look at those of the trials before.
        try:
            struck, predicted = _played(trial, backend)
        except Exception as error:
            small = trial if failures or stopped() else smallest(trial, backend)
            cause = first_cause(error)
            failures.append({"trial": repr(small), "error": f"{type(cause).__name__}: {cause}"})
            continue
        counts.update(fault for fault in struck if fault in FAULTS)
        counts.update(trials=1, undisturbed=int(trial.instant), predicted=int(predicted))
        if trial.instant:
            met.update(used := traits(trial.saga))
            foretold.update(used if predicted else ())
            sagas.add(hashlib.blake2b(repr(trial.saga).encode(), digest_size=8).hexdigest())
    counts["seconds"] = time.monotonic() - began
    counts["processor"] = time.process_time() - processor
    record = {"shard": shard, "counts": counts, "sagas": sorted(sagas), "failures": failures}
    return record | {"met": met, "foretold": foretold}


def _played(trial, backend):
    world, predicted = examine(trial, backend)
    return world.struck, predicted


def commit():
    """The latest one that changed the library or this suite, with a mark for changes since."""

    def git(*words):
        root = Path(__file__).parents[2]
        return subprocess.check_output(["git", *words, "--", *_CODE], cwd=root)

    changes = git("diff", "HEAD") + git("ls-files", "--others", "--exclude-standard")
    mark = f"+{hashlib.blake2b(changes, digest_size=3).hexdigest()}" if changes else ""
    return git("log", "-1", "--format=%H").decode()[:10] + mark


class Records:
    """The finished shards of one commit, a file each. Several processes may add to them."""

    def __init__(self, directory):
        self.directory = directory
        self.counts, self.sagas, self.failures = defaultdict(Counter), defaultdict(set), []
        #: For each trait, the sagas that had it, and those of them that the model predicted.
        self.met, self.foretold = Counter(), Counter()
        self._read = set()
        directory.mkdir(parents=True, exist_ok=True)
        self.refresh()

    def __contains__(self, shard):
        return (self.directory / f"{shard}.json").exists()

    def add(self, record):
        draft = self.directory / f"{Shard(*record['shard'])}.draft"
        draft.write_text(json.dumps(record))
        draft.rename(draft.with_suffix(".json"))
        self.refresh()

    def refresh(self):
        for path in sorted(set(self.directory.glob("*.json")) - self._read):
            self._read.add(path)
            record = json.loads(path.read_text())
            shard = Shard(*record["shard"])
            self.failures += [(shard, failure) for failure in record["failures"]]
            self.met.update(record["met"])
            self.foretold.update(record["foretold"])
            for row in (f"{shard.part} on {shard.store}", "in all"):
                self.counts[row].update(record["counts"], shards=1)
                self.sagas[row].update(record["sagas"])

    def faults(self, row="in all"):
        return sum(self.counts[row][fault] for fault in FAULTS)

    def reach(self, faults, sagas):
        return self.faults() >= faults and len(self.sagas["in all"]) >= sagas

    def report(self):
        yield f"commit {self.directory.name}"
        for row in sorted(self.counts.keys() - {"in all"}) + ["in all"]:  # noqa: RUF005
            counts = self.counts[row]
            line = f"{row}: {self.faults(row):,} faults in {counts['trials']:,} trials"
            line += f", {counts['shards']:,} shards and {counts['seconds']:,.0f} s"
            line += f" ({counts['processor']:,.0f} s of processor, without the server's)"
            if self.sagas[row]:
                line += f"; {len(self.sagas[row]):,} different sagas; {counts['predicted']:,} of"
                line += f" {counts['undisturbed']:,} predicted call by call"
            yield line
        yield ", ".join(f"{self.counts['in all'][fault]:,} {fault}" for fault in FAULTS)
        if self.met:
            shares = (f"{t} {self.foretold[t]:,} of {n:,}" for t, n in sorted(self.met.items()))
            yield f"predicted call by call: {', '.join(shares)}"
        for shard, failure in self.failures:
            yield f"FAILED in {shard}: {failure['error']}\n  {failure['trial']}"
        yield f"{len(self.failures)} trials failed"
