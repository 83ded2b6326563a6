"""Records every attempt of a step or hook, and puts stand-ins in their place."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeAlias, cast

from asyncreactor.definition.kinds.compose import ComposeNode
from asyncreactor.definition.kinds.step import StepNode, TransactionNode
from asyncreactor.definition.plan import Plan
from asyncreactor.engine.context import RunContext
from asyncreactor.engine.step_context import Instrument, StepContext
from asyncreactor.journal.paths import pattern
from asyncreactor.testing._stand_ins import Code, StandIn, as_step, places

Kind: TypeAlias = Literal["step", "compensate", "undo", "undo_all"]

_SHOWN_CALLS = 40


@dataclass(frozen=True, kw_only=True, slots=True)
class Call:
    """One attempt of a step or a hook. `arguments` has them by parameter name."""

    kind: Kind
    path: str
    run_id: str
    attempt: int
    arguments: Mapping[str, Any] = field(repr=False)

    def __str__(self) -> str:
        again = f" (attempt {self.attempt})" if self.attempt > 1 else ""
        return f"{'run' if self.kind == 'step' else self.kind} {self.path}{again}"


def listing(calls: Sequence[Call]) -> str:
    shown = [str(call) for call in calls]
    if len(shown) > _SHOWN_CALLS:
        half = _SHOWN_CALLS // 2
        shown[half:-half] = [f"... {len(shown) - _SHOWN_CALLS} more ..."]
    return ", ".join(shown) or "none"


class Recorder(Instrument):
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.stand_ins: list[StandIn] = []
        self.in_flight = 0
        self._reactors: set[str] = set()
        #: What each step, or child that is replaced, would run: by run id and path.
        self._codes: dict[tuple[str, str], Code] = {}
        #: Encloses the step or its stand-in.
        self.intercept: Callable[[Call, Callable[[], Awaitable[Any]]], Awaitable[Any]]
        self.intercept = lambda call, work: work()

    def paths(self, *kinds: Kind) -> list[str]:
        begun = ((call.run_id, call.path) for call in self.calls if call.kind in kinds)
        return [path for _, path in dict.fromkeys(begun)]

    def check_stand_ins(self, plans: Iterable[Plan]) -> None:
        """With a mistyped path the real step runs, and the test may pass for the wrong reason."""
        known = {place for plan in plans if plan.name in self._reactors for place in places(plan)}
        for stand_in in self.stand_ins if known else ():
            target = stand_in.target
            if misfit := stand_in.misfit(
                known, pattern(target) if isinstance(target, str) else target
            ):
                raise AssertionError(f"the sandbox has a stand-in for {misfit}")

    def _kinds(self, kinds: Mapping[type, Any]) -> Mapping[type, Any]:
        def step(run: RunContext, parent: Any, node: StepNode, path: str, *rest: Any) -> Any:
            self._codes[run.id, path] = node.code
            return kinds[type(node)](run, parent, node, path, *rest)

        def child(run: RunContext, parent: Any, node: ComposeNode, path: str, *rest: Any) -> Any:
            # A child that has begun stays what it was then, whatever has been replaced since.
            if not rest[-1].state(path).started:
                self._codes.pop((run.id, path), None)
                if any(stand_in.target is node.plan for stand_in in self.stand_ins):
                    self._codes[run.id, path] = node.plan
            if (run.id, path) in self._codes:
                return kinds[StepNode](run, parent, as_step(node), path, *rest)
            return kinds[ComposeNode](run, parent, node, path, *rest)

        return {**kinds, StepNode: step, TransactionNode: step, ComposeNode: child}

    def _carrier(self, run_id: str, reactor: str) -> Mapping[str, str]:
        self._reactors.add(reactor)
        return {}

    async def _around(
        self,
        step: StepContext,
        arguments: Mapping[str, Any],
        proceed: Callable[[], Awaitable[Any]],
        mask: Callable[[BaseException], BaseException],
    ) -> Any:
        call = Call(
            kind=cast(Kind, step._kind),
            path=step.path,
            run_id=step.run_id,
            attempt=step.attempt,
            arguments=dict(arguments),
        )
        self.calls.append(call)
        place = (call.kind, call.path, self._codes.get((call.run_id, call.path)))
        stand_in = next((s for s in reversed(self.stand_ins) if s.takes(*place)), None)
        work = partial(stand_in.run, cast(Any, arguments), proceed) if stand_in else proceed
        self.in_flight += 1
        try:
            return await self.intercept(call, work)
        finally:
            self.in_flight -= 1
