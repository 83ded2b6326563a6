"""Whatever a process with the wrong keys tries, it stores nothing and the runs go on."""

import asyncio
from contextlib import suppress

import pytest

from asyncreactor import FOREVER, IncompatibleRun
from asyncreactor.stores import ops
from tests.compatibility import sagas as s
from tests.encryption.helpers import NEW, OTHER
from tests.support.ledger import Hold
from tests.support.taps import Tap

CALLS = {
    "undo": lambda run: run.undo(),
    "cancel": lambda run: run.cancel(),
    "recover": lambda run: run.recover(),
    "repair": lambda run: run.repair(),
    "dismiss": lambda run: run.dismiss(),
    "retry": lambda run: run.retry(force=True),
    "delete": lambda run: run.delete(),
    "resume": lambda run: run.resume("reply", 9),
    "send": lambda run: run.send("reply", 9, id="event"),
    "value": lambda run: run.value("a"),
    "elements": lambda run: anext(run.elements("a")),
    "run": lambda run: s.ask.using(id=run.id, runtime=run._runtime).run(1),
    "start": lambda run: s.ask.using(id=run.id, runtime=run._runtime).start(1),
    "start by name": lambda run: run._runtime.start("ask", {"n": 1}, id=run.id),
}


@pytest.mark.parametrize("keys", [[], [OTHER]], ids=["no key", "another key"])
async def test_every_call_on_a_run_in_every_status(open_runtime, store, keys):
    hold, ids = Hold(), ["pending", "running", "paused", "completed", "failed", "aborted"]
    world = s.World({("running", "run a"): hold, ("aborted", "run a"): hold})
    world.script["failed", "run a"] = ValueError()

    async def stored():
        logs = [(log, 0) for log in ("main", "inputs", "outcome", "inbox")]
        found = [await store.once(ops.Read(run_id, logs)) for run_id in ids]
        return [(each.info.status, each.logs) for each in found]

    async with open_runtime(keys=[NEW], state=world, retention=FOREVER) as right:
        await s.ask.using(id="pending").start(1)
        callers = {name: asyncio.create_task(s.ask.using(id=name).run(1)) for name in ids[1:]}
        await hold.reached(2)
        callers["aborted"].cancel()
        await asyncio.wait([callers[name] for name in ids[2:]])
        await right.get("completed").resume("reply", 1)
        before = await stored()
        assert [status for status, _ in before] == ids

        wrong = open_runtime(keys=keys, reactors=[s.ask], retention=0)
        tap = Tap(wrong)
        async with wrong:
            for run_id in ids:
                for call in CALLS.values():
                    with pytest.raises(IncompatibleRun, match="which this process does not have"):
                        await call(wrong.get(run_id))
                with suppress(IncompatibleRun):
                    await wrong.advance(run_id)
        assert await stored() == before
        releases = [op.release for op in tap.sent(ops.Commit) if op.release and not op.opening]
        assert {each.retention for each in releases} == {ops.NEVER}

        hold.release()
        await callers["running"]
        await right.get("aborted").recover()
        await right.advance("pending")
        for run_id in ("pending", "running", "paused", "aborted"):
            assert (await right.get(run_id).resume("reply", 5)).unwrap() == 6
