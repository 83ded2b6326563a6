"""Who is measured, on which store, and what each has stored when a step is done."""

from benchmarks.harness import servers
from benchmarks.harness.contest import Contender

_JOURNAL = "Inputs, and each step's start, result and undo, under a fenced lease."
_CHECKPOINTS = "Inputs and each step's result, one transaction apiece."
_SYNCED = "PostgreSQL 18 with its defaults, so each commit is synced."
_ABSURD = ("absurd-sdk==0.5.1", "absurdctl==0.5.1", "psycopg[binary]")
_DBOS = ("dbos==3.9.0", "pydantic")
_TEMPORAL = ("temporalio==1.38.0", "pydantic")
_OF_A_PEER = (*"ABCD", "E pydantic")

OURS = Contender("asyncreactor, Redis", "ours", servers.redis, _JOURNAL)
OURS_SQLITE = Contender(
    "asyncreactor, SQLite", "ours", servers.sqlite, f"{_JOURNAL} WAL, synchronous=FULL."
)
OURS_POSTGRESQL = Contender(
    "asyncreactor, PostgreSQL", "ours", servers.postgresql, f"{_JOURNAL} {_SYNCED}"
)
BASELINE = Contender(
    "hand-written HSET",
    "baseline",
    servers.redis,
    "Inputs, and each result or undo, in Redis. No starts, lease, fence or recovery.",
)
DBOS_POSTGRESQL = Contender(
    "DBOS, PostgreSQL",
    "dbos",
    servers.postgresql,
    f"{_CHECKPOINTS} {_SYNCED}",
    workloads=_OF_A_PEER,
    requirements=_DBOS,
)
DBOS_SQLITE = Contender(
    "DBOS, SQLite",
    "dbos:connect_sqlite",
    servers.sqlite,
    f"{_CHECKPOINTS} WAL, synchronous=FULL.",
    workloads=_OF_A_PEER,
    requirements=_DBOS,
)
ABSURD = Contender(
    "Absurd, workers",
    "absurd",
    servers.postgresql,
    f"{_CHECKPOINTS} {_SYNCED}",
    workloads="ABCD",
    requirements=_ABSURD,
)
ABSURD_INLINE = Contender(
    "Absurd, inline",
    "absurd:connect_inline",
    servers.postgresql,
    f"{_CHECKPOINTS} {_SYNCED}",
    workloads="AB",
    requirements=_ABSURD,
)
TEMPORAL = Contender(
    "Temporal, activities",
    "temporal",
    servers.temporal,
    "The whole event history, in the dev server's SQLite file.",
    workloads=_OF_A_PEER,
    requirements=_TEMPORAL,
)
TEMPORAL_LOCAL = Contender(
    "Temporal, local activities",
    "temporal:connect_local",
    servers.temporal,
    "Results only when a workflow task ends, so a crash can repeat many finished steps.",
    workloads=_OF_A_PEER,
    requirements=_TEMPORAL,
)
SAGAZ = Contender(
    "sagaz, Redis",
    "sagaz",
    servers.redis,
    "A snapshot of the context after each step. No lease, and no record of compensations. "
    "It has no map, so C is a one-step saga for each element, with nothing to tie them together.",
    workloads=(*"ABC", "E pydantic"),
    requirements=("sagaz[redis]==1.5.0", "hiredis", "pydantic"),
)
SAQ = Contender(
    "saq, Redis",
    "saq",
    servers.redis,
    "Each job's arguments, status and result. Nothing of the map as a whole, and no rollback.",
    workloads="C",
    # saq imports typing-extensions without declaring it.
    requirements=("saq[redis,hiredis]==0.26.4", "typing-extensions"),
)
