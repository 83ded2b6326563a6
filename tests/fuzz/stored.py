"""What comes back from a store. A changed chunk gets a right checksum, so that it is parsed."""

import asyncio
import sqlite3
import zlib
from contextlib import closing, suppress
from functools import cache

from asyncreactor import IncompatibleRun, ReactorError
from asyncreactor.values.annotations import Shapes
from asyncreactor.values.limits import Limits
from asyncreactor.values.packed import Packed, pack
from asyncreactor.values.shape import LOOSE
from tests.compatibility import dumps
from tests.fuzz import mutations
from tests.fuzz.bench import FORMATS, runtime_on
from tests.fuzz.running import Target
from tests.values import samples


@cache
def _sample(name):
    annotation, value = samples.TYPED[name]
    shape = Shapes(vars(samples), "fuzz").of(annotation)
    return shape, pack(shape, value, Limits())


def _value(random):
    written, read = random.choices([*samples.TYPED], k=2)
    read = random.choice([written, written, written, read, None])
    return read, mutations.packed(random, _sample(written)[1])


def restore_value(given):
    name, raw = given
    Packed(LOOSE if name is None else _sample(name)[0], raw, "fuzzed").get()


@cache
def _rows(format):
    """Each as its table and column, its row, the run that it belongs to, and its bytes."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((dumps.folder(format) / "sqlite.sql").read_text(encoding="utf-8"))
        chunks = "SELECT id, log, n, data FROM chunks JOIN runs ON number = run ORDER BY 1, 2, 3"
        summaries = "SELECT id, NULL, 0, state FROM runs ORDER BY 1"
        return [*db.execute(chunks), *db.execute(summaries)]


def with_checksum(body):
    return body + zlib.crc32(body).to_bytes(4)


def _record(random):
    format = random.choice(FORMATS)
    run_id = random.choice([row[0] for row in _rows(format) if row[1] is None])
    rows = [row for row in _rows(format) if row[0] == run_id]
    _, log, n, data = random.choice(random.choice([rows, [r for r in rows if r[1] == "main"]]))
    return format, run_id, log, n, mutations.packed(random, data if log is None else data[:-4])


async def _all(items):
    return [item async for item in items]


async def _look_at(run):
    report = await run.inspect()
    for node in report.nodes:
        with suppress(ReactorError):
            await run.value(node.path)
        if node.kind in ("map", "loop"):
            with suppress(ReactorError):
                await run.inspect(path=node.path)
            with suppress(ReactorError):
                await _all(run.elements(node.path, state=None))


async def use_run(given, bench):
    """A `log` of `None` stands for the run's summary."""
    format, run_id, log, n, body = given
    url = bench.copy(format)
    with dumps.sqlite_file(url) as db:
        db.execute("PRAGMA synchronous = off")
        if log is None:
            db.execute("UPDATE runs SET state = ? WHERE id = ?", (body, run_id))
        else:
            where = "run = (SELECT number FROM runs WHERE id = ?) AND log = ? AND n = ?"
            values = (with_checksum(body), run_id, log, n)
            db.execute(f"UPDATE chunks SET data = ? WHERE {where}", values)
    async with runtime_on(url) as runtime, asyncio.timeout(20):
        run = runtime.get(run_id)
        await _all(runtime.list(limit=3))
        with suppress(ReactorError):
            await _look_at(run)
        with suppress(ReactorError, TimeoutError):
            await run.result(timeout=0)
        await runtime.advance(run_id)


TARGETS = {
    "values": Target(_value, restore_value, IncompatibleRun, 3000),
    "runs": Target(_record, use_run, ReactorError, 120),
}
