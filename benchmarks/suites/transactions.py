"""Workloads A and B with transactional steps, beside DBOS's. All is in one PostgreSQL database."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import psycopg

from benchmarks import ledger
from benchmarks.comparisons import against_best
from benchmarks.contenders import roster
from benchmarks.harness import servers
from benchmarks.harness.contest import Contender, contest
from benchmarks.options import Options
from benchmarks.results import Section
from benchmarks.work import STEPS, expect


@contextmanager
def with_a_ledger() -> Iterator[str]:
    """Afterwards, each step must have committed as many rows as every other."""
    with servers.postgresql() as url, psycopg.connect(url, autocommit=True) as database:
        database.execute(ledger.TABLE)
        yield url
        counts = [row[0] for row in database.execute("SELECT count(*) FROM entries GROUP BY step")]
        expect("the rows of each step", counts, [max(counts, default=1)] * STEPS)


def entrant(like: Contender, name: str, module: str) -> Contender:
    return replace(like, name=name, module=module, store=with_a_ledger, workloads="AB")


OURS, DBOS = roster.OURS_POSTGRESQL, roster.DBOS_POSTGRESQL
FIELD = [
    entrant(OURS, "asyncreactor, psycopg", "ours_transactional"),
    entrant(OURS, "asyncreactor, asyncpg", "ours_transactional:connect_asyncpg"),
    entrant(DBOS, "DBOS, async", "dbos_transactional"),
    entrant(DBOS, "DBOS, threads", "dbos_transactional:connect_threads"),
]


async def run(options: Options, section: Section) -> None:
    timings = await contest(section, FIELD, options, rounds=5)
    for ours in timings[:2]:
        against_best(section, ours, timings[2:], {"A": 1, "B": 1})
    section.notes.append(
        "Each of the five steps inserts one row through SQLAlchemy, at READ COMMITTED, with a pool "
        f"of {ledger.POOL} connections. DBOS uses psycopg."
    )
