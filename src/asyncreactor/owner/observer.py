"""Turns a run's records into events for its listeners."""

from typing import Any

from asyncreactor import events as e
from asyncreactor.basics.clock import Clock, moment
from asyncreactor.connection.lease import Lease
from asyncreactor.definition.kinds.compose import ComposeNode
from asyncreactor.engine.ports import NodeAtPath
from asyncreactor.journal import records as r
from asyncreactor.journal.state import RunState
from asyncreactor.owner.listeners import Listener, Listeners

_Projection = tuple[type[e.Event], dict[str, Any]] | None


class Observer:
    def __init__(
        self,
        state: RunState,
        lease: Lease,
        clock: Clock,
        listeners: tuple[Listener, ...],
        outlet: Listeners,
    ) -> None:
        self._state = state
        self._lease = lease
        self._clock = clock
        self._listeners = listeners
        self._outlet = outlet

    def emit(self, kind: type[e.Event], _from: NodeAtPath | None = None, /, **fields: Any) -> None:
        listeners = self._listeners
        while _from is not None and _from.parent is not None:
            if isinstance(_from.node, ComposeNode):  # A child's listeners hear its own nodes.
                listeners += tuple(n for n in _from.node.plan.listeners if n not in listeners)
            _from = _from.parent
        reactor, time = self._state.opened.reactor, moment(self._clock.now())
        event = kind(run_id=self._lease.run_id, reactor=reactor, time=time, **fields)
        self._lease.then(lambda: self._outlet.deliver(listeners, event))

    def saw(self, activity: NodeAtPath | None, record: r.Record) -> None:
        found = self._of_run(record) if activity is None else self._of_node(activity, record)
        if found is not None:
            self.emit(found[0], activity, **found[1])

    def _of_run(self, record: r.Record) -> _Projection:
        run = self._state
        match record:
            case r.Ended():
                duration = (record.at - run.opened.at) / 1000
                left = len(run.leftovers)
                fields = {"status": record.status, "duration": duration}
                return e.RunEnded, fields | {"rollback_failures": left}
            case r.Tripped():
                return e.RunFailing, {"path": record.culprit, "error": record.error.rebuild()}
            case r.Aborted() if self._lease.board is None:
                cause = record.cause.rebuild()
                return e.RunAborted, {"interrupted": tuple(record.interrupted), "cause": cause}
            case r.Recovered():
                return e.RunRecovered, {}
        return None

    def _of_node(self, activity: NodeAtPath, record: r.Record) -> _Projection:
        state, run, kind = activity.state, self._state, activity.node.kind
        at: dict[str, Any] = {"path": activity.path}
        compensating = state.unwinding == "compensate"
        match record:
            case r.Unwinding() if compensating:
                return e.CompensateStarted, at
            case r.Unwinding():
                return e.UndoStarted, at | {"count": activity.undo_count}
            case r.Unwound() if state.unwinding and activity.path not in run.leftovers:
                if compensating:
                    return e.CompensateEnded, at
                return e.UndoEnded, at | {"count": activity.undo_count}
            case r.Stuck():
                at = {"path": record.path, "reason": record.reason, "error": record.error.rebuild()}
                if record.kind == "compensate":
                    return e.CompensateFailed, at
                return e.UndoFailed, at | {"count": activity.undo_count}
            case r.Settled() | r.Cleaned() if state.map is not None:
                undoing, total = isinstance(record, r.Cleaned), state.map.items.count
                pages = state.map.cleaned if undoing else state.map.settled
                done = len(pages) * state.map.size
                done -= -total % state.map.size if state.map.pages - 1 in pages else 0
                return e.MapProgress, at | {"done": done, "total": total, "undoing": undoing}
            case r.Started() if activity.parent is None and state.started == record.at:
                return e.RunStarted, {}
            case r.Done(skipped=False) if kind == "interrupt":
                return e.RunResumed, at
            case r.SetAside() if state.former and (caught := state.former.caught):
                error = caught.trip.error.rebuild()
                return e.FailureCaught, at | {"error": error, "fallback": record.then or None}
            case r.Lost():
                return e.RaceLost, at
            case r.Looped():
                return e.TurnStarted, at | {"turn": record.turn}
        return _of_step(activity, record) if kind == "step" else None


def _of_step(step: NodeAtPath, record: r.Record) -> _Projection:
    fields: dict[str, Any] = {"path": step.path, "attempt": step.state.attempt}
    match record:
        case r.Started():
            return e.StepStarted, fields
        case r.Done() | r.Stopped():
            duration = (record.at - (step.state.latest or record.at)) / 1000
            return e.StepEnded, fields | {"duration": duration, "skipped": step.state.skipped}
        case r.Deferred():
            error = record.error and record.error.rebuild()
            return e.StepRetrying, fields | {"due": moment(record.until), "error": error}
        case r.Failed() | r.CutShort():
            return e.StepFailed, fields | {"error": record.error.rebuild()}
    return None
