"""The store's clock, as this process knows it."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from math import ceil
from time import monotonic

from asyncreactor.definition.checks import FOREVER

#: A correction of more than this many milliseconds sets the timers again.
_JUMP = 50
_EPOCH = datetime.fromtimestamp(0, UTC)
#: The second day of the year 1 and the last but one of 9999, which every time zone can show.
_EARLIEST, _LATEST = -62_135_510_400_000, 253_402_128_000_000


def milliseconds(seconds: float) -> int:
    return ceil(seconds * 1000)


def moment(at: int) -> datetime:
    """A time beyond the calendar is given as its nearest end."""
    return _EPOCH + timedelta(milliseconds=min(max(at, _EARLIEST), _LATEST))


class Timer:
    __slots__ = ("_callback", "_clock", "_handle", "at")

    def __init__(self, clock: "Clock", at: int, callback: Callable[[], object]) -> None:
        self.at = at
        self._clock = clock
        self._callback = callback
        self._arm()

    def _arm(self) -> None:
        delay = (self.at - self._clock.now()) / 1000
        self._handle = asyncio.get_running_loop().call_later(delay, self._fire)
        self._clock.timers.add(self)

    def _fire(self) -> None:
        self.cancel()
        if self._clock.now() < self.at:
            self._arm()
        else:
            self._callback()

    def cancel(self) -> None:
        self._handle.cancel()
        self._clock.timers.discard(self)


class Clock:
    def __init__(self) -> None:
        self._offset = 0.0
        self.timers: set[Timer] = set()

    def now(self) -> int:
        return int(monotonic() * 1000 + self._offset)

    def after(self, seconds: float) -> int:
        """A time that is at least this far off. `now` rounds down."""
        # A delay may come from a remote server, and must still fit a record.
        return self.now() + milliseconds(min(seconds, FOREVER)) + 1 if seconds > 0 else self.now()

    def observe(self, stored: int, sent: float) -> None:
        """The store said `stored` at some moment since `sent`. Move no further than that needs."""
        before = self._offset
        self._offset = min(max(before, stored - monotonic() * 1000), stored + 1 - sent * 1000)
        if self._offset - before > _JUMP:
            for timer in sorted(self.timers, key=lambda timer: timer.at):
                timer.cancel()
                timer._arm()

    def call_at(self, at: int, callback: Callable[[], object]) -> Timer:
        return Timer(self, at, callback)
