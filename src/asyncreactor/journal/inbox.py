"""The fold of the messages that matter for longer than it takes to hear them."""

from collections import deque
from collections.abc import Container, Sequence
from typing import Self

from asyncreactor.journal import messages as m
from asyncreactor.journal.state import RunState

#: Fewer dead messages than this are not worth a write.
_WORTH_TRIMMING = 32


class Inbox:
    def __init__(self) -> None:
        #: The number of the latest message.
        self.count = 0
        self.wanted = self.begun = False
        self.problem = ""
        self._clear()

    def _clear(self) -> None:
        #: By slot, and by name, with their numbers.
        self.answers: dict[str, tuple[int, m.Answer]] = {}
        self._letters: dict[str, deque[tuple[int, m.Letter]]] = {}
        self.rejections: dict[str, int] = {}
        self._kept: dict[int, tuple[bytes, m.Message]] = {}

    @classmethod
    def read(cls, chunks: Sequence[bytes], total: int) -> Self:
        inbox = cls()
        for number, chunk in m.numbered(chunks, total):
            inbox.fold(number, chunk)
        return inbox

    def fold(self, number: int, chunk: bytes) -> list[m.Message]:
        """Gives the messages in it that are new."""
        new = [each for each in m.opened(number, chunk) if each[0] > self.count]
        self.count = max(self.count, number)
        for each in new:
            self._add(*each)
        return [message for _, _, message in new]

    def _add(self, number: int, raw: bytes, message: m.Message) -> None:
        if isinstance(message, m.Request | m.Relay):
            return  # What comes of these is in the journal.
        self._kept[number] = raw, message
        if isinstance(message, m.Answer):
            self.answers[m.slot(message.path, message.turn)] = number, message
        elif isinstance(message, m.Letter):
            self._letters.setdefault(message.name, deque()).append((number, message))
        elif isinstance(message, m.Rejected):
            key = m.slot(message.path, message.turn)
            self.rejections[key] = self.rejections.get(key, 0) + 1
        elif isinstance(message, m.Wanted):
            self.wanted, self.problem = True, message.problem or self.problem
        self.wanted |= isinstance(message, m.Letter)
        self.begun |= isinstance(message, m.Begun)

    def has(self, number: int) -> bool:
        return number in self._kept

    def answer(self, slot: str) -> m.Answer | None:
        return self.answers[slot][1] if slot in self.answers else None

    def next_letter(self, name: str, kind: str, run: RunState) -> tuple[int, m.Letter] | None:
        """One that its sender found not to be of this type is for another interrupt of the name."""

        def is_read(number: int) -> bool:
            return number in run.took or number in run.misfits

        letters = self._letters.get(name) or deque()
        while letters and is_read(letters[0][0]):
            letters.popleft()
        unread = (each for each in letters if not (kind in each[1].unlike or is_read(each[0])))
        return next(unread, None)

    def unused_letters(self, run: RunState) -> list[m.Letter]:
        return [letter for _, letter in self.numbered_letters(run)]

    def numbered_letters(self, run: RunState) -> list[tuple[int, m.Letter]]:
        """Those that are unused."""
        kept = self._kept.items()
        return [
            (n, each) for n, (_, each) in kept if isinstance(each, m.Letter) and n not in run.took
        ]

    def is_worth_trimming(self, used: int) -> bool:
        return used >= max(_WORTH_TRIMMING, len(self._kept) // 2)

    def trim(self, used: Container[int]) -> dict[int, bytes]:
        """Drop these messages, and give the others."""
        closed = {slot for slot, (number, _) in self.answers.items() if number in used}
        before = self._kept
        self._clear()
        for number, (raw, message) in before.items():
            past = isinstance(message, m.Rejected) and m.slot(message.path, message.turn) in closed
            if not (past or number in used):
                self._add(number, raw, message)
        return {number: bytes(raw) for number, (raw, _) in self._kept.items()}
