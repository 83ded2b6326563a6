"""A map's pass forward."""

from typing import TYPE_CHECKING

from msgspec import Raw

from asyncreactor.errors import RunFailed
from asyncreactor.execution import endings
from asyncreactor.execution.activity import DONE, NONE, STOPPED, Verdict
from asyncreactor.execution.maps.board import Board
from asyncreactor.execution.maps.shelf import Page
from asyncreactor.execution.maps.sweep import Sweep
from asyncreactor.execution.pool import Child
from asyncreactor.execution.unwinding import unwind
from asyncreactor.journal import records as r
from asyncreactor.link.pages import values_of

if TYPE_CHECKING:
    from asyncreactor.execution.maps.map import Map


class Forward(Sweep):
    def __init__(self, owner: "Map", board: Board | None) -> None:
        super().__init__(owner, board)
        self._domain = owner.domain
        self._reached = self.shelf.state.reached
        #: The failures in each page that is not settled yet.
        self._failures: dict[int, int] = {}

    @property
    def stopped(self) -> bool:
        return self._domain.stopped

    def numbers(self) -> list[int]:
        state = self.shelf.state
        every = sorted(state.reached) if self.x.settling else range(state.pages)
        return [number for number in every if number not in state.settled]

    def drawn(self, number: int) -> int | None:
        return None if number in self.shelf.state.settled else number

    def wanted(self, page: Page) -> list[int]:
        if page.lost is None and None in page.items:
            page.lost = self.shelf.lost_item(page.indexes[page.items.index(None)])
        if page.lost is not None:
            self.owner.refuse(page.lost)
            return []
        if not page.log.nodes:
            return list(page.indexes)
        states = {i: page.log.state(f"{self.owner.path}[{i}]") for i in page.indexes}
        era = self.x.run.era
        self._failures[page.number] = sum(s.forfeited and s.era == era for s in states.values())
        return [index for index, state in states.items() if not (state.done or state.forfeited)]

    def starting(self, page: Page) -> None:
        if page.number not in self._reached:
            record = r.Reached(self.x.clock.now(), self.owner.path, page.number)
            self.owner.record(record)
            self.x.lease.add(page.log, record)

    async def advance(self, child: Child) -> Verdict:
        verdict = await child.forward()
        if verdict is not STOPPED or self.x.run.turn == "cancel":
            return verdict
        if self.owner.node.atomic:
            # With a pivot, what encloses the map may be tried afresh instead of rolled back.
            if child.broken and not self.x.plan.has_pivot:
                await unwind(child)
            return STOPPED
        return STOPPED if child.state.trip is None else await self._forfeit(child, child.state.trip)

    async def _forfeit(self, child: Child, trip: r.Tripped) -> Verdict:
        x, page = self.x, self.page_of(child)
        self._failures[page.number] = self._failures.get(page.number, 0) + 1
        if self._too_many():
            self.owner.trip(trip.culprit, trip.reactor, trip.error)
            if x.run.pivoted and child.broken:
                # `recover()` tries it afresh, unless an enclosing element rolls back.
                self._failures[page.number] -= 1
                child.record(r.Reset(x.clock.now(), child.path))
                return STOPPED
        await unwind(child)
        item = Raw(page.items[page.indexes.index(child.index or 0)] or NONE)
        value = endings.failure(x.run_id, x.run, trip, index=child.index, item=item)
        child.record(r.Forfeited(x.clock.now(), child.path, value, x.run.era))
        if self.owner.node.lazy:
            x.link.errors.let_go(trip.error.id)
        return DONE

    def _too_many(self) -> int:
        most, era = self.owner.node.max_failures, self.x.run.era
        if most is None:
            return 0
        settled = [page.failures for page in self.shelf.state.settled.values() if page.era == era]
        count = sum(settled) + sum(self._failures.values())
        return count if count > most else 0

    def check_failures(self) -> None:
        """Workers that share a map may each stay within the limit, and together pass it."""
        if not self.stopped and (count := self._too_many()):
            node = self.owner.node
            self.owner.refuse(
                RunFailed(
                    f"{node.reactor}: {count} elements of `{self.owner.path}` failed, and "
                    f"max_failures is {node.max_failures}"
                )
            )

    def page_done(self, page: Page) -> None:
        x, owner = self.x, self.owner
        failures = self._failures.pop(page.number, 0)
        owner.record(r.Settled(x.clock.now(), owner.path, page.number, failures, x.run.era))
        if not owner.node.lazy and x.lease.board is None:
            owner.results[page.number] = values_of(owner.pages(), page.number, page.log)
        if owner.node.distribute:
            self.check_failures()
