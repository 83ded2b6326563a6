"""Numbers, lengths of time and lists, as an operator reads them."""

from collections.abc import Sequence
from itertools import pairwise

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def span(seconds: float) -> str:
    """Rounded to two units, so that three days less a moment is "3 d"."""
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds >= 1 else f"{max(seconds, 0) * 1000:.0f} ms"
    fitting = (pair for pair in pairwise(_UNITS) if seconds >= pair[0][1] - pair[1][1] / 2)
    (large, length), (small, step) = next(fitting)
    whole, rest = divmod(int(seconds / step + 0.5), length // step)
    return f"{whole} {large} {rest} {small}" if rest else f"{whole} {large}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
