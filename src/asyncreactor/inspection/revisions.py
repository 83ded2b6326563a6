"""A run's revision: what an action carries, so that it applies only to the run as it was seen."""

from hashlib import blake2b

from asyncreactor.errors import InvalidInput, RunChanged
from asyncreactor.journal.logs import Journal
from asyncreactor.outcomes import Status
from asyncreactor.stores import ops

UNDER_WAY = (Status.PENDING, Status.RUNNING, Status.ROLLING_BACK)


def digest(*parts: object, size: int = 8) -> str:
    return blake2b(repr(parts).encode(), digest_size=size).hexdigest()


def of_summary(info: ops.RunInfo) -> str:
    """Nothing is written without a lease, so this tells one abort or pause from the next."""
    return digest(*info.seen)


def of_journal(info: ops.RunInfo, journal: Journal) -> str:
    """A run that polls gets a new lease each time, so one under way goes by what it has done."""
    if info.status not in UNDER_WAY:
        return of_summary(info)
    completed = sum(state.done for state in journal.log.nodes.values())
    return digest(info.created, info.status, info.updated, completed)


def check(revision: str | None, info: ops.RunInfo, journal: Journal) -> ops.Seen | None:
    """Raises `RunChanged`, unless there is no `revision` or it is the run's.

    It gives what the action's write must `expect`. If the store then finds the run otherwise, the
    action reads it again and comes back here.
    """
    if revision is None:
        return None
    if not isinstance(revision, str):
        raise InvalidInput(f"revision= takes the `revision` of a summary, not {revision!r:.80}")
    if revision not in (of_summary(info), of_journal(info, journal)):
        raise RunChanged(
            f"run {info.id!r} has changed since you looked at it, so nothing was done. "
            f"Its status is now {info.status}."
        )
    return info.seen
