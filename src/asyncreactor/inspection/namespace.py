"""What a whole namespace holds: counts of runs, gates and workers."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from asyncreactor.basics.clock import moment
from asyncreactor.connection.connection import Connection
from asyncreactor.inspection.reports import (
    ActivityReport,
    Census,
    GateReport,
    QueueReport,
    WorkerReport,
)
from asyncreactor.journal.sealed import shown
from asyncreactor.outcomes import Status
from asyncreactor.stores import ops
from asyncreactor.stores.activity import PERIOD, Activity

T = TypeVar("T")

#: The gate on which each worker holds an entry, "<address>/<ttl> <host> <pid> <queues>".
WORKERS = "workers"
_MOST_WORKERS = 10_000
_FRONT = 20
_HOUR = 3_600_000


async def ask_all(connection: Connection, questions: Iterable[ops.Op[T]]) -> list[T]:
    return await asyncio.gather(*[connection.ask(op) for op in questions])


async def census(connection: Connection) -> Census:
    runs: defaultdict[str, Counter[str]] = defaultdict(Counter)
    due: Counter[str] = Counter()
    earliest: dict[str, int] = {}
    for counts in await ask_all(connection, map(ops.Census, range(connection.store.partitions))):
        for reactor, status, number in counts.runs:
            runs[reactor][status] += number
        for queue, number, at in counts.queues:
            due[queue] += number
            earliest[queue] = min(at, earliest.get(queue, at))
    return Census(
        runs={name: {s: runs[name][s] for s in Status if runs[name][s]} for name in sorted(runs)},
        attention={name: n for name in sorted(runs) if (n := runs[name][ops.ATTENTION])},
        queues=tuple(
            QueueReport(name=name, due=due[name], earliest=moment(earliest[name]))
            for name in sorted(due)
        ),
    )


async def recent_activity(connection: Connection) -> dict[str, list[ActivityReport]]:
    """Each period of the last hour and of the last day. The latest is not over yet."""
    hour, day = await asyncio.gather(
        _activity(connection, PERIOD, 12), _activity(connection, _HOUR, 24)
    )
    return {"hour": hour, "day": day}


async def _activity(connection: Connection, step: int, count: int) -> list[ActivityReport]:
    since = (connection.clock.now() // step - count + 1) * step
    questions = [Activity(number, since, step) for number in range(connection.store.partitions)]
    periods = {start: Counter[str]() for start in range(since, since + count * step, step)}
    for rows in await ask_all(connection, questions):
        for start, started, completed, failed in rows:
            if start in periods:
                periods[start].update(started=started, completed=completed, failed=failed)
    return [
        ActivityReport(
            start=moment(start), started=n["started"], completed=n["completed"], failed=n["failed"]
        )
        for start, n in periods.items()
    ]


async def list_gates(
    connection: Connection, *, id: str | None = None, limit: int = 1000
) -> list[GateReport]:
    """Up to `limit` gates that are held, awaited or marked, or just the one with this id."""
    keys: Iterable[str | int] = range(connection.store.partitions) if id is None else [id]
    pages = await ask_all(connection, [ops.Gates(key, limit + 1) for key in keys])
    now = connection.clock.now()
    gates = [_describe(info, now) for page in pages for info in page if info.gate != WORKERS]
    return sorted(gates, key=lambda gate: (gate.key, gate.id))[:limit]


def _describe(info: ops.GateInfo, now: int) -> GateReport:
    return GateReport(
        id=info.gate,
        kind=info.gate.partition(":")[0],
        key=shown(info.label),
        holders=info.holders,
        waiters=info.waiters,
        held_by=tuple(entry.run for entry in info.entries if entry.granted)[:_FRONT],
        queued=tuple(entry.run for entry in info.entries if not entry.granted)[:_FRONT],
        marked_until=moment(info.mark) if info.mark > now else None,
    )


async def live_workers(connection: Connection) -> list[WorkerReport]:
    workers = []
    for info in await connection.ask(ops.Gates(WORKERS, _MOST_WORKERS)):
        for entry in info.entries:
            if entry.expires > (now := connection.clock.now()):
                workers.append(_worker(entry, now, connection.ttl))
    return sorted(workers, key=lambda worker: (worker.host, worker.pid, worker.address))


def _worker(entry: ops.Entry, now: int, usual_ttl: int) -> WorkerReport:
    name, host, pid, queues = entry.holder.split(" ", 3)
    address, _, given = name.partition("/")  # Release 0.1.0 does not give its ttl.
    ttl = int(given or usual_ttl)
    seen = min(entry.expires - ttl, now)
    return WorkerReport(
        address=address,
        host=host,
        pid=int(pid),
        queues=tuple(queues.split(",")),
        seen=moment(seen),
        silent=now - seen > ttl / 2,
    )
