"""Who waits for a time or a topic. Waiting takes no task, so a waiting run can be parked."""

import asyncio
from typing import Protocol

from asyncreactor.link.clock import Clock, Timer
from asyncreactor.link.tasks import resolve


class Sleeper(Protocol):
    def wake(self) -> None: ...


class Nap:
    """A sleeper for code that waits in place."""

    def __init__(self) -> None:
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def wake(self) -> None:
        resolve(self.over)


class Waits:
    """A wake-up ends all of a sleeper's waits, and only means that it should look again."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._alarms: dict[Sleeper, Timer] = {}
        self._topics: dict[str, dict[Sleeper, None]] = {}
        self._sleepers: dict[Sleeper, list[str]] = {}

    @property
    def due(self) -> int | None:
        return min((timer.at for timer in self._alarms.values()), default=None)

    def until(self, sleeper: Sleeper, at: int) -> None:
        self._sleepers.setdefault(sleeper, [])
        if (earlier := self._alarms.get(sleeper)) is not None:
            if earlier.at <= at:
                return
            earlier.cancel()
        self._alarms[sleeper] = self._clock.call_at(at, lambda: self._wake(sleeper))

    def on(self, sleeper: Sleeper, topic: str) -> None:
        """Call this before looking at what the topic is about, or its news can be missed."""
        listening = self._topics.setdefault(topic, {})
        if sleeper not in listening:
            listening[sleeper] = None
            self._sleepers.setdefault(sleeper, []).append(topic)

    def clear(self, sleeper: Sleeper) -> None:
        if (timer := self._alarms.pop(sleeper, None)) is not None:
            timer.cancel()
        for topic in self._sleepers.pop(sleeper, ()):
            del self._topics[topic][sleeper]
            if not self._topics[topic]:
                del self._topics[topic]

    def _wake(self, sleeper: Sleeper) -> None:
        self.clear(sleeper)
        sleeper.wake()

    def fire(self, topic: str) -> None:
        for sleeper in list(self._topics.get(topic, ())):
            self._wake(sleeper)

    def fire_topics(self) -> None:
        """Hints may have been lost."""
        for topic in list(self._topics):
            self.fire(topic)

    def end_naps(self) -> None:
        for sleeper in [sleeper for sleeper in self._sleepers if isinstance(sleeper, Nap)]:
            self._wake(sleeper)

    def reset(self) -> None:
        for sleeper in list(self._sleepers):
            self.clear(sleeper)
