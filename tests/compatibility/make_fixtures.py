"""Makes the files of a new format: `python -m tests.compatibility.make_fixtures <number>`.

They stand for what users have stored. Once a release has shipped, a failing test of them is a
broken promise, and making them again would only hide it.

The stores' clocks are set back to 2020 and retention is a century. So on any later day, every
lease and timer in them has lapsed and no run has expired.
"""

import asyncio
import hashlib
import json
import logging
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from sqlalchemy.ext.asyncio import create_async_engine

from asyncreactor import FOREVER, Fail, Halt, InvalidPayload, Runtime, Schedule, Skip, Worker
from asyncreactor.owner.transactions import Transactions
from asyncreactor.stores.postgres import schema
from asyncreactor.stores.redis import script
from tests.compatibility import dumps
from tests.compatibility import flow_sagas as flow
from tests.compatibility import sagas as s
from tests.compatibility import transactional_sagas as tx
from tests.support.ledger import Hold, times
from tests.support.postgres_schemas import Schemas, set_clock
from tests.support.postgres_server import PostgresServer
from tests.support.servers import RedisServer
from tests.support.taps import store_of
from tests.support.waiting import eventually

BACK = int(time.time() - datetime(2020, 1, 1, tzinfo=UTC).timestamp())
ITEMS = [10, 20, 30, 40, 50]


class Stage:
    def __init__(self, runtime, world):
        self.runtime, self.world, self.blocked = runtime, world, []

    def script(self, run_id, actions):
        self.world.script |= {(run_id, call): action for call, action in actions.items()}

    async def run(self, run_id, saga, *inputs, actions=None):
        self.script(run_id, actions or {})
        await saga.using(id=run_id).run(*inputs)
        return self.runtime.get(run_id)

    async def block(self, run_id, saga, *inputs, at, actions=None):
        """Leave the run inside the call `at`. In a copy of the store, its owner has crashed."""
        hold = Hold()
        self.script(run_id, {at: hold, **(actions or {})})
        self.blocked.append(asyncio.create_task(saga.using(id=run_id).run(*inputs)))
        await hold.reached()

    async def abort(self, run_id, *arguments, **options):
        await self.block(run_id, *arguments, **options)
        task = self.blocked.pop()
        task.cancel()
        await asyncio.wait([task])
        await self.released(run_id)

    async def released(self, run_id):
        async def is_free():
            return not (await self.runtime.get(run_id).inspect()).summary.live

        await eventually(is_free)

    async def park(self, run_id, saga, *inputs, actions=None):
        self.script(run_id, actions or {})
        await saga.using(id=run_id).start(*inputs)
        await self.runtime.advance(run_id)


async def populate_1(stage):
    declined = Fail("declined", code="card", details={"tries": (1, 2)})

    await stage.park("spawn-reported", s.parent, 0)
    async with Worker(stage.runtime):
        await stage.runtime.get("spawn-reported").result()
    await stage.run("completed", s.line, 0, actions={"run b": Skip(2)})
    await stage.run("kinds", s.kinds, s.CARD, s.LOOSE, actions={"run b[1]": declined})
    await stage.run("period", s.once, 0)
    await stage.run("failed", s.line, 0, actions={"run c": declined, "undo a": OSError("down")})
    dismissed = await stage.run(
        "dismissed", s.line, 0, actions={"run b": OSError("down"), "undo a": OSError()}
    )
    await dismissed.dismiss()
    mended = await stage.run("mended", s.line, 0, actions={"run b": declined, "undo a": OSError()})
    stage.script("mended", {"undo a": None})
    await mended.undo()
    await stage.run("spawn-withdrawn", s.regret, 0, actions={"run a": declined})
    await stage.run("halted", s.line, 0, actions={"run b": Halt("enough")})
    await (await stage.run("undone", s.fan, ITEMS)).undo()
    await (await stage.run("cancelled", s.ask, 0)).cancel()

    paused = await stage.run("paused", s.approval, 1)
    await paused.resume("second", 20)
    await stage.runtime.advance("paused")
    with suppress(InvalidPayload):
        await paused.resume("first", "not a number")
    resumed = await stage.run("resumed", s.approval, 2)
    await resumed.resume("first", 10)
    await resumed.resume("second", 20)
    await stage.run("paused-too-long", s.deadline, 0)
    await (await stage.run("paused-in-map", s.poll, [0, 1])).resume("ask[0].reply", 10)

    await stage.abort("aborted", s.fan, ITEMS, at="run each[3]")
    await stage.abort("aborted-rollback", s.line, 0, at="compensate c", actions={"run c": declined})
    await (await stage.run("past-pivot", s.final, 0, actions={"run c": declined})).recover()
    await stage.abort("edited", s.before_editing, 0, at="run a")
    stage.script("edited", {"run a": None})
    await stage.run("edited", s.edited, 0)
    await stage.runtime.advance("edited")

    await s.line.using(id="pending").start(0)
    await s.line.using(id="delayed", delay=3600).start(0)
    await stage.run("handed-off", s.handed, 0)
    await s.handed.using(id="in-line").start(10)
    await stage.park("retrying", s.timed, 0, actions={"run flaky": OSError("down")})
    postponing = {"run b": declined, "undo stubborn": OSError("down")}
    await stage.park("retrying-undo", s.patient, 0, actions=postponing)
    await stage.park("spawning", s.parent, 0)

    await stage.block("crashed", s.guarded, -1, at="run gated")
    await stage.park("at-a-gate", s.guarded, 1)
    await stage.block("crashed-in-map", s.spread, ITEMS, at="run each[3]")
    await stage.block(
        "crashed-rollback", s.fan, ITEMS, at="undo each[1]", actions={"run each[3]": declined}
    )
    await stage.block("cancel-requested", s.line, 0, at="run b")
    await stage.runtime.get("cancel-requested").cancel()


async def populate_2(stage):
    for run_id in ("flagged", "flagged-crashed"):
        pivoting = Hold()
        failing = {"run each[0]": OSError("down"), "compensate each[0]": pivoting.release}
        await stage.run(run_id, s.racing, ITEMS[:2], actions={"run b": pivoting, **failing})
    await stage.runtime.get("flagged").recover()
    stage.script("flagged-crashed", {"run each[1]": (hold := Hold())})
    stage.blocked.append(asyncio.create_task(stage.runtime.get("flagged-crashed").recover()))
    await hold.reached()

    stage.script("endless", {"run turn[125].a": OSError("down")})
    endless = await flow.endless.using(id="endless").start(0)
    for n in range(126):
        await endless.send("more", n, id=f"letter-{n}" if n > 120 else None)
    await stage.runtime.advance("endless")
    await endless.send("more", 500)
    failing = {"run slow": Hold(), "run export": OSError("down")}
    await stage.run("held", flow.flowing, 1, actions=failing)
    rewinding = await stage.run("rewinding", flow.flowing, 1, actions=failing)
    stage.script("rewinding", {"undo c[1]": (hold := Hold())})
    stage.blocked.append(asyncio.create_task(rewinding.undo()))
    await hold.reached()


async def populate_2_service(stage):
    """Labels, lanes, a start by name, a retry, a repair and a schedule."""
    await s.line.using(id="low", priority=-1, labels={"shop": "lisbon"}).start(0)
    await stage.runtime.start("line", {"n": 0}, id="by-name", priority=3, fair="ada")
    for run_id in ("repaired", "retried"):
        failing = {"run c": OSError("down"), "undo a": times(1, OSError("down"))}
        run = await stage.run(run_id, s.line.using(labels={"shop": "lisbon"}), 0, actions=failing)
        await run.repair()
    await run.retry()
    yearly = Schedule("yearly", s.line, cron="0 0 1 6 *", inputs={"n": 0}, catch_up=FOREVER)
    await stage.runtime.schedules.put(yearly)


async def populate_2_encrypted(stage):
    with mock.patch.object(stage.runtime._cipher, "encrypts", False):
        mixed = await stage.run("mixed", s.approval, 1)
    await mixed.resume("first", 10)
    await stage.run("completed", s.fan, ITEMS)
    await (await s.ask.using(id="sent-to").start(0)).send("reply", 7, id="event-1")
    await stage.block("crashed", s.guarded, -1, at="run gated")
    await stage.block("crashed-in-map", s.fan, ITEMS, at="run each[3]")
    yearly = Schedule("yearly", s.line, cron="0 0 1 6 *", inputs={"n": 0})
    await stage.runtime.schedules.put(yearly)
    await stage.runtime.schedules.pause("yearly")


async def populate_2_transactional(stage):
    """In the clear and encrypted: commits that the store has not heard of, and starts."""
    runtime, commit = stage.runtime, Transactions.commit
    engine = runtime._application.database.engine

    async def unheard(run_id, at, actions=None):
        async def commit_and_stall(self, path, kind, *rest):
            outcome = await commit(self, path, kind, *rest)
            if f"{kind} {path}" == at:
                await hold()
            return outcome

        hold = Hold()
        stage.script(run_id, actions or {})
        with mock.patch.object(Transactions, "commit", commit_and_stall):
            stage.blocked.append(asyncio.create_task(tx.transfer.using(id=run_id).run(10)))
            await hold.reached()

    async with engine.begin() as connection:
        await connection.exec_driver_sql(tx.TABLE)
    for suffix in ("", "-sealed"):
        with mock.patch.object(runtime._cipher, "encrypts", bool(suffix)):
            await unheard(f"unheard{suffix}", "step a")
            async with engine.begin() as connection:
                await tx.transfer.using(id=f"queued{suffix}", session=connection).start(10)
    await unheard("undo-unheard", "undo a", {"run b": Fail("declined")})
    await stage.block("cut-off", tx.transfer, 10, at="run b")


POPULATE = {
    "1": populate_1,
    "2": populate_2,
    "2_service": populate_2_service,
    "2_encrypted": populate_2_encrypted,
    "2_transactional": populate_2_transactional,
}


async def capture(url, dump, populate, application):
    """`application` is a file for the database of transactional steps, if there are any."""
    world = s.World()
    century = timedelta(days=36_500)
    keys = [dumps.KEY] if populate is populate_2_encrypted or application else []
    engine = application and create_async_engine(f"sqlite+aiosqlite:///{application}")
    runtime = Runtime(
        url, namespace=dumps.NAMESPACE, retention=century, state=world, keys=keys, database=engine
    )
    if url.startswith("sqlite"):
        store_of(runtime).clock = lambda: time.time() - BACK
    async with runtime:
        await runtime.gates()  # Any operation tells the runtime what the script's clock says.
        stage = Stage(runtime, world)
        await populate(stage)
        text, rows = dump(url), application and dumps.dump_sqlite(application)
        for task in stage.blocked:
            task.cancel()
        await asyncio.gather(*stage.blocked, return_exceptions=True)
    if engine:
        await engine.dispose()
    return text, world.calls, rows


def frame_without_folders(_, frame, **options):
    return f'  File "{Path(frame.filename).name}", line {frame.lineno}, in {frame.name}\n'


def write_new(path, text):
    """One that exists is never made again."""
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main(format):
    logging.disable()  # The aborts and rollback failures are meant.
    source = script.SOURCE.replace(b"local now = clock[1]", b"local now = (clock[1] - %d)" % BACK)
    assert source != script.SOURCE
    digest = hashlib.sha1(source).hexdigest().encode()
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as server,
        PostgresServer() as postgres,
        Schemas(postgres.url) as schemas,
        schemas.lend() as postgres_url,
        mock.patch.multiple(script, SOURCE=source, DIGEST=digest),
        mock.patch("traceback.StackSummary.format_frame_summary", frame_without_folders),
    ):
        set_clock(postgres_url, f"{{real}} - {BACK * 1000}")
        write_new(dumps.POSTGRES / "schema.sql", schema.script("$SCHEMA", 0) + "\n")
        for path, url, dump in (
            (dumps.folder(format) / "sqlite.sql", f"sqlite:///{folder}/runs.db", dumps.dump_sqlite),
            (dumps.folder(format) / "redis.jsonl", server.url, dumps.dump_redis),
            (dumps.POSTGRES / f"format_{format}.jsonl", postgres_url, dumps.dump_postgres),
        ):
            if not path.exists():
                application = f"{folder}/{path.name}.db" if "transactional" in format else None
                text, calls, rows = asyncio.run(capture(url, dump, POPULATE[format], application))
                write_new(path, text)
                if rows:
                    write_new(dumps.application_file(url, format), rows)
                write_new(
                    dumps.calls_file(url, format), "".join(f"{json.dumps(c)}\n" for c in calls)
                )


if __name__ == "__main__":
    main(sys.argv[1])
