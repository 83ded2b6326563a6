"""A step or reactor run turn after turn. Each turn has a log of its own."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

from asyncreactor.definition import checks
from asyncreactor.definition.kinds.loop import LoopNode
from asyncreactor.engine import hooks
from asyncreactor.engine.activity import Activity, Child
from asyncreactor.engine.ports import BLOCKED, DONE, STOPPED, Verdict
from asyncreactor.errors import LoopLimit
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import Log, read_page
from asyncreactor.journal.node_state import TURNS_KEPT
from asyncreactor.journal.pages import MissingPage
from asyncreactor.values.packed import Packed

#: How many turns are read back, or forgotten, at once.
_BATCH = 25


class Loop(Activity[LoopNode]):
    _turn: Child | None = None

    async def forward(self) -> Verdict:
        run, state = self.run, self.state
        while (verdict := self.obstacle()) is None:
            if state.turn is None:
                try:
                    self.start()
                except BaseException as error:
                    return self.refuse(error)
                self._turn = self._begin(0, b"", 0)
            elif self._turn is None:
                [self._turn] = await self._read([state.turn])
                if self._turn is None:
                    return self.refuse(self._missing(state.turn))
                continue
            if not self._turn.state.done and state.until > run.clock.now():
                run.waits.until(self, state.until)
                return BLOCKED
            if (verdict := await self._turn.forward()) is not DONE:
                return verdict
            if not self.may_complete:
                return STOPPED
            await self._move_on(self._turn)
        return verdict

    async def _move_on(self, turn: Child) -> None:
        run, node, value, count = self.run, self.node, turn.state.value, (turn.index or 0) + 1
        try:
            over = self._is_over(Packed(node.shape, value, turn.path), count)
            pause = 0 if over else self._pause()
        except BaseException as error:
            self.refuse(error)
            return
        if over:
            self.complete(value)
        else:
            self._turn = self._begin(count, value, run.clock.after(pause) if pause else 0)
        if count % _BATCH == 0:
            await run.recorder.flush()  # Turns with no step in them would never let go of the loop.
            if node.final and count > TURNS_KEPT:
                await run.outside.forget_turns(self.path, count - TURNS_KEPT)

    def _is_over(self, value: Packed, count: int) -> bool:
        node = self.node
        if node.until is not None and node.until(value.get()):
            return True
        if node.max_turns is None or count < node.max_turns:
            return False
        if node.until is None:
            return True
        raise LoopLimit(
            f"{node.reactor}: the loop `{self.path}` has made its {node.max_turns} turns, and its "
            "until= is still false"
        )

    def _pause(self) -> float:
        if (every := self.bind().get(LoopNode.EVERY)) is None:
            return self.node.every
        return checks.seconds(every.get(), f"{self.node.reactor}: every= of `{self.path}`")

    def _begin(self, number: int, given: bytes, until: int) -> Child:
        log, now = Log(f"{self.path}[{number}]"), self.run.clock.now()
        self.record(r.Looped(now, self.path, number, until))
        self.run.recorder.add(log, r.Given(now, log.name, given))
        return self._activity(number, log)

    def _activity(self, number: int, log: Log) -> Child:
        node, env = self.node, self.passed_on()
        if given := log.state(log.name).given:
            env[f"${node.parameter}"] = Packed(node.shape, given, f"{self.path}[{number - 1}]")
        turn = self.inner(node.body, log.name, env, log)
        turn.index = number
        return turn

    async def _read(self, numbers: Sequence[int]) -> list[Child | None]:
        names = [f"{self.path}[{number}]" for number in numbers]
        found = zip(numbers, names, await self.run.pages.read(names), strict=True)
        return [
            self._activity(number, read_page(name, chunks)) if chunks and all(chunks) else None
            for number, name, chunks in found
        ]

    def _missing(self, number: int) -> MissingPage:
        return MissingPage(
            f"the store no longer has `{self.path}[{number}]` of run {self.run.id!r}"
        )

    def waiting(self) -> Iterable[Child]:
        return () if self._turn is None else (self._turn,)

    def keeps(self, child: Child) -> bool:
        """A turn is finished once the loop has gone on from it, if only to fail."""
        state = self.state
        gone_on = child.index != state.turn or state.done or state.failed
        return self.node.final and child.state.done and gone_on

    async def rollback(self, undo: bool) -> None:
        run, state = self.run, self.state
        if not (self.needs_rollback and self.node.has_hooks) or state.turn is None:
            return
        if self.spared:
            await self._repair_kept_turns(undo)
            return
        if self.node.final or not undo:
            numbers = iter([] if state.done else [state.turn])
        else:
            again = run.repeats.elements.get(self.path, set())
            end = state.turn + 1 if state.rewound is None else min(state.rewound, state.turn + 1)
            later = sorted((number for number in again if number >= end), reverse=True)
            numbers = chain(later, reversed(range(end)))
        while batch := list(islice(numbers, _BATCH)):
            for number, turn in zip(batch, await self._read(batch), strict=True):
                run.phase.check()
                await self._roll_back(number, turn, undo)
        if self.node.final and run.state.repairing:
            await self._repair_kept_turns(undo)
        if undo:
            self.rolled_back()

    async def _repair_kept_turns(self, undo: bool) -> None:
        failed = sorted(self.run.repeats.elements.get(self.path, ()), reverse=True)
        for turn in filter(None, await self._read(failed)):
            if self.spared or self.keeps(turn):
                await turn.rollback(undo)

    async def _roll_back(self, number: int, turn: Child | None, undo: bool) -> None:
        state, final = self.state, self.node.final
        if turn is None:
            if undo:
                error = self.describe(self._missing(number))
                hooks.report(self, f"{self.path}[{number}]", "undo", "missing_page", error)
        elif not self.keeps(turn):
            await turn.rollback(undo)
        if undo and not final and (state.rewound is None or number < state.rewound):
            self.record(r.Rewound(self.run.clock.now(), self.path, number))
