"""A reactor's nodes in dependency order: the run's own, a child's or an element's."""

import math
from collections.abc import Iterable
from typing import Any

from asyncreactor.definition.expressions import Env
from asyncreactor.definition.kinds.compose import ComposeNode
from asyncreactor.definition.node import Node
from asyncreactor.engine import hooks
from asyncreactor.engine.activity import Activity, Child
from asyncreactor.engine.context import RunContext
from asyncreactor.engine.deadline import Deadline
from asyncreactor.engine.nodes.ready import Chain, Graph
from asyncreactor.engine.nodes.scope_rules import inputs_of, rollback_order
from asyncreactor.engine.pauses import Pause, earlier
from asyncreactor.engine.pool import Pool
from asyncreactor.engine.ports import (
    BLOCKED,
    DONE,
    PAUSED,
    STOPPED,
    Verdict,
)
from asyncreactor.errors import Busy, IncompatibleRun
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import Log
from asyncreactor.values.mismatch import Mismatch
from asyncreactor.values.packed import Lost, Packed, Value


class Scope(Activity[ComposeNode]):
    __slots__ = ("_awaited", "_deadline", "_order", "_pool", "_values", "output")

    def __init__(
        self,
        run: RunContext,
        parent: Child | None,
        node: ComposeNode,
        path: str,
        env: Env,
        log: Log,
    ) -> None:
        super().__init__(run, parent, node, path, env, log)
        self._pool: Pool | None = None
        #: The interrupts at which it stayed paused, without taking its gates to look at them.
        self._awaited: list[Child] = []
        #: What its nodes can read: inputs by `$name`, and results by name once one needs them.
        self._values: dict[str, Value] = {}
        #: The run's own output is stored with its outcome, and not here too.
        self.output: Packed | None = None
        self._deadline = Deadline(self, node.timeout, self._is_busy) if node.timeout else None

    @classmethod
    def of_run(cls, run: RunContext, log: Log) -> "Scope":
        return cls(run, None, ComposeNode.around(run.plan), "", {}, log)

    def arguments(self, names: Any = None) -> dict[str, Any]:
        if self.parent is not None:
            return super().arguments(names)
        return {name: value.get() for name, value in inputs_of(self).items()}

    def prepare(self) -> None:
        plan = self.node.plan
        for name, value in inputs_of(self).items():
            self._values[f"${name}"] = value
        if plan.gates and self.gates is None:
            try:
                self.gates = self.run.gates.for_node(self, plan.gates, plan.function.defaults)
            except Exception as error:
                if not self.state.started or isinstance(error, IncompatibleRun):
                    raise
                # It could not even roll back, as that takes the gate too.
                why = self.describe(error)
                raise IncompatibleRun(
                    f"`{self.path or plan.name}` has begun, and now has a gate whose key cannot "
                    f"be computed: {why.type_name}: {why.message}"
                ) from None

    async def prepare_for_worker(self) -> None:
        """Do what depends on when the run was started: places in line, and correlation ids."""
        plan = self.node.plan
        early = [node for node in plan.first if node.runs_alone]
        if early or any(gate._kind == "ordered_lock" for gate in plan.gates):
            try:
                self.prepare()
            except Exception:
                return  # The worker will meet the same error, and fail the run with it.
            if self.gates is not None:
                await self.gates.line_up()
            for node in early:
                await self.child(node).forward()

    def child(self, node: Node) -> Child:
        path = self.path_of(node.name) if self.path else node.name
        return self.inner(node, path, self._values, self.log)

    def path_of(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def _is_busy(self) -> bool:
        return self._pool is not None and self._pool.is_busy

    def withdraw(self) -> None:
        super().withdraw()
        if self._deadline is not None:
            self._deadline.cancel()

    async def forward(self) -> Verdict:
        if (verdict := self.obstacle()) is not None:
            return verdict
        if self._deadline is not None and (verdict := await self._deadline.check()) is not None:
            return verdict
        if self._pool is None:
            plan = self.node.plan
            try:
                if self.parent is not None and not self.state.started:
                    self.arguments()
                self.prepare()
            except BaseException as error:
                return self.refuse(error)
            self._order: Chain | Graph = (Chain if plan.is_chain else Graph)(self, plan)
            limit = 1 if plan.is_chain else plan.concurrency or math.inf
            self._pool = Pool(self, limit, self._order)
        if self.gates is None:
            return await self._run(self._pool)
        if self.parent is not None and self.state.started and not self.gates.lasting:
            self._awaited = self._stay_paused()
            if self._awaited:
                if self._deadline is not None:
                    self._deadline.start()
                self.gates.leave()
                return PAUSED
        if (verdict := await self.gates.enter()) is not None:
            return verdict
        verdict = STOPPED
        try:
            verdict = await self._run(self._pool)
        finally:
            if verdict in (DONE, PAUSED):
                self.gates.leave()
            else:
                self.gates.rest()
        return verdict

    def _stay_paused(self) -> list[Child]:
        """If it has only unanswered interrupts to go on with, wait for them and name them."""
        children = {node.name: self.child(node) for node in self.node.plan.nodes}
        ready = [
            child
            for child in children.values()
            if not child.state.done and all(children[name].state.done for name in child.node.needs)
        ]
        racing = any(child.node.race for child in children.values())
        if racing or not all(child.awaits_a_payload for child in ready):
            return []
        for child in ready:
            child.wake_on_payload(self)
        return ready

    async def _run(self, pool: Pool) -> Verdict:
        if self._deadline is not None:
            self._deadline.start()
        elif not self.state.started:
            self.start()
        verdict = await pool.drain()
        if self._order.remaining or not self.may_complete:
            self.run.phase.check()
            if self._deadline is not None:  # Its alarm may have rung, and be on its way.
                await self._deadline.check()
            return STOPPED if self.boundary.stopped or verdict is DONE else verdict
        if self.parent is None and self.run.phase.settling:
            return STOPPED
        if (waiting := await self.gather_output()) is not None:
            return waiting
        if self.gates is not None:
            await self.gates.secure()
        assert self.output is not None
        self._pool = None
        del self._order  # It refers to this scope, which is then freed with no collection.
        if self._deadline is not None:
            self._deadline.cancel()
        return self.complete() if self.parent is None else self.complete(self.output.raw)

    async def gather_output(self) -> Verdict | None:
        plan = self.node.plan
        for name in plan.output_reads:
            if name not in self._values and (verdict := await self._fetch(name, self)) is not None:
                return verdict
        try:
            raw, source = (
                plan.output.store(self._values, self.run.limits),
                self._values.get(plan.output.link or ""),
            )
        except Mismatch as error:
            return self.refuse(self.invalid("result", "result", error))
        except BaseException as error:
            return self.refuse(error)
        same = (
            isinstance(source, Packed) and source.raw is raw and source.shape is plan.output.shape
        )
        self.output = (
            source
            if same and isinstance(source, Packed)
            else Packed(plan.output.shape, raw, "the run's result")
        )
        return None

    async def advance(self, child: Child) -> Verdict:
        node, values = child.node, self._values
        if child.state.done and not node.outlasts_its_result:
            return DONE
        if node.handoff == "before" and not child.state.started:
            self._hand_off(child)
        for name in node.reads:
            if name not in values and (verdict := await self._fetch(name, child)) is not None:
                return verdict
        verdict = await child.forward()
        if verdict is DONE:
            if node.handoff == "after":
                self._hand_off(child)
            if node.is_read and not node.late_result and (value := await child.value()) is not None:
                values[node.name] = value
        return verdict

    def _hand_off(self, child: Child) -> None:
        if self.run.policy.has_caller and not (child.state.handed or self.run.state.stopped):
            child.record(r.Handed(self.run.clock.now(), child.path))
            self.run.recorder.note(r.HandedOff(self.run.clock.now()))
            self.run.phase.stop("handed off")

    def release_dependents(self, race: Child) -> None:
        assert self._pool is not None and isinstance(self._order, Graph)
        self._order.release_dependents(race.node)
        self._pool.fill()

    async def _fetch(self, name: str, reader: Child) -> Verdict | None:
        """Make a result readable. Only a `late_result` can keep its reader waiting."""
        run, source = self.run, self.child(self.node.plan.by_name[name])
        if late := source.node.late_result:
            if (verdict := reader.obstacle()) is not None:
                return verdict
            source.wake_when_ready(reader)
        if (value := await source.value()) is not None:
            self._values[name] = value
            if late and reader.state.waited:
                reader.record(r.Waited(run.clock.now(), reader.path, 0))
            return None
        own = None if reader is self else reader.node.wait
        limit = source.node.wait if own is None else own
        if reader.keep_waiting(limit, f"the spawned run `{source.path}`"):
            return BLOCKED
        if reader is not self and reader.state.running:  # To fail would forget what it has done.
            raise IncompatibleRun(
                f"`{reader.path}` has begun, and now reads `{source.path}`, which has no result yet"
            )
        return reader.refuse(
            Busy(
                f"{self.node.plan.name}: `{reader.path or 'its result'}` gave up waiting for the "
                f"spawned run `{source.path}`. Is a worker running? To wait longer, set wait=."
            )
        )

    def woke(self, child: Child) -> None:
        if self._pool is not None:
            self._pool.woke(child)
        else:  # A helper works on a map within it, and on nothing else.
            self.wake()

    def paused(self, until: int = 0) -> list[Pause]:
        if self._deadline is not None:
            until = earlier(until, self.state.until)
        return [pause for child in self._awaited or self.waiting() for pause in child.paused(until)]

    def waiting(self) -> Iterable[Child]:
        return () if self._pool is None else self._pool.waiting()

    async def begun(self, node: Node) -> Child:
        """The activity of a node that has begun, with all that it reads."""
        for name in node.reads:
            if name not in self._values:
                source = self.child(self.node.plan.by_name[name])
                value = await source.value() if source.state.done else None
                gone = IncompatibleRun(f"`{node.name}` now reads `{name}`, which has no result")
                self._values[name] = Lost(gone) if value is None else value
        return self.child(node)

    async def find(self, path: str) -> Child:
        if path == self.path:
            return self
        self.prepare()
        name = path[len(self.path) :].lstrip(".").partition(".")[0]
        [node] = (n for n in self.node.plan.nodes if any(part.name == name for part in n.parts()))
        return await (await self.begun(node)).find(path)

    async def rollback(self, undo: bool) -> None:
        if not self.needs_rollback or (self.state.done and not undo and self.parent is not None):
            return
        self.prepare()
        if self.gates is not None:
            try:
                await self.gates.enter_back()
            except Busy as busy:
                if undo and not self.spared:
                    hooks.report(self, self.path, "undo", "gate_busy", self.describe(busy))
                return
        try:
            children = map(self.child, self.node.plan.nodes)
            for node in rollback_order(children, self.boundary.state.trip):
                await (await self.begun(node)).rollback(undo)
            if undo:
                self.rolled_back()
                left = self.run.state.leftovers.get(self.path)
                if left is not None and left.reason == "gate_busy":  # It was, earlier this round.
                    self.run.recorder.note(r.Cleared(self.run.clock.now(), self.path))
        finally:
            if self.gates is not None and undo and not self.run.phase.over:
                self.gates.leave()
            elif self.gates is not None:
                self.gates.rest()
