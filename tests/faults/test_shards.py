"""The long form counts only what was done, and goes on where it stopped."""

import itertools
import subprocess
import sys
from collections import Counter

from tests.faults import shards
from tests.faults.backends import STORES
from tests.faults.catalogue import TRIALS
from tests.faults.shards import PARTS, Records, Shard, commit, plan, play_shard


def test_the_plan_has_each_sweep_once_and_no_seed_twice():
    planned = list(itertools.islice(plan(PARTS, STORES, 1), 1000))
    assert Counter(s.store for s in planned if s.part == "sweep") == dict.fromkeys(
        STORES, len(TRIALS)
    )
    randoms = [shard for shard in planned if shard.part == "random"]
    assert len({shard.subject for shard in randoms}) == len(randoms)
    assert {shard.store for shard in randoms[:3]} == set(STORES)


def test_a_saga_that_is_played_twice_is_counted_once(on_sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SAGAS_IN_A_SHARD", 2)
    for first in (0, 1):
        Records(tmp_path).add(play_shard(Shard("random", "sqlite", first), on_sqlite))
    records = Records(tmp_path)
    assert (len(records.sagas["in all"]), records.counts["in all"]["trials"]) == (3, 8)
    assert records.reach(records.faults(), 3)
    assert not records.reach(records.faults() + 1, 3)


def test_a_failure_is_not_counted_and_still_fails_a_later_run(on_sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SAGAS_IN_A_SHARD", 1)
    monkeypatch.setattr("tests.faults.judge.check", lambda *_: 1 / 0)
    monkeypatch.setattr(shards, "smallest", lambda trial, _: trial)
    Records(tmp_path / commit()).add(play_shard(Shard("random", "sqlite", 0), on_sqlite))
    options = ("--parts", "random", "--faults", "0", "--sagas", "0", "--records", tmp_path)
    command = [sys.executable, "-m", "tests.faults", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "in all: 0 faults in 0 trials" in done.stdout
    assert "FAILED in random-sqlite-0: ZeroDivisionError" in done.stdout
