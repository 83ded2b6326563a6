"""Print the tables of a results file again, and draw its chart beside it."""

import argparse
from pathlib import Path

import msgspec

from benchmarks.report.chart import write_chart
from benchmarks.report.tables import markdown
from benchmarks.results import Results

parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
parser.add_argument("file", type=Path, help="written by `python -m benchmarks`")
file = parser.parse_args().file
try:
    results = msgspec.json.decode(file.read_bytes(), type=Results)
except (OSError, msgspec.DecodeError) as error:
    parser.error(f"cannot read results from {file}: {error}")
print(markdown(results))
write_chart(results, file.with_suffix(".svg"))
