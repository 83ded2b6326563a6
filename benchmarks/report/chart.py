"""Workloads A to D as an SVG bar chart.

It paints its own background: a page's theme need not be the one that the browser reports.
"""

import sys
from collections.abc import Iterable
from html import escape
from pathlib import Path

from benchmarks.report.numbers import timing
from benchmarks.results import Results, Timings

TITLES = {
    "A": "A. Five-step saga, one at a time",
    "B": "B. Five-step sagas, 100 in flight",
    "C": "C. Map of 10,000 elements",
    "D": "D. The same map, rolled back",
}
MARGIN, PANEL, LABEL, BAR, ROW = 20, 450, 175, 165, 22
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600; font-size: 14px }
.page { fill: #ffffff } .ours { fill: #0b62d6 } .other { fill: #8b949e }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .page { fill: #0d1117 } .ours { fill: #58a6ff } .other { fill: #6e7681 }
}
"""


def _speed(timings: Timings, workload: str) -> float:
    if workload not in timings.samples:
        return 0
    return timings.median(workload) ** (1 if workload == "B" else -1)


def _panel(field: list[Timings], workload: str, x: int, y: int) -> Iterable[str]:
    yield f'<text class="title" x="{x}" y="{y}">{TITLES[workload]}</text>'
    entered = [t for t in field if workload in {*t.samples, *t.over_limit}]
    entered.sort(key=lambda timings: _speed(timings, workload), reverse=True)
    for timings in entered:
        y += ROW
        speed = _speed(timings, workload)
        width = max(1, BAR * speed / _speed(entered[0], workload)) if speed else 0
        kind = "ours" if timings.system.startswith("asyncreactor") else "other"
        left = x + LABEL
        yield f'<text x="{left - 8}" y="{y}" text-anchor="end">{escape(timings.system)}</text>'
        yield f'<rect class="{kind}" x="{left}" y="{y - 12}" width="{width:.1f}" height="15"/>'
        yield f'<text x="{left + width + 6:.1f}" y="{y}">{timing(timings, workload)}</text>'


def _svg(field: list[Timings], quick: bool) -> str:
    panel_height = ROW * (len(field) + 2)
    width, height = 2 * (PANEL + MARGIN), 2 * (panel_height + MARGIN)
    caption = "Bars show speed, on a linear scale: longer is faster. Labels give the medians."
    if quick:
        caption += " Quick run, at reduced sizes."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">',
        "<title>The speed of each system in four workloads</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
    ]
    for number, workload in enumerate(TITLES):
        row, column = divmod(number, 2)
        parts += _panel(field, workload, MARGIN + column * PANEL, 32 + row * panel_height)
    parts += [f'<text x="{MARGIN}" y="{height - 16}">{caption}</text>', "</svg>\n"]
    return "\n".join(parts)


def write_chart(results: Results, path: Path) -> None:
    """Draw the peers suite, or else the baseline suite. The others have no chart."""
    fields = {section.suite: section.timings for section in results.sections}
    if field := fields.get("peers") or fields.get("baseline"):
        path.write_text(_svg(field, results.quick))
        print(f"chart: {path}", file=sys.stderr)
