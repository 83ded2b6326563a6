"""Starts a run from a process that does not have its reactor."""

from collections.abc import Mapping
from typing import Protocol

import msgspec

from asyncreactor.definition import checks
from asyncreactor.definition.registry import NEWEST
from asyncreactor.definition.run_options import RunOptions
from asyncreactor.errors import InvalidInput, RunConflict, RunNotFound
from asyncreactor.journal import records as r
from asyncreactor.owner import new_run
from asyncreactor.owner.launcher import store_for_worker
from asyncreactor.owner.services import Services
from asyncreactor.runtime import stored
from asyncreactor.values import requests, wire
from asyncreactor.values.limits import Limits
from asyncreactor.values.masking import hide
from asyncreactor.values.mismatch import Mismatch
from asyncreactor.values.packed import pack
from asyncreactor.values.shape import LOOSE


async def start(
    services: Services,
    name: str,
    version: int | None,
    run_id: str,
    inputs: Mapping[str, object],
    options: RunOptions,
    fair: str | None,
    session: object,
    chosen: bool,
) -> None:
    checks.node_name(name, "the reactor's name")
    wanted = NEWEST if version is None else checks.count(version, f"{name}: version=")
    sent = _stored(name, inputs, services.limits)
    filed = r.Filed(
        0,
        fair="" if fair is None else new_run.fair_digest(str(fair)),
        context=services.carried.capture(services.limits),
        sent=requests.digest(dict(inputs), services.limits) or b"",
        unchecked=True,
    )
    while True:
        new = new_run.of_name(services, name, wanted, run_id, sent, options, filed)
        if session is not None:
            return await services.outbox(name).start(session, run_id, new, chosen)
        if await store_for_worker(services, run_id, new):
            return None
        try:
            found = await stored.load(services, run_id)
        except RunNotFound:
            continue
        first = new_run.NewRun(found.run.opened, found.journal.inputs, "", None, found.run.filed)
        return require_same(run_id, first, name, sent, filed.sent)


def _stored(reactor: str, inputs: Mapping[str, object], limits: Limits) -> dict[str, bytes]:
    """Each is stored as a secret, since only the definition can say that it is not one."""
    if not isinstance(inputs, Mapping):
        raise InvalidInput(f"{reactor}: the inputs go in a dict, by name")
    found = {}
    for name, value in inputs.items():
        if not (isinstance(name, str) and name.isidentifier()):
            raise InvalidInput(f"{reactor}: {name!r:.100} cannot be the name of an input")
        try:
            found[name] = hide(pack(LOOSE, value, limits))
        except Mismatch as error:
            problem = f"{reactor}: invalid input {error.about(name)}"
            raise InvalidInput(problem, error.within(name)) from None
    return found


class Started(Protocol):
    opened: r.Opened
    inputs: dict[str, bytes]
    filed: r.Filed | None


def require_same(
    run_id: str, found: Started, name: str, inputs: dict[str, bytes], digest: bytes
) -> None:
    filed, first = found.filed, found.inputs
    if found.opened.reactor != name:
        raise RunConflict(
            f"{name}: the id {run_id!r} belongs to a run of `{found.opened.reactor}`. "
            "Use another id."
        )
    if filed is not None and filed.sent:
        same = filed.sent == digest
    else:
        left_out = {key for key, each in (found.opened.digests or {}).items() if not each}
        given = first.keys() - (left_out - inputs.keys())
        same = given == inputs.keys() and all(
            _stands_for(wire.decode_plain(inputs[key]), wire.decode_plain(first[key]))
            for key in given
        )
    if not same:
        raise RunConflict(
            f"{name}: the run {run_id!r} was started with other inputs. Repeat its inputs, or use "
            "another id."
        )


def _stands_for(sent: object, first: object) -> bool:
    """Whether `sent` is `first`, or is how JSON would give it."""
    if sent == first:
        return True
    if isinstance(first, dict) and isinstance(sent, dict):
        keys = {str(key): key for key in first}
        return len(sent) == len(first) == len(keys.keys() & map(str, sent)) and all(
            _stands_for(item, first[keys[str(key)]]) for key, item in sent.items()
        )
    if isinstance(first, list | tuple) and isinstance(sent, list | tuple):
        return len(sent) == len(first) and all(map(_stands_for, sent, first))
    if isinstance(first, set | frozenset) and isinstance(sent, list):
        kinds = set(map(type, first))
        return len(kinds) <= 1 and _read_as(sent, frozenset[next(iter(kinds), str)], first)  # type: ignore[misc]
    return _read_as(sent, type(first), first)


def _read_as(sent: object, kind: object, first: object) -> bool:
    try:
        return bool(msgspec.convert(sent, kind) == first)
    except (msgspec.ValidationError, TypeError, ArithmeticError):
        return False
