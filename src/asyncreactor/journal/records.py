"""The records of a journal. Tags and field order are the stored format: only add, at the end.

`at` and `until` are milliseconds on the store's clock. The path of a run's own reactor is "".
"""

from typing import Annotated, ClassVar, Literal, Self, TypeAlias, final

import msgspec

from asyncreactor.outcomes import Status
from asyncreactor.values.failures import ErrorInfo
from asyncreactor.values.results import Pages

#: The newest format that this release reads. A run is stored in the lowest that can hold it.
FORMAT = 2

#: Bounded, so that one more than a stored count can always be stored.
Count = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
HookKind = Literal["compensate", "undo", "undo_all"]
Reason = Literal["raised", "outcome_unknown", "gate_busy", "missing_page"]
SpawnStage = Literal["intended", "made", "withdrawn", "left"]
#: A gate's kind, its id in the store, and its key as it may be shown.
GateKey = tuple[str, str, str]


class Record(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    #: The format that a run must be in to have this record.
    format: ClassVar[int] = 1
    at: int


class OfNode(Record):
    """Lies in the log that has the node: the main one, or that of the nearest element or turn."""

    path: str


@final
class Started(OfNode, tag=1):
    """`args` has the arguments that are not a whole input or result, with the first start."""

    attempt: Count = 1
    args: dict[str, bytes] | None = None
    keys: list[GateKey] | None = None
    until: int = 0
    choice: str | None = None


@final
class Done(OfNode, tag=2):
    value: bytes
    skipped: bool = False


class Deferred(OfNode, tag=3):
    """An attempt ended and another will follow. With no `error`, it was not spent."""

    until: int
    error: ErrorInfo | None = None
    unknown: bool = False


class Failed(OfNode, tag=4):
    """`unknown` says that the step's effect may be in place although it has no result."""

    error: ErrorInfo
    era: Count = 0
    unknown: bool = False


class Withdrawn(OfNode, tag=5):
    """The start before this one came too late, and the body did not run."""


class Reset(OfNode, tag=6):
    """A node that failed past the pivot gets its attempts back."""


class Waited(OfNode, tag=7):
    """The node has waited for a gate or a spawned run since `since`, or no longer does."""

    since: int
    warned: bool = False
    keys: list[GateKey] | None = None


class Handed(OfNode, tag=8):
    """The node's hand-off has fired."""


class Reported(OfNode, tag=9):
    """The outcome of a spawned run."""

    value: bytes


class Tripped(OfNode, tag=10):
    """The first failure of the run, or of a boundary in it, was at `culprit`."""

    culprit: str
    reactor: str
    error: ErrorInfo
    era: Count = 0


class Forfeited(OfNode, tag=11):
    """An element of a non-atomic map has rolled itself back. `value` is its `Failure`."""

    value: bytes
    era: Count = 0


@final
class Unwinding(OfNode, tag=12):
    """A hook starts. `error` is what a compensate gets, if the step did not leave one."""

    kind: HookKind
    error: ErrorInfo | None = None


@final
class Unwound(OfNode, tag=13):
    """The node's rollback has been tried. What it could not take back is `Stuck`."""


class Sourced(OfNode, tag=14):
    """A map's items are all stored. Its elements lie in pages of `size`."""

    items: Pages
    size: Annotated[int, msgspec.Meta(ge=1)]


class Reached(OfNode, tag=15):
    """A page has records. It is also the page's own first record, so its loss can be seen."""

    page: Count


class Settled(OfNode, tag=16):
    page: Count
    failures: Count = 0
    era: Count = 0


class Cleaned(OfNode, tag=17):
    page: Count


class Stopped(OfNode, tag=18):
    """The step raised `Halt`."""

    error: ErrorInfo


class Postponed(OfNode, tag=19):
    """A hook that first started at `since` will make its attempt number `attempt` at `until`."""

    attempt: Count
    since: int
    until: int
    #: The attempts before its latest `RetryAfter`.
    forgiven: Count = 0


class Caught(OfNode, tag=20):
    """A choice has failed, and is to roll itself back. `then` names the next, or is empty."""

    format = 2
    trip: Tripped
    then: str


class SetAside(OfNode, tag=21):
    """A choice has rolled itself back. What its path records next is its `catch` or `fallback`."""

    format = 2
    then: str


class Lost(OfNode, tag=22):
    """A contender is out of its race."""

    format = 2


class CutShort(OfNode, tag=23):
    """A cancellable step was cancelled in flight."""

    format = 2
    error: ErrorInfo


class Looped(OfNode, tag=24):
    """A loop is at `turn`, which may begin at `until`."""

    format = 2
    turn: Count
    until: int = 0


class Given(OfNode, tag=25):
    """The first record of a turn's log: the state from the turn before, if there was one."""

    format = 2
    value: bytes


class Rewound(OfNode, tag=26):
    """A loop's turns have been rolled back, from the newest down to `turn`."""

    format = 2
    turn: Count


class Checkpointed(OfNode, tag=27):
    """The step has progress, in a log of its own."""

    format = 2


# The records below are about the whole run, and lie in its main log.


class Opened(Record, tag=32):
    reactor: str
    version: int
    #: Makes idempotency keys differ between two runs that had one id in turn.
    nonce: str
    outline: bytes
    not_before: int = 0
    #: The id of the run that spawned this one, and the path there.
    parent: tuple[str, str] | None = None
    trace: dict[str, str] | None = None
    #: The module that defines the reactor, which tells it from a namesake.
    module: str = ""
    #: It was started for a worker.
    queued: bool = False
    #: Digests of some inputs as they were sent, by which a repeated request is known.
    digests: dict[str, bytes] | None = None
    #: The id of the run whose inputs an operator started this one with.
    original: str = ""


class Redrawn(Record, tag=33):
    """The run goes on under an edited definition."""

    outline: bytes


class Halted(Record, tag=34):
    path: str
    reason: str


class Pivoted(Record, tag=35):
    pass


class HandedOff(Record, tag=36):
    pass


class Turned(Record, tag=37):
    to: Literal["undo", "cancel"]
    reason: str = ""


class Aborted(Record, tag=38):
    """`automatic` says that a worker will act on it."""

    cause: ErrorInfo
    interrupted: list[str]
    automatic: bool = False


class Recovered(Record, tag=39):
    """A new owner carries on after a crash or an abort. `asked` is an operator's `recover()`."""

    asked: bool = False


class Progressed(Record, tag=40):
    """The first progress since a recovery."""


class Ended(Record, tag=41):
    status: Status


class Stuck(Record, tag=42):
    """A rollback failure. `round` counts the calls of `undo()`."""

    path: str
    kind: HookKind
    reason: Reason
    error: ErrorInfo
    round: Count


class Cleared(Record, tag=43):
    path: str


class Dismissed(Record, tag=44):
    pass


class Heard(Record, tag=45):
    """The first `count` messages of the inbox have been applied."""

    count: Count


class Spawned(Record, tag=46):
    """`intended` comes before the child exists. A rollback makes it `withdrawn` or `left`."""

    path: str
    run_id: str
    stage: SpawnStage
    #: The run had been started by someone else, so it is not this one's to keep or withdraw.
    joined: bool = False
    #: Its inputs have `Results`, whose pages must outlast it.
    borrows: bool = False

    def at_stage(self, at: int, stage: SpawnStage, joined: bool = False) -> Self:
        return msgspec.structs.replace(self, at=at, stage=stage, joined=joined)


class Correlated(Record, tag=47):
    """`path` is given within a loop, whose turns may be forgotten."""

    name: str
    path: str = ""


class Offered(Record, tag=48):
    """Other workers may hold pages of this run. `epoch` is that of the owner, at gates."""

    epoch: int = 1


class Pinned(Record, tag=49):
    """A place at a gate that outlives the lease, so whoever ends the run must give it up."""

    gate: str
    holder: str
    path: str
    kind: str
    label: str
    limit: int
    #: How long the place outlasts an abort or a crash, for an ordered lock.
    linger: int
    strict: bool
    stage: Literal["intended", "waiting", "granted"]
    #: The name of its charge, at a rate limit.
    charge: str | None = None
    #: A helper has left it for the run's owner to take up.
    handed_over: bool = False
    #: Its transactional step may have committed, so not even an abort gives this period up.
    in_doubt: bool = False


class Unpinning(Record, tag=50):
    gate: str
    holder: str
    mark: int | None = None
    poison: bool = False
    #: A charge to take back.
    refund: str | None = None


class Unpinned(Record, tag=51):
    gate: str
    holder: str


class Flagged(Record, tag=52):
    """An operator should look at the node at `path`, however the run ends."""

    format = 2
    path: str
    reason: str


class Held(Record, tag=53):
    """The failure that follows is left for an operator, and not rolled back."""

    format = 2


class Took(Record, tag=54):
    """The message with this `number` has been used, or with no `fits` cannot be.

    `letters` counts those sent by name that are no longer unread.
    """

    format = 2
    number: Count
    letters: Count
    fits: bool = True


class Trimmed(Record, tag=55):
    """Of its first `count` messages, the inbox no longer has the used ones, but for `still`."""

    format = 2
    count: Count
    letters: Count
    still: list[int]


class Forgot(Record, tag=56):
    """The store no longer has the turns of a final loop that come before `turn`."""

    format = 2
    path: str
    turn: Count


class Filed(Record, tag=70):
    """How a run is found, ordered and kept, and what it brings along. The latest one counts."""

    format = 2
    labels: dict[str, str] = {}
    priority: int = 0
    #: A digest of its fairness key.
    fair: str = ""
    #: In milliseconds, or -1 for ever, if it is not the runtime's.
    retention: int | None = None
    #: The values of context variables, by name.
    context: dict[str, bytes] = {}
    #: The outcomes that it had before it was retried.
    earlier: list[bytes] = []
    #: The schedule that waits for it to end.
    schedule: str = ""
    #: A digest of the inputs of a run that was started by name, and whether they may be invalid.
    sent: bytes = b""
    unchecked: bool = False


class Repairing(Record, tag=71):
    """The failed hooks of an ended run are tried again, or with `over`, have been."""

    format = 2
    over: bool = False


# A record that is added here must be folded, or mypy fails.
NodeRecord: TypeAlias = (
    Started | Done | Deferred | Failed | Withdrawn | Reset | Waited
    | Handed | Reported | Tripped | Forfeited | Unwinding | Unwound | Sourced
    | Reached | Settled | Cleaned | Stopped | Postponed
    | Caught | SetAside | Lost | CutShort | Looped | Given | Rewound | Checkpointed
)  # fmt: skip
RunRecord: TypeAlias = (
    Opened | Redrawn | Halted | Pivoted | HandedOff | Turned | Aborted
    | Recovered | Progressed | Ended | Stuck | Cleared | Dismissed | Heard
    | Spawned | Correlated | Offered | Pinned | Unpinning | Unpinned | Flagged
    | Held | Took | Trimmed | Forgot | Filed | Repairing
)  # fmt: skip
AnyRecord: TypeAlias = NodeRecord | RunRecord
