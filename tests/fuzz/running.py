"""Feeds a target its inputs, and collects what was neither a value nor our own error."""

import inspect
import signal
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

#: Seconds of processor time for one input, so a busy machine changes nothing. Most need a
#: thousandth of that.
_PATIENCE = 3


@dataclass(frozen=True)
class Target:
    """`make` takes a `Random`. `check` takes what it made, and a `Bench` if it is async."""

    make: Callable
    check: Callable
    refusal: type[Exception]
    #: How many inputs it gets every day.
    quick: int


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    #: The shortest input for each place that raised.
    faults: dict[str, str] = field(default_factory=dict)

    def blame(self, error, number, given):
        frames = traceback.extract_tb(error.__traceback__)
        last = ([f for f in frames if "/src/" in f.filename] or frames)[-4:]
        lines = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in last)
        place = f"{type(error).__name__} at {lines}"
        case = f"{str(error)!a:.200}\n    input {number}: {given!a:.400}"
        self.counts["faults"] += 1
        self.faults[place] = min(self.faults.get(place, case), case, key=len)


class TooSlow(BaseException):
    pass


@contextmanager
def _limited():
    stopped = []

    def stop(*_):
        stopped.append(TooSlow(f"it took over {_PATIENCE} s"))
        raise stopped[-1]

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE, _PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
        if stopped:  # Also if the library has caught it.
            raise stopped[0]


async def attempt(target, given, bench):
    """Whether the input was `accepted` or `refused`. A fault is raised."""
    try:
        with _limited():
            if inspect.iscoroutinefunction(target.check):
                await target.check(given, bench)
            else:
                target.check(given)
    except target.refusal as error:
        if isinstance(error.__cause__, MemoryError):
            raise error.__cause__ from None
        return "refused"
    return "accepted"


async def fuzz(target, numbers, bench):
    """Input number `n` is always the same."""
    tally = Tally()
    for number in numbers:
        given = target.make(Random(number))
        try:
            tally.counts[await attempt(target, given, bench)] += 1
        except (Exception, TooSlow) as error:
            tally.blame(error, number, given)
    return tally
