"""A map's pass in a rollback, from the highest index down."""

from asyncreactor.definition.kinds.map import MapNode
from asyncreactor.engine import hooks
from asyncreactor.engine.activity import Activity, Child
from asyncreactor.engine.maps.element_pass import ElementPass
from asyncreactor.engine.maps.page_store import Page, PageStore
from asyncreactor.engine.ports import (
    DONE,
    Board,
    Verdict,
)
from asyncreactor.journal import records as r


class Backward(ElementPass):
    """Visits the elements that did not complete, and with `completed` also those that did.

    `undo` is passed on to each. With `counting` it reads every page, to count the completed ones.
    """

    def __init__(
        self,
        owner: Activity[MapNode],
        store: PageStore,
        board: Board | None = None,
        *,
        undo: bool = True,
        completed: bool = False,
        counting: bool = False,
    ) -> None:
        super().__init__(owner, store, board)
        self._undo = undo
        self._completed = completed
        self._counting = counting
        self._spared = owner.spared
        self.count = 0
        #: Pages with a rollback failure that this round has yet to try again.
        self._again = {i // store.state.size for i in self.run.repeats.elements.get(owner.path, ())}

    @property
    def stopped(self) -> bool:
        return self.run.phase.over

    def _needs_visit(self, number: int) -> bool:
        state = self.store.state
        if number not in state.reached:
            return False
        if self._counting or number in self._again:
            return True
        finished = state.cleaned if self._completed else state.settled
        return not (self._spared or number in finished)

    def numbers(self) -> list[int]:
        return [n for n in sorted(self.store.state.reached, reverse=True) if self._needs_visit(n)]

    def drawn(self, number: int) -> int | None:
        page = self.store.state.pages - 1 - number
        return page if self._needs_visit(page) else None

    def wanted(self, page: Page) -> list[int]:
        owner, retries, wanted = self.owner, self.run.repeats.paths, []
        if page.lost is not None and self._spared:
            return []
        if page.lost is not None:
            path = f"{owner.path}[{page.indexes[0]}]"
            left = self.run.state.leftovers.get(path)
            if left is None or (left.round, left.reason) != (self.run.state.round, "missing_page"):
                hooks.report(owner, path, "undo", "missing_page", owner.describe(page.lost))
            return []
        for index in reversed(page.indexes):
            path = f"{owner.path}[{index}]"
            state = page.log.nodes.get(path)
            if state is None or state.skipped or not state.started:
                continue
            self.count += state.done and not state.unwound  # By code that had no `undo_all`.
            if (self._completed or not state.done) and (not state.unwound or path in retries):
                wanted.append(index)
        return wanted

    async def advance(self, child: Child) -> Verdict:
        await child.rollback(self._undo)
        return DONE

    def page_done(self, page: Page) -> None:
        if self._completed and not self._spared:
            self._again.discard(page.number)
            self.owner.record(r.Cleaned(self.run.clock.now(), self.owner.path, page.number))

    async def finish(self) -> None:
        if self._shared:
            await self.put_holders_first()
        await self.pool.drain()
        self.run.waits.clear(self)
        self.run.phase.check()
