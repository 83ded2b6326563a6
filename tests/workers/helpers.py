"""Shapes and moves that the worker tests repeat."""

from collections import defaultdict
from dataclasses import dataclass

import pytest

from asyncreactor import RunNotFound, current_step, reactor, step
from tests.support import sagas
from tests.support.ledger import Ledger
from tests.support.sagas import RUN_ID, cancel, chain
from tests.support.waiting import eventually

HOUR = 3600


class FleetLedger(Ledger):
    """A ledger that also knows, in `by`, which runtime's state each event saw."""

    def __init__(self):
        super().__init__()
        self.by = defaultdict(list)

    def record(self, event):
        super().record(event)
        self.by[current_step().state].append(event)


@dataclass(frozen=True)
class Depth:
    """Where a reactor without inputs is placed. The outermost reactor is always named `saga`."""

    name: str
    prefix: str

    def wrap(self, flow):
        if self.name == "top":
            return flow

        @reactor
        def element(item):
            return flow.options(name="kid")()

        @reactor(name="saga", version=flow.version)
        def outer():
            if self.name == "child":
                return flow.options(name="kid")()
            return element.options(name="each").map([0])[0]

        return outer

    def chain(self, *nodes):
        return self.wrap(chain(*nodes, name=self.inner_name))

    @property
    def inner_name(self):
        return "saga" if self.name == "top" else "inner"

    def flat(self, events):
        """The events as they would read at the top."""
        return [event.replace("[0]", "", "[0]" in self.prefix) for event in events]


TOP, CHILD, ELEMENT = Depth("top", ""), Depth("child", "kid."), Depth("element", "each[0].kid.")


def at_depths(*depths):
    return pytest.mark.parametrize("depth", depths, ids=lambda depth: depth.name)


#: Each has one depth that is recorded in the main log, and one that is recorded in a page.
shallow_and_deep = at_depths(TOP, ELEMENT)
nested = at_depths(CHILD, ELEMENT)


def start(client, saga, *arguments, id=RUN_ID, **options):
    return saga.using(id=id, runtime=client, **options).start(*arguments)


def launch(client, saga, *arguments, id=RUN_ID):
    return sagas.launch(saga, *arguments, id=id, runtime=client)


async def abort_at(hold, client, saga, *arguments):
    task = launch(client, saga, *arguments)
    await hold.reached()
    await cancel(task)
    return client.get(RUN_ID)


def outcome_of(run):
    return run.result(timeout=30)


async def summary_of(client, id=RUN_ID):
    (found,) = [summary async for summary in client.list() if summary.id == id]
    return found


async def parked(client, id=RUN_ID):
    """Wait until a run that has begun is unfinished and has no owner, and return its summary."""

    async def is_parked():
        summary = await summary_of(client, id)
        return summary.status in ("running", "rolling_back") and not summary.live and summary

    return await eventually(is_parked)


async def note_on(client, id=RUN_ID):
    """Wait until a run says why no worker takes it."""

    async def note():
        return (await summary_of(client, id)).note

    return await eventually(note)


async def others(client, id=RUN_ID):
    """The summaries of the runs that a test did not start itself, that is, the spawned ones."""
    return [s async for s in client.list() if s.id != id and s.reactor != "bystander"]


async def is_gone(run):
    try:
        await run.status()
    except RunNotFound:
        return True
    return False


@step
async def tick() -> None: ...


bystander = chain(*(tick.options(name=f"tick{n}") for n in range(3)), name="bystander")


async def let_workers_look(client):
    """Have a worker finish a new run. By then it has seen whatever was due before."""
    run = await bystander.using(runtime=client).start()
    (await outcome_of(run)).unwrap()
    return run


def spawning(component, **options):
    """A link for `chain` that spawns `component`."""
    return lambda after: component.options(after=after, **options).spawn()


async def spawned_run(client):
    (summary,) = await eventually(lambda: others(client))
    return client.get(summary.id)
