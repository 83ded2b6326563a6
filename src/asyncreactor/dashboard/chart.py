"""Lays out the bars of the chart of runs started, completed and failed."""

from collections.abc import Sequence
from dataclasses import dataclass

from asyncreactor.inspection import ActivityReport

SERIES = ("started", "completed", "failed")


@dataclass(frozen=True, slots=True)
class Bar:
    """Its measures are in percent of the chart."""

    series: str
    x: float
    width: float
    height: float


@dataclass(frozen=True, slots=True)
class Chart:
    #: Each period, with its left edge and its bars.
    periods: list[tuple[ActivityReport, float, list[Bar]]]
    width: float
    #: The count at the top edge.
    top: int
    totals: dict[str, int]


def lay_out(periods: Sequence[ActivityReport]) -> Chart:
    counts = [{name: int(getattr(period, name)) for name in SERIES} for period in periods]
    most = max(max(each.values()) for each in counts)
    unit = 10 ** (len(str(most)) - 1)
    top, width = max(-(-most // unit) * unit, 1), 100 / len(periods)
    drawn = []
    for at, (period, own) in enumerate(zip(periods, counts, strict=True)):
        bars = [
            # One failure among thousands of runs must still show.
            Bar(name, width * (at + 0.11 + 0.26 * n), width * 0.24, max(100 * count / top, 2))
            for n, (name, count) in enumerate(own.items())
            if count
        ]
        drawn.append((period, width * at, bars))
    return Chart(drawn, width, top, {name: sum(own[name] for own in counts) for name in SERIES})
