"""Says in one line why a run needs attention."""

from asyncreactor.connection.connection import Connection
from asyncreactor.errors import IncompatibleRun, RunNotFound
from asyncreactor.inspection.reports import RunSummary
from asyncreactor.inspection.wording import some_of
from asyncreactor.journal import logs
from asyncreactor.journal.state import RunState
from asyncreactor.values.failures import ErrorInfo

_LONGEST_MESSAGE = 200


async def why_attention(connection: Connection, run: RunSummary) -> str:
    """It reads the run's main log, but not its inputs or pages."""
    if run.note or not run.attention:
        return run.note
    try:
        found = await connection.read(run.id, logs.MAIN)
        journal = logs.Journal(logs.read_opened(found.info.format, found.logs[0]), {})
        for record in logs.read_records(found.logs[0], logs.MAIN):
            journal.fold(record)
    except (IncompatibleRun, RunNotFound) as error:
        return str(error)
    return _reason(journal.run)


def _reason(run: RunState) -> str:
    if run.aborted is not None:
        where = f" at {some_of(run.aborted.interrupted, 3)}" if run.aborted.interrupted else ""
        how = "Aborted in its rollback" if run.backward else "Aborted"
        if run.keeps_its_work and run.root.trip is not None and not run.backward:
            how = "Failed past its pivot" if run.pivoted else "Held after a failure"
        return f"{how}{where}: {_told(run.aborted.cause)}"
    for left in run.leftovers.values():
        more = f" (and {len(run.leftovers) - 1:,} more)" if len(run.leftovers) > 1 else ""
        if left.reason == "outcome_unknown":
            return f"The outcome of {left.path} is unknown{more}"
        return f"The {left.kind} of {left.path} failed{more}: {_told(left.error)}"
    return "; ".join(f"{flag.path}: {flag.reason}" for flag in list(run.flags.values())[:3])


def _told(error: ErrorInfo) -> str:
    return f"{error.type_name}: {error.message[:_LONGEST_MESSAGE]}".removesuffix(": ")
