"""A step or reactor for each item of a source."""

import logging
from collections.abc import Iterable
from typing import Any

from asyncreactor.definition.expressions import Env
from asyncreactor.definition.functions import Function
from asyncreactor.definition.kinds.map import MapNode
from asyncreactor.definition.kinds.step import StepNode
from asyncreactor.engine import hooks
from asyncreactor.engine.activity import Activity, Child
from asyncreactor.engine.context import RunContext
from asyncreactor.engine.maps.backward import Backward
from asyncreactor.engine.maps.forward import Forward
from asyncreactor.engine.maps.page_store import PageStore
from asyncreactor.engine.pauses import Pause
from asyncreactor.engine.ports import DONE, STOPPED, Board, Verdict
from asyncreactor.errors import LeaseLost, StoreUnavailable
from asyncreactor.journal import pages as paging
from asyncreactor.journal.logs import Log
from asyncreactor.journal.paths import elements_of
from asyncreactor.values import wire
from asyncreactor.values.packed import Lost, Packed, Value
from asyncreactor.values.results import Results

_RESULTS_AT_ONCE = 2000


class Map(Activity[MapNode]):
    __slots__ = ("_pass", "_undo_count", "store")

    def __init__(
        self, run: RunContext, parent: Child | None, node: MapNode, path: str, env: Env, log: Log
    ) -> None:
        super().__init__(run, parent, node, path, env, log)
        self.store = PageStore(self)
        self._pass: Forward | None = None
        self._undo_count: int | None = None

    async def _board(self, forward: bool) -> Board | None:
        """A map in an element, a turn or a boundary is not shared, as helpers stop with the run."""
        run, pages = self.run, self.store.state.pages
        if self.index is not None or run.phase.settling or pages < 2:
            return None
        # Helpers would wait at a gate behind an earlier owner's elements, and this one for them.
        shared = self.node.distribute and self.boundary.parent is None
        if shared and not elements_of(self.path, run.gates.kept_places(False)):
            return await run.boards.offer(self.path, forward, pages)
        await run.boards.recall(self.path, forward)
        return None

    async def forward(self) -> Verdict:
        if (verdict := self.obstacle()) is not None:
            return verdict
        if self._pass is None:
            if self.state.map is None and (verdict := await self._store_source()) is not None:
                return verdict
            board = await self._board(forward=True)
            self._pass = Forward(self, self.store, board)
            if board is None:
                await self._pass.load()
        await self._pass.put_holders_first()
        verdict = await self._pass.pool.drain()
        self._pass.check_failures()
        settled = len(self.store.state.settled) >= self.store.state.pages
        if settled and self.may_complete:
            await self._pass.flag_excess()
        if not (settled and self.may_complete):
            self.run.phase.check()
            return STOPPED if self.boundary.stopped or verdict is DONE else verdict
        self.run.waits.clear(self._pass)
        return self.complete(wire.encode(wire.extend(wire.PAGES, self.store.results())))

    async def _store_source(self) -> Verdict | None:
        try:
            self.bind()
            source = self.node.source.expr.evaluate(self.env)
            if not self.state.started:
                self.start()
            await self.store.store_items(source)
        except (StoreUnavailable, LeaseLost):
            raise
        except BaseException as error:
            self.run.phase.check()
            return self.refuse(error)
        return None

    async def help(self, board: Board, forward: bool) -> Forward | None:
        """Work on a board that the run's owner offers. Gives the pass, if it goes forward."""
        if forward:
            self._pass = Forward(self, self.store, board)
        else:
            await Backward(self, self.store, board, completed=True).finish()
        return self._pass

    async def value(self) -> Value:
        if self.node.lazy:
            return Packed(self.node.shape, self.state.value, self.path)
        pages, results = self.store.results(), {}
        if self._pass is not None:
            results, self._pass = self._pass.results, None
        absent = [n for n in range(self.store.state.pages) if n not in results]
        stride = max(1, _RESULTS_AT_ONCE // self.node.batch_size)
        for first in range(0, len(absent), stride):
            numbers = absent[first : first + stride]
            found = await self.run.pages.read(paging.log_names(pages, numbers))
            try:
                for number, chunks in zip(numbers, found, strict=True):
                    results[number] = paging.unpack_page(pages, number, chunks)
            except paging.MissingPage as error:
                return Lost(error)
        every = [value for number in sorted(results) for value in results[number]]
        return Packed(self.node.shape, wire.array(every), self.path)

    def woke(self, child: Child) -> None:
        if self._pass is not None:
            self._pass.pool.woke(child)

    def waiting(self) -> Iterable[Child]:
        return () if self._pass is None else self._pass.pool.waiting()

    def paused(self, until: int = 0) -> list[Pause]:
        return [] if self._pass is None else self._pass.paused(until)

    async def rollback(self, undo: bool) -> None:
        node, store = self.node, self.store
        if not self.needs_rollback or self.state.map is None or (self.state.done and not undo):
            return
        if not node.has_hooks:
            return
        if self.spared:
            await Backward(self, store, completed=True).finish()
            return
        counting = undo and node.undo_all is not None and self.needs_own_hook
        if counting and any(part.transactional for part in node.element.parts()):
            # One that was cut off may have a result.
            await Backward(self, store, undo=False).finish()
        unfinished = Backward(self, store, undo=undo, counting=counting)
        await unfinished.finish()
        if not undo:
            return
        if node.undo_all is None:
            await Backward(self, store, await self._board(forward=False), completed=True).finish()
        elif counting and unfinished.count:
            await self._undo_all(node.undo_all, unfinished.count)
        self.rolled_back()

    @property
    def undo_count(self) -> int | None:
        return self._undo_count

    async def _undo_all(self, hook: Function, count: int) -> None:
        run, element = self.run, self.node.element
        pages = self.store.pages("undoable", count)
        results: Results[Any] = Results(pages, element.shape, run.pages.source)
        retry = element.code.undo_retry if isinstance(element, StepNode) else None
        self._undo_count = count
        run.failures.log(logging.INFO, "undo_all_started", path=self.path, count=count)
        await hooks.run_hook(self, "undo_all", hook, lambda: results, retry, hook)
        failed = self.path in run.state.leftovers
        run.failures.log(logging.INFO, "undo_all_ended", path=self.path, count=count, failed=failed)
