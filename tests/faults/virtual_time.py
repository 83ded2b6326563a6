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
from contextvars import copy_context

_MOST_TURNS = 20_000


class _Handle(list):
    """A time, a serial number, a callback, its arguments and its context. It is cheap to make."""

    __slots__ = ()
    __hash__ = object.__hash__

    def cancel(self):
        self[2:] = None, None, None

    def cancelled(self):
        return self[2] is None

    def when(self):
        return self[0]


class Clock(asyncio.BaseEventLoop):
    #: Every future asks, and this gives `False` without a call of Python code.
    get_debug = bool

    def __init__(self):
        super().__init__()
        self.now = 0.0
        #: Is called before time moves on by more than a few milliseconds.
        self.before_a_leap = lambda: None
        self._soon, self._timers, self._serial = deque(), [], itertools.count()

    def time(self):
        return self.now

    def create_future(self):
        return asyncio.Future(loop=self)

    def call_soon(self, callback, *args, context=None):
        context = copy_context() if context is None else context
        self._soon.append(handle := _Handle((0, 0, callback, args, context)))
        return handle

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        context = copy_context() if context is None else context
        handle = _Handle((when, next(self._serial), callback, args, context))
        heapq.heappush(self._timers, handle)
        return handle

    def _run_once(self):
        soon, timers, turns = self._soon, self._timers, 0
        while True:
            if not soon:
                while timers and timers[0][2] is None:
                    heapq.heappop(timers)
                if not timers or timers[0][0] > self.now + 0.003:
                    self.before_a_leap()
            if not soon:
                assert timers, "nothing is left to wake the loop"
                if timers[0][0] > self.now:
                    self.now, turns = timers[0][0], 0
            while timers and timers[0][0] <= self.now:
                soon.append(heapq.heappop(timers))
            for _ in range(len(soon)):
                _, _, callback, args, context = soon.popleft()
                if callback is not None:
                    try:
                        context.run(callback, *args)
                    except (Exception, asyncio.CancelledError) as error:
                        self.call_exception_handler({"message": repr(callback), "exception": error})
            if self._stopping:
                return
            assert (turns := turns + 1) < _MOST_TURNS, "a task is spinning, and never waits"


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
