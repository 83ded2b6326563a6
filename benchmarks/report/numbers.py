"""How numbers and timings are written."""

from benchmarks.results import UNITS, Timings


def amount(value: float, unit: str = "") -> str:
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits}x" if unit == "x" else f"{digits} {unit}".rstrip()


def timing(timings: Timings, workload: str) -> str:
    if workload in timings.samples:
        return amount(timings.median(workload), UNITS[workload])
    if workload in timings.over_limit:
        return f"over {amount(timings.over_limit[workload], 's')}"
    return "-"
