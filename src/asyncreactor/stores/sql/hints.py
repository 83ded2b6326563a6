"""Hints within one process, which need not pass through the database."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from asyncreactor.stores.protocol import WORK

#: Each is a channel and a text.
Hints = list[tuple[str, str]]


def for_others(hints: Hints, local: Container[str]) -> Hints:
    return [hint for hint in hints if hint[0] == WORK or hint[0] not in local]


class Listeners:
    def __init__(self) -> None:
        self.channels: dict[str, list[Callable[[str], None]]] = {}

    @contextmanager
    def adding(self, channel: str, deliver: Callable[[str], None]) -> Iterator[None]:
        listeners = self.channels.setdefault(channel, [])
        listeners.append(deliver)
        try:
            yield
        finally:
            listeners.remove(deliver)
            if not listeners:
                del self.channels[channel]

    def deliver(self, hints: Hints) -> None:
        for channel, text in hints:
            for deliver in self.channels.get(channel, ()):
                deliver(text)
