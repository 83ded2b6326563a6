"""What a run is made from: its first records, with its labels, lane and retention."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any

from msgspec.structs import replace

from asyncreactor.basics.clock import milliseconds
from asyncreactor.definition.checks import FOREVER
from asyncreactor.definition.inputs import Inputs
from asyncreactor.definition.labels import checked_labels
from asyncreactor.definition.plan import NO_OUTLINE, Plan
from asyncreactor.definition.run_options import RunOptions
from asyncreactor.journal import outcomes
from asyncreactor.journal import records as r
from asyncreactor.owner.services import Services
from asyncreactor.stores import ops
from asyncreactor.values.masking import scrub, secrets_in
from asyncreactor.values.packed import Packed

#: What holds for a run that has no such record.
UNFILED = r.Filed(0)


@dataclass(slots=True)
class NewRun:
    opened: r.Opened
    inputs: dict[str, bytes]
    queue: str
    plan: Plan | None = None
    filed: r.Filed | None = None
    #: It does not expire until somebody says that it may.
    kept: bool = False
    #: The last lease of the run whose place it takes.
    replaces: str | None = None
    #: From this time on the store refuses to make it, which raises `LeaseLost`.
    deadline: int | None = None
    #: The stored format that it needs, where there is no `plan` to say.
    format: int = 1


def nonce() -> str:
    return os.urandom(12).hex()


def of_plan(
    services: Services,
    plan: Plan,
    run_id: str,
    inputs: Inputs,
    options: RunOptions,
    inherited: r.Filed | None = None,
) -> NewRun:
    """Raises `InvalidInput` if its labels or its fairness key cannot be made."""
    opened = _opened(services, plan, run_id, plan.name, plan.version, options)
    opened.outline, opened.module, opened.digests = plan.outline, plan.module, inputs.digests
    new = NewRun(opened, inputs.stored, options.queue or plan.queue, plan)
    given = inherited or options.labels or options.priority or services.carried
    if given or plan.labels or plan.fair or plan.retention is not None:
        base = inherited or r.Filed(0, context=services.carried.capture(services.limits))
        filed = as_defined(services, plan, inputs.stored, base)
        new.filed = _unless_empty(_with_options(filed, options, opened))
    return new


def of_name(
    services: Services,
    name: str,
    version: int,
    run_id: str,
    inputs: dict[str, bytes],
    options: RunOptions,
    filed: r.Filed,
) -> NewRun:
    """A run whose first worker will find its definition."""
    opened = _opened(services, None, run_id, name, version, options)
    filed = _with_options(filed, options, opened)
    return NewRun(opened, inputs, options.queue or "default", None, filed)


def _opened(
    services: Services, plan: Plan | None, run_id: str, name: str, version: int, options: RunOptions
) -> r.Opened:
    clock, trace, delay = services.connection.clock, None, options.delay
    if instruments := services.audience(plan)[1]:
        carriers = [each._carrier(run_id, name) for each in instruments]
        trace = {name: text for carrier in carriers for name, text in carrier.items()}
    if isinstance(delay, datetime):
        due = min(max(milliseconds(delay.timestamp()), 0), clock.after(FOREVER))
    else:
        due = clock.after(delay) if delay else 0
    return r.Opened(clock.now(), name, version, nonce(), NO_OUTLINE, due, None, trace)


def fair_digest(key: str) -> str:
    """The store sees only this, so a key may be long, or secret."""
    return blake2b(key.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def as_defined(
    services: Services, plan: Plan, inputs: Mapping[str, bytes], base: r.Filed
) -> r.Filed:
    """`base`, with what the reactor itself says of a run that has these inputs."""
    templates = [*plan.labels.values(), *filter(None, [plan.fair])]
    shapes, values = plan.function.parameters, dict[str, Any](plan.function.defaults)
    for name in {name for each in templates for name in each.needs} & inputs.keys():
        values[name] = outcomes.restore(
            Packed(shapes[name], inputs[name], f"the input {name}"), services.connection
        )
    secrets = secrets_in(inputs.values()) if plan.labels else ()
    labels = {name: scrub(each.text(values), secrets) for name, each in plan.labels.items()}
    filed = replace(base, labels=checked_labels(base.labels | labels, plan.name))
    if plan.fair is not None:
        filed.fair = fair_digest(plan.fair.text(values))
    if plan.retention is not None:
        filed.retention = ops.NEVER if plan.retention >= FOREVER else milliseconds(plan.retention)
    return filed


def _with_options(filed: r.Filed, options: RunOptions, opened: r.Opened) -> r.Filed:
    return replace(
        filed,
        at=opened.at,
        labels=checked_labels({**filed.labels, **options.labels}, opened.reactor),
        priority=filed.priority if options.priority is None else options.priority,
    )


def _unless_empty(filed: r.Filed) -> r.Filed | None:
    return None if replace(filed, at=0) == UNFILED else filed


def heritage(parent: r.Filed | None) -> r.Filed | None:
    """What a spawned run takes over from its parent."""
    return parent and r.Filed(0, parent.labels, parent.priority, parent.fair, None, parent.context)
