"""Which of a reactor's nodes comes next."""

import heapq
from collections.abc import Awaitable, Callable
from typing import Protocol

from asyncreactor.definition.node import Node
from asyncreactor.definition.plan import Plan
from asyncreactor.engine.activity import Child
from asyncreactor.engine.boundary import FailureBoundary
from asyncreactor.engine.nodes.first import First
from asyncreactor.engine.ports import Verdict
from asyncreactor.journal.logs import Log


class Reactor(Protocol):
    boundary: FailureBoundary
    log: Log

    def child(self, node: Node) -> Child: ...
    def path_of(self, name: str) -> str: ...
    async def advance(self, child: Child) -> Verdict: ...


class Chain:
    """For a plan in which each node needs the one before, as most do."""

    __slots__ = ("_is_ready", "_nodes", "_scope", "advance", "remaining")

    def __init__(self, scope: Reactor, plan: Plan) -> None:
        self._scope, self._nodes = scope, plan.nodes
        self.advance: Callable[[Child], Awaitable[Verdict]] = scope.advance
        self.remaining = self._is_ready = plan.size

    def next(self, crowded: bool) -> Child | None:
        if not self._is_ready or self._scope.boundary.stopped:
            return None
        self._is_ready = 0
        return self._scope.child(self._nodes[-self.remaining])

    def finished(self, child: Child) -> None:
        self.remaining = self._is_ready = self.remaining - 1


class Graph:
    """Nodes that are ready together start in the order in which they were written."""

    def __init__(self, scope: Reactor, plan: Plan) -> None:
        self._scope, self._plan = scope, plan
        self.remaining = plan.size
        self._lacks = plan.lacks.copy()
        #: Heaps of the positions that are ready: those that run alone, have begun, or neither.
        self._first: list[int] = []
        self._begun: list[int] = []
        self._ready: list[int] = []
        self._races: dict[str, Child] = {}
        #: Whether a node that `runs_alone` is doing so.
        self._alone = False
        for node in plan.first:
            self._make_ready(node)

    def _make_ready(self, node: Node) -> None:
        plan, heap = self._plan, self._ready
        if node.race is not None:
            node = self._outermost_race(node)
            if isinstance(race := self._races.get(node.name), First):
                race.poke()
                return
            self._races[node.name] = self._scope.child(node)
        if node.runs_alone:
            heap = self._first
        elif plan.concurrency:
            state = self._scope.log.nodes.get(self._scope.path_of(node.name))
            heap = self._begun if state is not None and (state.started or state.keys) else heap
        heapq.heappush(heap, plan.position[node.name])

    def _outermost_race(self, node: Node) -> Node:
        while node.race is not None:
            node = self._plan.by_name[node.race]
        return node

    def next(self, crowded: bool) -> Child | None:
        heap = self._first or self._begun or self._ready
        if not heap or self._alone or self._scope.boundary.stopped:
            return None
        if heap is self._begun and not crowded and self._ready and self._ready[0] < heap[0]:
            heap = self._ready
        if crowded and heap is self._ready:
            return None
        node, self._alone = self._plan.nodes[heapq.heappop(heap)], heap is self._first
        return self._races[node.name] if node.outlasts_its_result else self._scope.child(node)

    def advance(self, child: Child) -> Awaitable[Verdict]:
        return self._advance_alone(child) if child.node.runs_alone else self._scope.advance(child)

    async def _advance_alone(self, child: Child) -> Verdict:
        try:
            return await self._scope.advance(child)
        finally:
            self._alone = False

    def finished(self, child: Child) -> None:
        self.remaining -= 1
        if not child.node.outlasts_its_result:
            self.release_dependents(child.node)

    def release_dependents(self, done: Node) -> None:
        for node in self._plan.dependents[done.name]:
            self._lacks[node.name] -= 1
            # A race runs its own delays, so only it can tell what a contender still lacks.
            racing = node.race is not None and self._outermost_race(node).name in self._races
            if racing or not self._lacks[node.name]:
                self._make_ready(node)
