"""Workloads A to D on PostgreSQL, beside the other runtimes that keep their runs there."""

from benchmarks.comparisons import against_best
from benchmarks.contenders import roster
from benchmarks.harness.contest import contest
from benchmarks.options import Options
from benchmarks.results import Section

SLOW = 10
FIELD = [roster.OURS_POSTGRESQL, roster.DBOS_POSTGRESQL, roster.ABSURD, roster.ABSURD_INLINE]


async def run(options: Options, section: Section) -> None:
    ours, *peers = await contest(section, FIELD, options, rounds=5, once_over=SLOW)
    against_best(section, ours, peers, {"A": 2.5, "B": 8, "C": 15, "D": 15})
    section.notes += [
        "Absurd's callers poll for a result after 50 ms at the soonest. The inline row has no "
        "worker and no such wait: each caller claims and runs a task itself.",
        f"A workload that takes over {SLOW} s with its warm-up is measured once.",
    ]
