import asyncio
from contextlib import asynccontextmanager

import msgspec

from asyncreactor.stores import ops

RUN = "run"


def states(report):
    return {node.path: node.state for node in report.nodes}


def node(report, path):
    [found] = [node for node in report.nodes if node.path == path]
    return found


def counts(report, path):
    progress = node(report, path).progress
    return progress.total, progress.completed, progress.failed, progress.undone


def story(report):
    return [f"{entry.event} {entry.path}".strip() for entry in report.timeline]


@asynccontextmanager
async def running(runtime, saga, *inputs):
    """The run goes on within the block, and is aborted at its end unless it has ended."""
    task = asyncio.create_task(saga.using(id=RUN).run(*inputs))
    try:
        yield runtime.get(RUN)
    finally:
        task.cancel()
        await asyncio.wait([task])
    await runtime.get(RUN).result()


async def overwrite(runtime, log, chunk):
    """Replace one of the run's logs, as a fault in the store might."""
    link = runtime._link
    token = link.token()
    info = (await link.send(ops.Take(RUN, token, 60_000, []))).info
    release = ops.Release(info.mail, ops.NEVER, ops.NEVER)
    commit = ops.Commit(RUN, token, 1, [(log, 0, ops.Blob(chunk))], release=release)
    assert await link.send(commit) == ops.OK


class Meter:
    """Counts what a runtime reads from its store."""

    def __init__(self, runtime, monkeypatch):
        self.trips = self.bytes = 0
        execute = runtime._store.execute

        async def counting(batch, lane, timeout):
            now, replies = await execute(batch, lane, timeout)
            self.trips += 1
            self.bytes += len(msgspec.msgpack.encode(replies, enc_hook=bytes))
            return now, replies

        monkeypatch.setattr(runtime._store, "execute", counting)

    def take(self):
        taken, self.trips, self.bytes = (self.trips, self.bytes), 0, 0
        return taken
