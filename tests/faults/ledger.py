"""The outside world of a simulated saga: every call of a body or hook, and the effects in place."""

import itertools
import math
from dataclasses import dataclass, field


@dataclass(eq=False)
class Call:
    #: run, compensate, undo or undo_all.
    verb: str
    run_id: str
    path: str
    attempt: int
    key: str
    forward_key: str
    process: object
    #: Moments are (time, serial number), so no two are equal.
    began: tuple
    in_place: frozenset
    ended: tuple = (math.inf, 0)
    #: ok, skip, halt, poll, raised or cut. Empty while it lasts.
    how: str = ""
    #: The results that it was handed: a body's arguments, or what a hook is to undo.
    given: list | None = None
    #: A body's first argument: its element, or the state of its loop.
    item: object = None
    result: str | None = None
    #: The checkpoint that it found, and the latest that had been confirmed by then.
    progress: tuple = (None, None)

    @property
    def in_doubt(self):
        """Whether a fault may have kept its end from being stored."""
        return any(since <= self.ended[0] <= until for since, until in self.process.doubts)

    def __str__(self):
        times = f"{self.began[0]:8.4f} to {self.ended[0]:8.4f}"
        return f"{times} {self.process.name}: {self.verb} {self.path} #{self.attempt} {self.how}"


@dataclass
class Ledger:
    clock: object
    calls: list = field(default_factory=list)
    #: The run and path of each effect, by the idempotency key that made it.
    effects: dict = field(default_factory=dict)
    checkpoints: dict = field(default_factory=dict)
    #: Whether broken hooks have begun to work.
    repaired: bool = False
    _serial: itertools.count = field(default_factory=itertools.count)

    def moment(self):
        return self.clock.now, next(self._serial)

    def begin(self, verb, context):
        call = Call(
            *(verb, context.run_id, context.path, context.attempt, context.idempotency_key),
            *(context.forward_key, context.state, self.moment()),
            in_place=frozenset(self.effects.values()),
        )
        self.calls.append(call)
        return call

    def end(self, call, how):
        if not call.how:
            call.how, call.ended = how, self.moment()

    def earlier(self, call):
        """The calls of the same body or hook before this one."""
        same = (call.verb, call.run_id, call.path)
        before = self.calls[: self.calls.index(call)]
        return [other for other in before if (other.verb, other.run_id, other.path) == same]

    def forget(self, run_ids):
        """Take out all that these runs did. Gives their calls."""
        gone = [call for call in self.calls if call.run_id in run_ids]
        self.calls = [call for call in self.calls if call.run_id not in run_ids]
        self.effects = {key: at for key, at in self.effects.items() if at[0] not in run_ids}
        return gone

    def in_place(self, run_id):
        return {path for run, path in self.effects.values() if run == run_id}
