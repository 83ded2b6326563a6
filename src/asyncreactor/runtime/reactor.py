"""`@reactor`: the one place where a definition meets a runtime."""

import copy
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, ParamSpec, Protocol, Self, TypeVar, overload

from asyncreactor.definition.checks import Duration
from asyncreactor.definition.composable import Composable, build_plan
from asyncreactor.definition.diagram import mermaid
from asyncreactor.definition.gates import Gate
from asyncreactor.definition.labels import LabelValue, TemplateSource
from asyncreactor.definition.refs import Ref
from asyncreactor.definition.rollback_plan import RollbackEntry, rollback_plan
from asyncreactor.engine.step_context import Instrument
from asyncreactor.errors import DefinitionError
from asyncreactor.outcomes import Outcome
from asyncreactor.owner import new_run
from asyncreactor.owner.listeners import Listener, checked_listeners
from asyncreactor.runtime import databases, starting
from asyncreactor.runtime.run import Run
from asyncreactor.runtime.runtime import Runtime, current_runtime

P = ParamSpec("P")
R = TypeVar("R")


class Reactor(Composable[P, R]):
    """A saga. Run it, start it for a worker, or call it in another reactor's body."""

    _runtime: Runtime | None = None

    def using(
        self,
        *,
        id: str | None = None,
        runtime: Runtime | None = None,
        delay: Duration | datetime | None = None,
        labels: Mapping[str, LabelValue] | None = None,
        priority: int | None = None,
        session: "databases.Session | None" = None,
    ) -> Self:
        """The same reactor with options for one run. Runs that are given one `id` are one run.

        `priority` is from -10 to 10, and workers take the highest first. Before `spawn`, all but
        `runtime` and `session` may be refs.

        With `session`, a run that is started exists if and only if that transaction commits.
        """
        changed = copy.copy(self)
        changed._id = self._id if id is None else id
        changed._runtime = runtime or self._runtime
        changed._session = self._session if session is None else session
        if delay is None and labels is None and priority is None:
            return changed
        given: dict[str, Any] = {"delay": delay, "labels": labels, "priority": priority}
        given = {option: value for option, value in given.items() if value is not None}
        known = {option: value for option, value in given.items() if not isinstance(value, Ref)}
        if isinstance(labels, Mapping):
            known["labels"] = {n: "" if isinstance(v, Ref) else v for n, v in labels.items()}
            earlier = self._using.get("labels")
            given["labels"] = {**(earlier if isinstance(earlier, dict) else {}), **labels}
        changed._for_run = self._for_run.but(self.name, **known)
        changed._using = {**self._using, **given}
        return changed

    async def run(self, /, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]:
        """Run here, and return the outcome. Cancelling this aborts the run, with no rollback."""
        if self._session is not None:
            raise DefinitionError(
                f"{self.name}: a run with session= does not exist until that transaction commits, "
                "so it cannot run in it. Use start(), and await its result() after the commit."
            )
        runtime = self._runtime_of_its_own()
        run_id, inputs = runtime._run_id(self._id), runtime._admit(self._plan, args, kwargs)
        return await starting.run(runtime._services, self._plan, run_id, inputs, self._for_run)

    async def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Store the run for a worker, and return its handle."""
        runtime = self._runtime_of_its_own()
        run_id, inputs = runtime._run_id(self._id), runtime._admit(self._plan, args, kwargs)
        services, request = runtime._services, (self._plan, run_id, inputs, self._for_run)
        if self._session is None:
            await starting.start(services, *request)
        else:
            new = new_run.of_plan(services, *request)
            await services.outbox(self.name).start(self._session, run_id, new, self._id is not None)
        return Run(runtime, run_id)

    def _runtime_of_its_own(self) -> Runtime:
        if self._options.timeout is not None:
            raise DefinitionError(
                f"{self.name}.options(timeout=) is for a node in another reactor. "
                "Give a run of its own its deadline with @reactor(timeout=...)."
            )
        return self._runtime or current_runtime(self.name)

    def mermaid(self) -> str:
        """The plan as a Mermaid flowchart."""
        return mermaid(self._plan)

    def rollback_plan(self) -> dict[str, RollbackEntry]:
        """For each node, what a failure there would compensate, undo and leave in place."""
        return rollback_plan(self._plan)


class _Decorator(Protocol):
    def __call__(self, fn: Callable[P, R], /) -> Reactor[P, R]: ...


@overload
def reactor(fn: Callable[P, R], /) -> Reactor[P, R]: ...
@overload
def reactor(
    *,
    name: str | None = None,
    version: int = 1,
    concurrency: int | None = None,
    on_abort: Literal["keep", "undo", "recover"] = "keep",
    on_failure: Literal["undo", "hold"] = "undo",
    timeout: Duration | None = None,
    gates: Iterable[Gate] = (),
    queue: str = "default",
    listeners: Iterable[Listener | Instrument] = (),
    moved_from: str | Iterable[str] = (),
    labels: Mapping[str, TemplateSource] | None = None,
    fair: TemplateSource | None = None,
    retention: Duration | None = None,
) -> _Decorator: ...
def reactor(
    fn: Any = None,
    /,
    *,
    name: str | None = None,
    version: int = 1,
    concurrency: int | None = None,
    on_abort: Literal["keep", "undo", "recover"] = "keep",
    on_failure: Literal["undo", "hold"] = "undo",
    timeout: Duration | None = None,
    gates: Iterable[Gate] = (),
    queue: str = "default",
    listeners: Iterable[Listener | Instrument] = (),
    moved_from: str | Iterable[str] = (),
    labels: Mapping[str, TemplateSource] | None = None,
    fair: TemplateSource | None = None,
    retention: Duration | None = None,
) -> Any:
    """Make a saga of a function that wires steps together. Its body runs once, now, on refs."""

    def define(fn: Callable[..., Any]) -> Reactor[..., Any]:
        plan = build_plan(
            fn,
            name=name,
            version=version,
            concurrency=concurrency,
            on_abort=on_abort,
            on_failure=on_failure,
            timeout=timeout,
            gates=gates,
            queue=queue,
            listeners=checked_listeners(listeners),
            moved_from=moved_from,
            labels=labels,
            fair=fair,
            retention=retention,
        )
        return Reactor(plan)

    return define if fn is None else define(fn)
