"""Run benchmark suites, store the results as JSON, print tables and draw a chart."""

import argparse
import asyncio
import contextlib
import importlib
import shlex
import sys
import traceback
from pathlib import Path
from time import perf_counter

import msgspec

from benchmarks.harness.machine import describe_machine
from benchmarks.harness.paths import HOME
from benchmarks.options import Options
from benchmarks.report.chart import write_chart
from benchmarks.report.tables import markdown
from benchmarks.results import Results, Section

SUITES = {
    "baseline": "workloads A to E on Redis, beside hand-written HSET calls",
    "peers": "A to E beside DBOS, Temporal, sagaz and saq, installed on first use",
    "postgres": "A to E on PostgreSQL, beside DBOS and Absurd",
    "transactions": "A and B with transactional steps on PostgreSQL, beside DBOS",
    "levelling": "throughput and table sizes on PostgreSQL with runs that soon expire",
    "capacity": "B through 1, 2 and 4 workers and three shards, and Redis's time for a saga",
    "variants": "a distributed map, undo_all, recovery, slow steps, network delay",
    "workers": "pick-up latency, and what sleeping runs cost",
    "gates": "lock hand-over latency, and the traffic of waiters",
    "scale": "large maps, long chains, wake-ups among many waits, memory and stored bytes",
    "loops": "the time of a turn, and the size of a run, after 100,000 turns",
    "service": "a page by label, a run behind another tenant's backlog, and idle schedules",
    "encryption": "workload E with keys, beside the same without",
    "release": "A to E and a contended lock, beside release 0.1.0 from this clone",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n"
        + "".join(f"  {name:14}{about}\n" for name, about in SUITES.items())
        + "\nThe exit status is 1 after a wrong result or an error, and 0 after a missed target.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="suite", help="default: all of them")
    parser.add_argument("--quick", action="store_true", help="small sizes, to check the suites")
    parser.add_argument("--repeats", type=int, metavar="N", help="rounds of each measurement")
    parser.add_argument(
        "--workloads", default="ABCDE", metavar="LETTERS", help="which of them systems compete in"
    )
    parser.add_argument(
        "--time-limit",
        type=int,
        default=45,
        metavar="SECONDS",
        help="when to give up on one system's C or D; default: %(default)s",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=HOME / "results.json",
        metavar="FILE",
        help="default: .nox/benchmark-data/results.json; the chart goes beside it",
    )
    arguments = parser.parse_args()
    for name in arguments.suites:
        if name not in SUITES:
            parser.error(f"there is no suite {name!r}; choose from {', '.join(SUITES)}")
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    if not set() < set(arguments.workloads) <= set("ABCDE"):
        parser.error("--workloads takes some of the letters ABCDE")
    if arguments.time_limit < 1:
        parser.error("--time-limit must be 1 or more")
    if arguments.output.suffix != ".json":
        parser.error("--output must name a .json file")
    return arguments


def run_suite(name: str, options: Options) -> Section:
    """Run one suite. If it breaks, what it had measured is kept beside the error."""
    section = Section(name)
    began = perf_counter()
    print(f"running {name}", file=sys.stderr)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            suite = importlib.import_module(f"benchmarks.suites.{name}")
            asyncio.run(suite.run(options, section))
    except Exception as error:
        traceback.print_exc()
        section.errors.append(f"{type(error).__name__}: {error}")
    section.seconds = perf_counter() - began
    return section


def main() -> int:
    arguments = parse()
    options = Options(arguments.quick, arguments.repeats, arguments.time_limit, arguments.workloads)
    chosen = [*arguments.suites, *(["--quick"] if options.quick else [])]
    chosen += ["--repeats", str(options.repeats)] if options.repeats else []
    chosen += ["--time-limit", str(options.time_limit)]
    command = shlex.join(["python", "-m", "benchmarks", *chosen])
    results = Results(command, options.quick, describe_machine())
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites or SUITES:
        results.sections.append(run_suite(name, options))
        arguments.output.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    print(markdown(results))
    print(f"results: {arguments.output}", file=sys.stderr)
    write_chart(results, arguments.output.with_suffix(".svg"))
    return int(any(section.errors for section in results.sections))


if __name__ == "__main__":
    sys.exit(main())
