"""A map's pass in a rollback, from the highest index down."""

from typing import TYPE_CHECKING

from asyncreactor.execution import hooks
from asyncreactor.execution.activity import DONE, Verdict
from asyncreactor.execution.maps.board import Board
from asyncreactor.execution.maps.shelf import Page
from asyncreactor.execution.maps.sweep import Sweep
from asyncreactor.execution.pool import Child
from asyncreactor.journal import records as r

if TYPE_CHECKING:
    from asyncreactor.execution.maps.map import Map


class Backward(Sweep):
    """Visits the elements that did not complete, and with `completed` also those that did.

    `undo` is passed on to each. With `counting` it reads every page, to count the completed ones.
    """

    def __init__(
        self,
        owner: "Map",
        board: Board | None = None,
        *,
        undo: bool = True,
        completed: bool = False,
        counting: bool = False,
    ) -> None:
        super().__init__(owner, board)
        self._undo = undo
        self._completed = completed
        self._counting = counting
        self.count = 0
        prefix, size = f"{owner.path}[", self.shelf.state.size
        indexes = [path[len(prefix) : -1] for path in self.x.retries if path.startswith(prefix)]
        #: Pages with a rollback failure that this round has yet to try again.
        self._again = {int(index) // size for index in indexes if index.isdecimal()}

    @property
    def stopped(self) -> bool:
        return self.x.over

    def _needs_visit(self, number: int) -> bool:
        state = self.shelf.state
        if number not in state.reached:
            return False
        if self._counting or number in self._again:
            return True
        return number not in (state.cleaned if self._completed else state.settled)

    def numbers(self) -> list[int]:
        return [n for n in sorted(self.shelf.state.reached, reverse=True) if self._needs_visit(n)]

    def drawn(self, number: int) -> int | None:
        page = self.shelf.state.pages - 1 - number
        return page if self._needs_visit(page) else None

    def wanted(self, page: Page) -> list[int]:
        owner, retries, wanted = self.owner, self.x.retries, []
        if page.lost is not None:
            path = f"{owner.path}[{page.indexes[0]}]"
            left = self.x.run.leftovers.get(path)
            if left is None or (left.round, left.reason) != (self.x.run.round, "missing_page"):
                hooks.report(owner, path, "undo", "missing_page", owner.describe(page.lost))
            return []
        for index in reversed(page.indexes):
            path = f"{owner.path}[{index}]"
            state = page.log.nodes.get(path)
            if state is None or state.skipped or not state.started:
                continue
            self.count += state.done
            if (self._completed or not state.done) and (not state.unwound or path in retries):
                wanted.append(index)
        return wanted

    async def advance(self, child: Child) -> Verdict:
        await child.rollback(self._undo)
        return DONE

    def page_done(self, page: Page) -> None:
        if self._completed:
            self._again.discard(page.number)
            self.owner.record(r.Cleaned(self.x.clock.now(), self.owner.path, page.number))

    async def run(self) -> None:
        await self.pool.drain()
        self.x.check()
