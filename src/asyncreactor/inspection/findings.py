"""What `doctor` and the dashboard find wrong with a store, its workers and its runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING, Literal, Protocol

from asyncreactor.connection.connection import Connection
from asyncreactor.database.trouble import Trouble
from asyncreactor.inspection.reports import Census, WorkerReport
from asyncreactor.inspection.wording import counted, some_of, span

if TYPE_CHECKING:
    from asyncreactor.database.database import Database

Level = Literal["ok", "warning", "problem"]

#: Seconds for which a due run may wait before that counts as stuck.
OVERDUE = 60
#: So many dead rows in PostgreSQL are usual between two rounds of autovacuum.
DEAD_ROWS = 1_000_000


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    detail: str


class _Schedule(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def next(self) -> datetime | None: ...
    @property
    def paused(self) -> bool: ...
    @property
    def problem(self) -> str: ...


async def of_store(connection: Connection) -> list[Finding]:
    """Raises `Unreachable`."""
    began = monotonic()
    settings = await connection.store.diagnose()
    answered = f"{settings['store']} {settings['version']} answers in {span(monotonic() - began)}"
    of_settings = {"sqlite": _sqlite, "postgresql": _postgres}.get(settings["store"], _redis)
    return [Finding("store", "ok", answered), *of_settings(settings)]


def _sqlite(settings: Mapping[str, str]) -> Iterator[Finding]:
    path = settings["path"]
    if path == ":memory:":
        yield Finding("persistence", "warning", "runs are in memory, and end with their process")
    elif settings["synchronous"] == "full":
        yield Finding("persistence", "ok", f"every commit is synced to {path}")
    else:
        risk = "a power cut can lose the latest commits"
        yield Finding("persistence", "warning", f"synchronous=normal: {risk} to {path}")


def _postgres(settings: Mapping[str, str]) -> Iterator[Finding]:
    sync = settings["synchronous_commit"]
    if settings["fsync"] != "on":
        risk = "fsync is off, so a machine crash can corrupt the database"
        yield Finding("persistence", "warning", f"{risk}. Set fsync on.")
    elif sync == "off":
        risk = "synchronous_commit is off, so a crash can lose the latest commits"
        yield Finding("persistence", "warning", f"{risk}. Set it on for this role or database.")
    else:
        yield Finding("persistence", "ok", f"every commit is synced, synchronous_commit {sync}")
    if replicas := int(settings["replicas"]):
        detail = f"{counted(replicas, 'replica')} connected"
        if settings["synchronous_standby_names"] and sync not in ("off", "local"):
            yield Finding("replicas", "ok", f"{detail}, and commits wait for them")
        else:
            risk = "commits wait for none, so a failover can lose the latest ones"
            yield Finding("replicas", "warning", f"{detail}, but {risk}")
    detail = f"the schema {settings['schema']} is at version {settings['migration']}"
    yield Finding("migrations", "ok", f"{detail}, and none is pending")
    yield _dead_rows(settings)
    if settings["pooled"] == "True":
        yield Finding("pooler", "ok", "one is in between, so workers poll for hints")


def _dead_rows(settings: Mapping[str, str]) -> Finding:
    dead, live = int(settings["dead_rows"]), int(settings["live_rows"])
    detail = f"{dead:,} dead and {live:,} live"
    if settings["autovacuum"] != "on":
        return Finding("rows", "warning", f"{detail}, and autovacuum is off. Set it on.")
    if dead <= max(DEAD_ROWS, live):
        return Finding("rows", "ok", detail)
    if (age := int(settings["oldest_transaction"])) > OVERDUE:
        advice = f"A transaction that began {span(age)} ago keeps them from being vacuumed."
    else:
        advice = "Autovacuum is behind. Lower autovacuum_naptime, or give it more workers."
    return Finding("rows", "warning", f"{detail}, which slows every claim. {advice}")


def _redis(settings: Mapping[str, str]) -> Iterator[Finding]:
    sync = settings.get("appendfsync")
    if not settings["appendonly"]:
        yield Finding("persistence", "warning", "the server does not show what a restart loses")
    elif settings["appendonly"] != "yes":
        loss = "every run" if settings.get("save") == "" else "all since the last snapshot"
        yield Finding("persistence", "warning", f"a restart loses {loss}. Set appendonly yes.")
    elif sync == "no":
        risk = "appendfsync no: a machine crash can lose half a minute"
        yield Finding("persistence", "warning", f"{risk}. Set appendfsync everysec or always.")
    else:
        yield Finding("persistence", "ok", f"appendonly yes, appendfsync {sync or 'is not shown'}")
    policy = settings["maxmemory-policy"]
    if policy == "noeviction":
        yield Finding("eviction", "ok", "maxmemory-policy noeviction")
    elif not policy:
        yield Finding("eviction", "warning", "the server does not show its maxmemory-policy")
    else:
        risk = f"maxmemory-policy {policy} lets the server drop runs when memory is full"
        unlimited = settings.get("maxmemory") == "0"
        yield Finding("eviction", "warning" if unlimited else "problem", f"{risk}. Set noeviction.")
    wanted, connected = int(settings["wait_replicas"]), int(settings["replicas"])
    if wanted:
        detail = f"wait_replicas={wanted}, with {connected} connected"
        yield Finding("replicas", "problem" if connected < wanted else "ok", detail)


def of_work(workers: Sequence[WorkerReport], counts: Census, now: datetime) -> Iterator[Finding]:
    served = sorted({queue for worker in workers for queue in worker.queues})
    if workers:
        detail = f"{counted(len(workers), 'live worker')}, serving {', '.join(served)}"
        yield Finding("workers", "ok", detail)
    else:
        detail = "none is live, so nothing fires timers or recovers crashed runs"
        yield Finding("workers", "warning", detail)
    for queue in counts.queues:
        if queue.due:
            waited = (now - queue.earliest).total_seconds()
            detail = f"{queue.name}: {counted(queue.due, 'run')} due, for up to {span(waited)}"
            level: Level = "ok"
            if queue.name not in served:
                level, detail = "warning", f"{detail}, and no worker serves it"
            yield Finding("queue", "problem" if waited > OVERDUE else level, detail)
    if counts.attention:
        which = ", ".join(f"{name} {number:,}" for name, number in counts.attention.items())
        advice = "See `asyncreactor list --attention`."
        yield Finding("runs", "problem", f"some need attention ({which}). {advice}")
    else:
        total = sum(sum(statuses.values()) for statuses in counts.runs.values())
        yield Finding("runs", "ok", f"{total:,} stored, and none needs attention")


async def of_outbox(connection: Connection, database: "Database") -> Finding:
    from asyncreactor.database.outbox import Outbox  # It needs SQLAlchemy.

    try:
        found = await Outbox(database).backlog()
    except Trouble as error:
        return Finding("outbox", "problem", f"it cannot be read: {error}")
    if found is None:
        return Finding("outbox", "ok", "no start is waiting")
    waited = max(connection.clock.now() - found.written, 0) / 1000
    detail = f"{counted(found.starts, 'start')} waiting, for up to {span(waited)}"
    if waited <= OVERDUE:
        return Finding("outbox", "ok", detail)
    advice = "Run a worker that has database= and the run's key, code and queue, and read its log."
    return Finding("outbox", "problem", f"{detail}. The oldest is {found.oldest!r}. {advice}")


def is_late(schedule: _Schedule, now: datetime) -> bool:
    return schedule.next is not None and (now - schedule.next).total_seconds() > OVERDUE


def of_schedules(schedules: Sequence[_Schedule], now: datetime) -> Iterator[Finding]:
    late = [s.name for s in schedules if is_late(s, now)]
    failing = [s.name for s in schedules if s.problem and not s.paused]
    if late:
        advice = "Start a worker that has it, or delete one that is no longer in the code."
        yield Finding("schedules", "problem", f"no worker fires {some_of(late)}. {advice}")
    if failing:
        detail = f"the latest tick of {some_of(failing)} failed. See `asyncreactor schedules`."
        yield Finding("schedules", "problem", detail)
    if schedules and not (late or failing):
        paused = sum(each.paused for each in schedules)
        yield Finding("schedules", "ok", f"{len(schedules) - paused:,} on time, {paused:,} paused")
