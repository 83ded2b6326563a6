"""The operations of a store, and their replies.

Times are milliseconds on the store's clock. A run is a set of named logs, each a list of opaque
chunks, under a lease. A token is `<address of its runtime>.<serial>`, so the store knows where
to send hints. The Lua scripts read these structs by field name.
"""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

T = TypeVar("T")

INBOX = "inbox"
#: Stands where a status would, for the runs that need an operator.
ATTENTION = "attention"
NEVER = -1
#: Later than every epoch, for an operator's release.
OPERATOR = 2**52

# Replies of `Commit` and `Renew`.
OK, LOST, EXISTS, MAIL, CLOSED = 0, -1, -2, -3, -4


#: A run's `created`, `updated`, `epoch` and `status`, as they were read.
Seen = tuple[int, int, int, str]


class Blob(bytes):
    """Opaque bytes in an operation or a reply."""

    __slots__ = ()


class Op(msgspec.Struct, Generic[T], tag_field="op", tag=str.lower, omit_defaults=True, gc=False):
    """`key` decides the partition: a run's id, a gate, a name, or the partition's own number."""

    reply: ClassVar[Any] = int
    key: str | int


class RunInfo(msgspec.Struct):
    id: str
    format: int
    reactor: str
    queue: str
    status: str
    created: int
    updated: int
    #: The token of a lease that has not lapsed, and when it will.
    owner: str
    until: int
    #: Whether the last lease lapsed instead of being released. After a `Take`: the one before.
    stale: bool
    #: Grows with each lease.
    epoch: int
    #: When it next needs attention, or `NEVER`.
    due: int
    #: How many messages the inbox has, and how many the last owner had applied when it let go.
    mail: int
    heard: int
    attention: bool
    note: str
    #: The token of the latest lease to be released, unless a later one has lapsed.
    follows: str = ""
    #: Its labels and marks, if a `Read` asked for them.
    labels: list[str] = []

    @property
    def seen(self) -> Seen:
        return self.created, self.updated, self.epoch, self.status


class Snapshot(msgspec.Struct):
    info: RunInfo
    logs: list[list[Blob]]


class Opening(msgspec.Struct, gc=False, omit_defaults=True):
    format: int
    reactor: str
    queue: str
    ttl: int
    #: The run does not expire until `Unkeep`.
    kept: bool = False
    #: Take the place of the run that has this id, if its `RunInfo.follows` is still this token.
    replaces: str | None = None
    #: From this time on the run is not made, and the commit is `LOST`.
    deadline: int | None = None


class Release(msgspec.Struct, gc=False, omit_defaults=True):
    """Let go of the lease, unless the inbox has more than `heard` messages and `force` is off."""

    heard: int
    due: int
    retention: int
    force: bool = False
    attention: bool = False
    note: str = ""
    #: Delete the run instead.
    discard: bool = False
    #: Labels that start with "=", and last until the status changes or others are given.
    marks: list[str] | None = None


class Commit(Op[int]):
    """Write chunks under a lease. Chunk `n`, at most the log's length, becomes its last.

    `seq` counts a lease's commits from 1: a repeat changes nothing, and a gap is `LOST`. With
    `board`, the lease is a helper's, `mail` goes to the inbox, and `CLOSED` says that the chunks
    were written but the board is closed. `MAIL` says that they were, but the lease is still held.

    `format` raises the run's format as the chunks are written, and never lowers it. `labels`
    replaces the labels by which a `Search` finds it.

    A `Take` that was long on its way can revive a token, after other owners. So the first commit
    after a `Take` has the `epoch` which that gave, and is `LOST` under any other.
    """

    token: str
    seq: int
    chunks: list[tuple[str, int, Blob]]
    status: str | None = None
    opening: Opening | None = None
    release: Release | None = None
    board: str | None = None
    mail: Blob | None = None
    format: int | None = None
    labels: list[str] | None = None
    epoch: int | None = None


class Take(Op[Snapshot | None]):
    """Take a lease that is free or has lapsed, and clear the expiry. Logs come only with it.

    A repeat extends the lease.
    """

    reply = Snapshot
    token: str
    ttl: int
    logs: list[str]
    #: Only if the run is on the agenda.
    scheduled: bool = False
    #: Only if the run is still like this.
    expect: Seen | None = None


class Renew(Op[int]):
    """Extend a lease whose commits up to `seq` were confirmed. Gives the inbox's length."""

    token: str
    ttl: int
    seq: int
    board: str | None = None


class Read(Op[Snapshot | None]):
    """Read logs, each from a chunk on. `watcher` gets a hint at the next release or new status."""

    reply = Snapshot
    logs: list[tuple[str, int]]
    watcher: str | None = None
    labels: bool = False


class Posted(msgspec.Struct):
    result: Literal["accepted", "taken", "late", "refused", "full", "changed"]
    #: Whether `token` now has the lease.
    leased: bool


class Post(Op[Posted | None]):
    """Add a message to the inbox, unless another `sender` has used its `slot`.

    It is `late` from `before` on, and `refused` if `statuses` lacks the run's. With `wake`, the
    owner gets a hint; with no owner, `token` gets the lease, or else the run becomes due. A run
    whose status is `restatus[0]` gets `restatus[1]`.

    Posts with `most` are counted, and the inbox is `full` once it has had that many. A slot that
    is `reused` takes each `sender` that sorts after its last. `format` is as in `Commit`.
    The run has `changed` if it is no longer as `expect` says.
    """

    reply = Posted
    slot: str
    sender: str
    message: Blob
    before: int | None = None
    statuses: list[str] | None = None
    restatus: tuple[str, str] | None = None
    wake: bool = False
    token: str | None = None
    ttl: int | None = None
    most: int | None = None
    reused: bool = False
    format: int | None = None
    expect: Seen | None = None


class Condense(Op[int]):
    """Put one message in place of the inbox's first `count`. It is then read from there on."""

    token: str
    count: int
    message: Blob


class Forget(Op[int]):
    """Delete the logs and slots within the turns of a loop that come before `turn`.

    In a very large run some may stay until a later call.
    """

    token: str
    loop: str
    turn: int


class Nudge(Op[int]):
    """Make a run due if its status is in `statuses`. An owner is told `topic` instead."""

    topic: str
    statuses: list[str]


class Unkeep(Op[int]):
    """Let a `kept` run expire as its last release asked."""


class Claimed(msgspec.Struct):
    runs: list[str]
    next_due: int
    #: Each open board, as its run's id and its name.
    boards: list[tuple[str, str]]
    #: The highest priority that is still due, if the queue has lanes and anything is.
    top: int | None = None


class Claim(Op[Claimed]):
    """Hide up to `limit` due runs of a queue from other workers for `ttl`, and name them.

    Its lanes go by priority, down to `least`, and those of one priority take turns.
    """

    reply = Claimed
    queue: str
    limit: int
    ttl: int
    least: int | None = None


class Offer(Op[int]):
    """Open, or reopen, a board from which helpers draw the numbers below `total`. Owner only."""

    token: str
    board: str
    total: int


class Join(Op[int]):
    """Get a helper's lease on an open board. Gives the run's epoch, or `LOST`.

    A token that has drawn from the board and let go can never join it again.
    """

    token: str
    board: str
    ttl: int


class Draw(Op[int]):
    """The board's next number, or `NEVER`. `nth` counts this token's draws."""

    token: str
    board: str
    nth: int


class Close(Op[int]):
    """Close a board, or all, and revoke lapsed helpers.

    Gives the time at which the first remaining helper's lease ends, or 0 if none remains. A helper
    can only close its own board: that revokes nobody, and gives 0.
    """

    token: str
    board: str | None = None


class Bind(Op[str]):
    """Point a name at `run`, if it is free or points at `run` or `replacing`. Gives its target."""

    reply = str
    run: str | None = None
    replacing: str | None = None
    ttl: int | None = None


class Admission(msgspec.Struct):
    state: Literal["gone", "waiting", "granted"]
    #: When to ask again even without a hint, or 0.
    retry_at: int
    #: Whether it waits for its own run.
    kin: bool
    marked: bool
    poisoned: bool
    #: Runs with no owner that have been granted the gate and do not know it. If there are
    #: several, only those that this operation granted it to: `Tidy` repeats the others.
    wake: list[str]


class Acquire(Op[Admission]):
    """Stand in a gate's line. The first `limit` entries hold it.

    Only `join` makes an entry. An entry ignores what is older than its latest (`epoch`, `stamp`),
    and `renew` once it has no `address`. It lapses after `ttl`, or never for `NEVER`; with `grace`,
    not before that long after it is granted. With `windows` (length, limit), passing spends
    `charge` and holds nothing. With `again`, a charge that was spent moves to now if the
    windows have room for that, whoever else waits.
    """

    reply = Admission
    holder: str
    run: str
    epoch: int
    mode: Literal["join", "keep", "renew"]
    label: str
    limit: int
    ttl: int
    address: str | None = None
    grace: int | None = None
    windows: list[tuple[int, int]] | None = None
    charge: str | None = None
    #: A node can leave and come back under one lease, and a request can arrive after its repeat.
    stamp: int = 0
    again: bool = False


class Leave(Op[list[str]]):
    """Leave a gate, marking it until `mark` and poisoning those in line. Gives `Admission.wake`.

    With `exact`, an entry stays unless its latest (`epoch`, `stamp`) is this very one. `refund` is
    a run and its charge, which then no longer counts.
    """

    reply = list[str]
    holder: str
    epoch: int
    mark: int | None = None
    poison: bool = False
    stamp: int = 0
    exact: bool = False
    refund: tuple[str, str] | None = None


class Entry(msgspec.Struct):
    holder: str
    run: str
    granted: bool
    expires: int


class GateInfo(msgspec.Struct):
    gate: str
    label: str
    holders: int
    waiters: int
    mark: int
    #: The holders and then the waiters, up to the limit asked for.
    entries: list[Entry]


class Gates(Op[list[GateInfo]]):
    """Describe the gate that `key` names, or up to `limit` gates of a partition."""

    reply = list[GateInfo]
    limit: int


class Tidied(msgspec.Struct):
    more: bool
    wake: list[str]


class Tidy(Op[Tidied]):
    """Forget a bounded number of expired runs and gate entries. Costs what is due."""

    reply = Tidied


class Scan(Op[list[str]]):
    """The newest `limit` positions below `before` and from `since` on.

    A position is a run's creation time in 13 digits, then its id.
    """

    reply = list[str]
    statuses: list[str]
    before: str
    since: str
    limit: int
    reactor: str | None = None


class Counts(msgspec.Struct):
    #: Reactor, status and number of runs.
    runs: list[tuple[str, str, int]]
    #: Queue, number of due runs, and when the oldest became due.
    queues: list[tuple[str, int, int]]


class Census(Op[Counts]):
    reply = Counts
