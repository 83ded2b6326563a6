"""An event loop that jumps to its next timer, so that waiting is free and load changes nothing."""

import asyncio
import functools
import selectors
import sys
import time
from contextlib import contextmanager

import pytest

_REAL_PATIENCE = 60
_MOST_TURNS = 20_000


class Clock(selectors.DefaultSelector):
    """The loop's selector. Time stands still for as long as a real socket is awaited."""

    def __init__(self):
        super().__init__()
        self.now = 0.0
        self._epoch = int(time.time())
        self._awaited = self._turns = 0

    def monotonic(self):
        return self.now

    def time(self):
        return self._epoch + self.now

    @contextmanager
    def stopped(self):
        self._awaited += 1
        try:
            yield
        finally:
            self._awaited -= 1

    def select(self, timeout=None):
        if timeout == 0:
            self._turns += 1
            assert self._turns < _MOST_TURNS, "a task is spinning, and never waits for anything"
            return []
        self._turns = 0
        if self._awaited or timeout is None:
            events = super().select(_REAL_PATIENCE)
            assert events, "nothing is left to wake the loop"
            return events
        if not (events := super().select(0)):
            self.now += timeout
        return events


@functools.cache
def _users_of_monotonic():
    library = (module for name, module in sys.modules.items() if name.startswith("asyncreactor"))
    return [time, *(module for module in library if hasattr(module, "monotonic"))]


def simulate(main):
    """Run `main(clock)` to its end, with `time.time` and `time.monotonic` on that clock."""
    clock = Clock()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", clock.time)
        for module in _users_of_monotonic():
            patch.setattr(module, "monotonic", clock.monotonic)
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner:
            return runner.run(main(clock))
