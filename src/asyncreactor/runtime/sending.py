"""Leaves a payload for the next interrupt of a name."""

from collections.abc import Iterator
from contextlib import contextmanager

from asyncreactor import errors
from asyncreactor.connection.connection import Connection, not_found
from asyncreactor.definition import checks
from asyncreactor.definition.kinds.interrupt import InterruptNode
from asyncreactor.definition.plan import Plan
from asyncreactor.inspection import revisions
from asyncreactor.journal import logs, messages
from asyncreactor.outcomes import Status
from asyncreactor.owner.mailbox import GOING_FORWARD
from asyncreactor.owner.services import Services
from asyncreactor.owner.unknown_keys import warn_of_unknown_keys
from asyncreactor.runtime import stored
from asyncreactor.stores import ops
from asyncreactor.values import unannotated
from asyncreactor.values.annotations import Shapes
from asyncreactor.values.mismatch import Mismatch
from asyncreactor.values.packed import accept
from asyncreactor.values.parsing import dropped_keys
from asyncreactor.values.results import with_source
from asyncreactor.values.shape import Origin

MOST_UNREAD = 10_000
_LONGEST_TEXT = 1024
_SHAPES = Shapes({}, "send()")


async def send(
    services: Services,
    run_id: str,
    name: str,
    payload: object,
    id: str | None,
    revision: str | None,
) -> bool:
    _check_text(name, "name", errors.InvalidPayload)
    if id is not None:
        _check_text(id, "id", errors.InvalidInput)
    while (accepted := await _post(services, run_id, name, payload, id, revision)) is None:
        pass
    return accepted


async def _post(
    services: Services,
    run_id: str,
    name: str,
    payload: object,
    id: str | None,
    revision: str | None,
) -> bool | None:
    """`None` means that the run changed meanwhile, and must be read again."""
    connection = services.connection
    found = await connection.read(run_id, logs.MAIN, logs.INPUTS)
    with stored.naming(run_id):
        journal = logs.read_journal(found.info.format, *found.logs)
    seen = revisions.check(revision, found.info, journal)
    run = journal.run
    try:
        plan = services.plan(run.opened)
    except errors.IncompatibleRun:
        plan = None
    try:
        letter = with_source(connection, _letter, services, plan, name, payload)
    except Mismatch as error:
        message = f"the interrupt `{name}` of run {run_id!r}: invalid {error.about('payload')}"
        raise errors.InvalidPayload(message, error.within("payload")) from None
    with _slot(connection, id) as slot:
        posted = await connection.send(
            ops.Post(
                *(run_id, slot, f"{connection.stamp():020}{connection.address}"),
                ops.Blob(messages.encode(letter)),
                statuses=[*GOING_FORWARD, Status.ABORTED],
                restatus=(Status.PAUSED, Status.RUNNING),
                wake=True,
                most=run.letters_read + MOST_UNREAD,
                reused=id is None,
                format=2,
                expect=seen,
            )
        )
    if posted is None:
        raise not_found(run_id)
    if posted.result == "changed":
        return None
    if posted.result == "full":
        raise errors.Busy(f"run {run_id!r} has {MOST_UNREAD:,} payloads that it has yet to read")
    if posted.result == "refused":
        status = (await connection.read(run_id)).info.status
        raise errors.InvalidState(f"run {run_id!r} takes no payload: it is {status}")
    await services.announce_due(run_id)
    return posted.result == "accepted"


def _check_text(text: object, what: str, error: type[errors.ReactorError]) -> None:
    if not (isinstance(text, str) and 0 < len(text) <= _LONGEST_TEXT and checks.is_unicode(text)):
        raise error(
            f"send() takes text of 1 to {_LONGEST_TEXT} characters as its {what}: {text!r:.80}"
        )


def _letter(services: Services, plan: Plan | None, name: str, payload: object) -> messages.Letter:
    now, limits = services.connection.clock.now(), services.limits
    if plan is None:
        return messages.Letter(now, name, unannotated.store(payload, limits, _SHAPES)[0])
    interrupts = [node for node in plan.by_pattern.values() if isinstance(node, InterruptNode)]
    shapes = {node.payload.label: node.payload for node in interrupts if node.name == name}
    if not shapes:
        known = dict.fromkeys(node.name for node in interrupts)
        raise errors.InvalidPayload(
            f"{plan.name} has no interrupt named {name!r:.200}. {checks.suggest(name, known)}"
        )
    problems, accepted = {}, {}
    for label, shape in shapes.items():
        try:
            accepted[label] = accept(shape, payload, limits, Origin.OUTSIDE)
        except Mismatch as error:
            problems[label] = error
    if not accepted:
        raise next(iter(problems.values()))
    label, (value, raw) = next(iter(accepted.items()))
    warn_of_unknown_keys(plan.name, list(dropped_keys(payload, value, "payload")))
    return messages.Letter(now, name, raw, label, tuple(problems))


@contextmanager
def _slot(connection: Connection, id: str | None) -> Iterator[str]:
    """With no id, a slot only guards against a repeat of the request, so it can serve again."""
    if id is not None:
        yield messages.BY_ID + id
        return
    spare = connection.spare_slots
    slot = spare.pop() if spare else f"by:{connection.token()}"
    yield slot
    spare.append(slot)
