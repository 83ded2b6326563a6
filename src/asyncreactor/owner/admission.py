"""Fits a run that was started by name to its definition, when its first owner takes it."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from asyncreactor.definition.inputs import admit
from asyncreactor.definition.plan import NO_OUTLINE, Plan
from asyncreactor.errors import IncompatibleRun, InvalidInput
from asyncreactor.journal import logs
from asyncreactor.journal import records as r
from asyncreactor.journal.state import RunState
from asyncreactor.owner import compatibility, new_run
from asyncreactor.owner.loaded_run import LoadedRun
from asyncreactor.owner.services import Services
from asyncreactor.owner.unknown_keys import warn_of_unknown_keys
from asyncreactor.stores import finding
from asyncreactor.values.failures import describe
from asyncreactor.values.packed import Packed
from asyncreactor.values.results import with_source
from asyncreactor.values.shape import LOOSE


def is_pending(run: RunState) -> bool:
    return run.filed is not None and (run.filed.unchecked or run.outline == NO_OUTLINE)


def _inputs_fit(plan: Plan, journal: logs.Journal) -> bool:
    try:
        compatibility.check_inputs(plan, journal)
    except IncompatibleRun:
        return False
    return True


class Admission:
    """Making one changes the journal in memory. `record` stores all of that in one commit."""

    def __init__(
        self, services: Services, plan: Plan, journal: logs.Journal, main: Sequence[bytes]
    ) -> None:
        state = journal.run
        self._filed = state.filed or new_run.UNFILED
        self.refusal: InvalidInput | None = None
        state.opened = replace(
            state.opened, version=plan.version, outline=plan.outline, module=plan.module
        )
        state.outline = plan.outline
        try:
            self._check(services, plan, journal)
        except InvalidInput as error:
            self.refusal = error
        rest = [each for each in logs.read_records(main, logs.MAIN) if type(each) is not r.Filed]
        self._records = [state.opened, *rest[1:]]

    def _check(self, services: Services, plan: Plan, journal: logs.Journal) -> None:
        if not (self._filed.unchecked or _inputs_fit(plan, journal)):
            # A stored schedule's inputs were checked by the code of the day when it was put.
            self._filed = replace(self._filed, unchecked=True)
        filed, stored = self._filed, journal.inputs
        if filed.unchecked:
            sent = {n: Packed(LOOSE, raw, f"the input {n}").get() for n, raw in stored.items()}
            arguments = (plan.name, plan.function, (), sent, services.limits)
            inputs = with_source(services.connection, admit, *arguments)
            warn_of_unknown_keys(plan.name, inputs.dropped)
            stored, journal.run.opened.digests = inputs.stored, inputs.digests
        defined = new_run.as_defined(services, plan, stored, filed)
        # Its starter's labels win, and its lane was chosen when it was stored.
        labels = defined.labels | filed.labels
        self._filed = replace(defined, labels=labels, fair=filed.fair, unchecked=False)
        journal.inputs = stored

    def record(self, run: LoadedRun) -> None:
        now, state = run.clock.now(), run.state
        run.journal.log.loaded(0, [])  # The log is written again from its first chunk.
        for record in self._records:
            run.lease.add(run.journal.log, record)
        run.recorder.copy(self._filed)
        run.lease.put(logs.INPUTS, run.journal.inputs)
        run.lease.label(finding.indexed(self._filed.labels))
        if self.refusal is not None and not state.stopped:
            error = describe(self.refusal, (), run.services.limits)
            run.failures.book.keep(error, self.refusal)
            run.failures.book.let_go(error.id)
            run.failures.report(logging.ERROR, "node_failed", error, True, path="")
            run.recorder.note(r.Failed(now, "", error))
            run.recorder.note(r.Tripped(now, "", "", state.opened.reactor, error))
