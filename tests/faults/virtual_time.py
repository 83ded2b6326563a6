"""An event loop that jumps to its next timer, so that waiting is free and load changes nothing.

It has no sockets and no threads, which makes each of its turns cheap.
"""

import asyncio
import functools
import heapq
import itertools
import sys
import time
from collections import deque

_MOST_TURNS = 20_000


class Clock(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        #: Is called before time moves on by more than a few milliseconds.
        self.before_a_leap = lambda: None
        self._soon, self._timers, self._serial, self._turns = deque(), [], itertools.count(), 0

    def time(self):
        return self.now

    def get_debug(self):
        return False

    def call_soon(self, callback, *args, context=None):
        self._soon.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._serial), handle))
        return handle

    def _run_once(self):
        soon, timers = self._soon, self._timers
        self._turns += 1
        assert self._turns < _MOST_TURNS, "a task is spinning, and never waits for anything"
        if not soon:
            while timers and timers[0][2].cancelled():
                heapq.heappop(timers)
            if not timers or timers[0][0] > self.now + 0.003:
                self.before_a_leap()
        if not soon:
            assert timers, "nothing is left to wake the loop"
            if timers[0][0] > self.now:
                self.now, self._turns = timers[0][0], 0
        while timers and timers[0][0] <= self.now:
            soon.append(heapq.heappop(timers)[2])
        for _ in range(len(soon)):
            if not (handle := soon.popleft())._cancelled:
                handle._run()


@functools.cache
def _users_of_monotonic():
    """The stores keep to real time, as their servers answer in it."""
    return [
        module
        for name, module in sys.modules.items()
        if name.startswith("asyncreactor") and hasattr(module, "monotonic")
        if not name.startswith("asyncreactor.stores")
    ]


def simulate(main):
    """Run `main(clock)` to its end, with the library's `monotonic` on that clock."""
    clock = Clock()
    for module in _users_of_monotonic():
        module.monotonic = clock.time
    try:
        return clock.run_until_complete(main(clock))
    finally:
        if left := asyncio.all_tasks(clock):
            for task in left:
                task.cancel()
            clock.run_until_complete(asyncio.wait(left, timeout=60))
        for module in _users_of_monotonic():
            module.monotonic = time.monotonic
        clock.close()
