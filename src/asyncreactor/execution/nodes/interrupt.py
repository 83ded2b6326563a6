"""A pause point, and the index of its correlation id."""

from collections.abc import Iterator
from enum import Enum
from typing import Any
from uuid import UUID

from asyncreactor.definition.checks import is_unicode
from asyncreactor.definition.constructs import wake_time
from asyncreactor.definition.nodes import CorrelateNode, InterruptNode
from asyncreactor.errors import InterruptExpired, InvalidInput, InvalidPayload, RunConflict
from asyncreactor.execution.activity import PAUSED, Activity, Verdict
from asyncreactor.journal import messages
from asyncreactor.journal import records as r
from asyncreactor.link.clock import milliseconds
from asyncreactor.outcomes import ENDED
from asyncreactor.stores import ops

_LONGEST_ID = 1024


class Interrupt(Activity[InterruptNode], kind="interrupt"):
    __slots__ = ()

    async def forward(self) -> Verdict:
        x, state = self.x, self.state
        while (verdict := self.obstacle()) is None:
            if not state.attempt:
                try:
                    until = self._deadline()
                except BaseException as error:
                    return self.refuse(error)
                self.start(until=until)
            slot = messages.slot(self.path, state.resets)
            if (answer := x.mailbox.answers.get(slot)) is not None:
                return self._apply(answer)
            if not state.until or x.clock.now() < state.until:
                x.waits.on(self, slot)
                if state.until:
                    x.waits.until(self, state.until)
                return PAUSED
            # The timeout races any resume for the slot, so only one of them wins.
            expiry = messages.Answer(x.clock.now(), self.path, state.resets, "expired")
            await x.lease.flush()
            await x.link.send(ops.Post(x.run_id, slot, "", ops.Blob(messages.encode(expiry))))
            await x.mailbox.fetch()
        return verdict

    def _deadline(self) -> int:
        timeout = self.arguments().get("timeout")
        if timeout is None:
            return 0
        what = f"{self.node.reactor}: the timeout of `{self.path}`"
        return max(1, milliseconds(wake_time(timeout, (self.x.clock.now() + 1) / 1000, what)))

    def _apply(self, answer: messages.Answer) -> Verdict:
        if answer.kind == "resumed":
            return self.complete(answer.payload)
        what = f"{self.node.reactor}: the interrupt `{self.path}`"
        if answer.kind == "expired":
            return self.refuse(InterruptExpired(f"{what} timed out"))
        return self.refuse(InvalidPayload(f"{what} got {self.node.max_attempts} invalid payloads"))

    def paused(self) -> Iterator[str]:
        yield self.path


def stay_paused(scope: Activity[Any]) -> list[str]:
    """If a reactor has only unanswered interrupts to go on with, wait for them and name them."""
    x, nodes = scope.x, scope.node.plan.nodes
    states = {node.name: scope.log.state(f"{scope.path}.{node.name}") for node in nodes}
    waiting: dict[str, tuple[str, int]] = {}
    for node in nodes:
        path, state = f"{scope.path}.{node.name}", states[node.name]
        if state.done or not all(states[name].done for name in node.needs):
            continue
        slot = messages.slot(path, state.resets)
        unanswered = node.kind == "interrupt" and state.running and slot not in x.mailbox.answers
        if not unanswered or 0 < state.until <= x.clock.now():
            return []
        waiting[path] = slot, state.until
    for slot, until in waiting.values():
        x.waits.on(scope, slot)
        if until:
            x.waits.until(scope, until)
    return list(waiting)


def correlation_name(value: object) -> str:
    value = value.value if isinstance(value, Enum) else value
    name = str(value)
    fits = isinstance(value, str | int | UUID) and not isinstance(value, bool)
    if not (fits and 0 < len(name) <= _LONGEST_ID and is_unicode(name)):
        raise InvalidInput(
            f"a correlation id is an int, a UUID or text of 1 to {_LONGEST_ID} characters, "
            f"not {value!r:.80}"
        )
    return name


class Correlate(Activity[CorrelateNode], kind="correlate"):
    __slots__ = ()

    async def forward(self) -> Verdict:
        if (verdict := self.obstacle()) is not None:
            return verdict
        x = self.x
        try:
            name = correlation_name(self.arguments()["correlation_id"])
        except BaseException as error:
            return self.refuse(error)
        if not self.state.started:
            self.start()
            x.note(r.Correlated(x.clock.now(), name))
        await x.lease.flush()
        target = None
        while (target := await x.link.send(ops.Bind(name, x.run_id, target))) != x.run_id:
            other = await x.link.ask(ops.Read(target, []))
            if other is not None and other.info.status not in ENDED:
                return self.refuse(
                    RunConflict(
                        f"{self.node.reactor}: the correlation id {name!r} belongs to the "
                        f"unfinished run {target!r}"
                    )
                )
        return self.complete()
