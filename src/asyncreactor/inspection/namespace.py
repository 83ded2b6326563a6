"""What a whole namespace holds: counts of runs, gates and workers."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from asyncreactor.basics.clock import moment
from asyncreactor.connection.connection import Connection
from asyncreactor.inspection.reports import Census, GateReport, QueueReport, WorkerReport
from asyncreactor.journal.sealed import shown
from asyncreactor.outcomes import Status
from asyncreactor.stores import ops

T = TypeVar("T")

#: The gate on which each worker holds an entry, "<address> <host> <pid> <queues>".
WORKERS = "workers"
_MOST_WORKERS = 10_000
_FRONT = 20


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
            if entry.expires > connection.clock.now():
                address, host, pid, queues = entry.holder.split(" ", 3)
                served = tuple(queues.split(","))
                workers.append(
                    WorkerReport(address=address, host=host, pid=int(pid), queues=served)
                )
    return sorted(workers, key=lambda worker: (worker.host, worker.pid, worker.address))
