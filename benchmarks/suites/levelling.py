"""Whether PostgreSQL keeps up with runs that soon expire, or bloats and slows down."""

from statistics import median
from time import perf_counter

import psycopg

from asyncreactor import Runtime
from benchmarks.contenders.ours import Ours
from benchmarks.harness import servers
from benchmarks.options import Options
from benchmarks.results import Section
from benchmarks.work import check_saga, order
from benchmarks.workloads import in_slots

RETENTION = 5
#: Each part is measured in several stretches, since sizes rise and fall with autovacuum.
PARTS, STRETCHES, RUNS = 3, 10, 200_000
SIZE = """
SELECT sum(pg_total_relation_size(relid))::float / 1e6 FROM pg_stat_user_tables
WHERE schemaname = 'asyncreactor'
"""


async def one(number: int) -> None:
    check_saga(number, await Ours().saga(order(number)))


async def run(options: Options, section: Section) -> None:
    runs = options.scaled(RUNS)
    rates: list[float] = []
    peaks: list[float] = []
    with servers.postgresql() as url, psycopg.connect(url, autocommit=True) as db:
        async with Runtime(url, retention=RETENTION):
            for part in range(PARTS):
                speeds, sizes = [], []
                for _ in range(STRETCHES):
                    began = perf_counter()
                    await in_slots(one, range(runs // STRETCHES))
                    speeds.append(runs // STRETCHES / (perf_counter() - began))
                    sizes.append(db.execute(SIZE).fetchall()[0][0])
                which = f"Runs {part * runs:,} to {(part + 1) * runs:,}"
                section.add(f"{which}: rate", speeds, "sagas/s")
                rates.append(median(speeds))
                peaks.append(section.add(f"{which}: tables at their largest", max(sizes), "MB"))
    section.add("Rate, last part over first", rates[-1] / rates[0], "x", ("at least", 0.9))
    section.add(
        "Size, last part over the one before", peaks[-1] / peaks[-2], "x", ("at most", 1.15)
    )
    section.notes.append(
        f"Workload B with a retention of {RETENTION} s, on a server with its default autovacuum, "
        "which comes round once a minute. Sizes include the indexes."
    )
