"""Starts a run in the application's transaction, by way of its outbox."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from asyncreactor.database.database import Database
from asyncreactor.database.outbox import Entry, Writer
from asyncreactor.definition.inputs import Inputs, first_difference
from asyncreactor.definition.plan import Plan
from asyncreactor.errors import IncompatibleRun, RunConflict, StoreUnavailable
from asyncreactor.journal import logs
from asyncreactor.journal import records as r
from asyncreactor.owner.new_run import NewRun
from asyncreactor.owner.row_values import Cell
from asyncreactor.owner.services import Services
from asyncreactor.runtime import by_name
from asyncreactor.stores import ops
from asyncreactor.values.results import with_source

_PLACE = "outbox"
#: Seconds for which a start waits to hear whether its id is taken. It needs no store otherwise.
_STORE_PATIENCE = 1.0


class Request(msgspec.Struct, array_like=True):
    """What a row of the outbox holds. Only add fields, at the end."""

    format: int
    opened: r.Opened
    inputs: dict[str, bytes]
    queue: str
    filed: r.Filed | None


_REQUEST = msgspec.msgpack.Decoder(Request)


def read_request(services: Services, entry: Entry) -> Request:
    """Raises `IncompatibleRun`."""
    cell = Cell(entry.run_id, entry.nonce, _PLACE)
    request = cell.read(services.connection.cipher, entry.request or b"", _REQUEST)
    logs.check_format(request.format)
    return request


async def stored_request(services: Services, run_id: str) -> Request | None:
    """That of the run which has this id in the store."""
    found = await services.connection.ask(ops.Read(run_id, [(logs.MAIN, 0), (logs.INPUTS, 0)]))
    if found is None:
        return None
    info, journal = found.info, logs.read_journal(found.info.format, *found.logs)
    return Request(info.format, journal.run.opened, journal.inputs, info.queue, journal.run.filed)


def require_same(
    services: Services, plan: Plan | None, run_id: str, first: Request, again: Request
) -> None:
    """Raises `RunConflict`, unless `again` repeats `first`."""
    name = again.opened.reactor
    if plan is None or first.opened.reactor != name:
        if first.filed and first.filed.sent and not (again.filed and again.filed.sent):
            first, again = again, first  # Only one of them has a digest.
            name = again.opened.reactor
        digest = again.filed.sent if again.filed else b""
        return by_name.require_same(run_id, first, name, again.inputs, digest)
    if not plan.owns(first.opened.module):
        raise RunConflict(
            f"{name}: the id {run_id!r} belongs to a run of `{name}` from {first.opened.module}. "
            "Use another id."
        )
    repeat = Inputs(again.inputs, again.opened.digests)
    compared = (plan.function, first.inputs, first.opened.digests, repeat)
    if (differs := with_source(services.connection, first_difference, *compared)) is not None:
        raise RunConflict(
            f"{name}: the run {run_id!r} was started with another value for `{differs}`. Repeat "
            "its inputs, or use another id."
        )
    return None


async def start(
    services: Services,
    database: Database,
    session: object,
    run_id: str,
    new: NewRun,
    chosen: bool,
    committed: Callable[[], object] | None,
) -> None:
    """Only an id that was `chosen` can be taken already."""
    writer, plan, nonce = Writer(database, session), new.plan, new.opened.nonce
    request = Request(plan.format if plan else 1, new.opened, new.inputs, new.queue, new.filed)
    if chosen:
        with suppress(TimeoutError, StoreUnavailable, IncompatibleRun):
            async with asyncio.timeout(_STORE_PATIENCE):
                first = await stored_request(services, run_id)
            if first is not None:
                require_same(services, plan, run_id, first, request)
    ordered = plan is not None and any(gate._kind == "ordered_lock" for gate in plan.gates)
    stored = Cell(run_id, nonce, _PLACE).write(services.connection.cipher, request)
    earlier = await writer.add(Entry(0, run_id, nonce, new.queue if ordered else None, stored))
    if earlier is not None and earlier.request is not None:
        require_same(services, plan, run_id, read_request(services, earlier), request)
    if committed is not None:
        writer.after_commit(committed)
