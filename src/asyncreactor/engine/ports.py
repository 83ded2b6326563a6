"""All that the engine needs from outside. The run's owner provides it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, Protocol

from asyncreactor.definition.gates import Gate
from asyncreactor.definition.inputs import Inputs
from asyncreactor.definition.node import Node
from asyncreactor.definition.plan import Plan
from asyncreactor.definition.run_options import RunOptions
from asyncreactor.engine.boundary import FailureBoundary
from asyncreactor.journal import records as r
from asyncreactor.journal.logs import Log
from asyncreactor.journal.messages import Answer, Letter
from asyncreactor.journal.node_state import NodeState
from asyncreactor.values.results import Source


class Verdict(IntEnum):
    """How far `forward` got. The three kinds of waiting are in order of precedence."""

    DONE = 0
    #: Only interrupts hold it up.
    PAUSED = 1
    #: It waits for a timer or another run, and frees its slot.
    BLOCKED = 2
    #: It waits for a retry or a gate, and keeps its slot.
    HELD = 3
    #: A failure, halt, request or hand-off keeps it from going on.
    STOPPED = 4


DONE, PAUSED, BLOCKED, HELD, STOPPED = Verdict


class Policy(Protocol):
    """How the run is treated where it is now."""

    @property
    def has_caller(self) -> bool:
        """Somebody waits for the outcome. So a hand-off fires, and a failure will be seen."""

    @property
    def parks(self) -> bool:
        """A run with only waiting left to do is let go. Otherwise a caller's waits have a limit."""

    @property
    def helps(self) -> bool:
        """This process has only some pages of one map."""


class NodeAtPath(Protocol):
    """An activity, as the ports see it."""

    @property
    def node(self) -> Node: ...
    @property
    def parent(self) -> "NodeAtPath | None": ...
    @property
    def undo_count(self) -> int | None: ...

    path: str
    state: NodeState
    log: Log


class Recorder(Protocol):
    """Folds records into the run's state at once, and stores them with the next commit."""

    #: The pages that it writes have been taken back, so a start that it stores does not count.
    revoked: bool

    def record(self, at: NodeAtPath, record: r.NodeRecord) -> None: ...

    def note(self, record: r.AnyRecord, at: NodeAtPath | None = None) -> None:
        """Write to the main log."""

    def add(self, log: Log, record: r.NodeRecord) -> None:
        """Write to a log, and tell no listener."""

    def put(self, name: str, content: Any) -> None:
        """Write a log of one chunk."""

    @property
    def flush(self) -> Callable[[], Awaitable[object]]:
        """Wait until all that was written so far is stored."""

    async def make_room(self, size: int) -> None:
        """Wait until a value of this size would not make the next commit too large."""

    def progressed(self) -> None:
        """A step or hook has ended, so the recoveries before were not in vain."""


class PageReader(Protocol):
    @property
    def source(self) -> Source:
        """What a `Results` reads through."""

    @property
    def reachable(self) -> bool: ...

    async def read(self, names: Sequence[str]) -> Sequence[Sequence[bytes]]:
        """The chunks of the run's logs, with all that was written so far."""


class GatedNode(NodeAtPath, Protocol):
    """What a node's gates can see of it, and what they can make it do."""

    @property
    def parent(self) -> "GatedNode | None": ...

    boundary: FailureBoundary
    gates: "NodeGates | None"

    def arguments(self) -> dict[str, Any]: ...
    def secrets(self) -> list[Any]: ...
    def wake(self) -> None: ...
    def skip(self) -> Verdict: ...
    def refuse(self, error: BaseException) -> Verdict: ...
    def halt(self, reason: str) -> Verdict: ...
    def keep_waiting(
        self, wait: float | None, what: str, *, own: bool, endless: bool, earliest: int
    ) -> bool: ...


class NodeGates(Protocol):
    keys: list[r.GateKey]
    #: The ids of the gates that the nodes within it enter again.
    held: set[str]

    @property
    def lasting(self) -> bool:
        """Whether it keeps a place through a pause."""

    async def line_up(self) -> None:
        """Take the places that go by the order in which runs were started."""

    async def enter(self) -> Verdict | None:
        """`None` if the node may go on. It must then `leave` or `rest`."""

    async def enter_back(self) -> None:
        """Take the gates that a rollback needs, waiting in place. Raises `Busy`."""

    async def secure(self, in_doubt: bool = False) -> None:
        """Call this before a success is recorded, or `in_doubt` before one may happen unheard."""

    def end_doubt(self) -> None:
        """That success has not happened."""

    def inherit(self) -> None:
        """Take up the places that an earlier owner has left it, so that it can `leave` them."""

    def rest(self) -> None:
        """The node stops working, and keeps what it has."""

    def leave(self) -> None:
        """An attempt or a hook has ended, or a reactor has finished or paused."""


#: Fired when a process that helped with a map has left an element that holds a gate.
HANDED_OVER = " handed over"


class RunGates(Protocol):
    def for_node(
        self, at: GatedNode, gates: Sequence[Gate], defaults: Mapping[str, Any]
    ) -> NodeGates: ...

    def stop(self, outer: str) -> None:
        """Nothing within `outer` goes forward. Reactors keep what they hold for their rollback."""

    def finish(self, outer: str, failed: bool) -> None:
        """Give up every place within `outer`."""

    def kept_places(self, handed_over: bool) -> Iterable[str]:
        """The paths of the nodes whose places outlive a lease, or only of those `HANDED_OVER`."""


class Interrupts(Protocol):
    def answer(self, slot: str) -> Answer | None:
        """The topic `slot` is fired when there is one."""

    async def close(self, path: str, turn: int, kind: Literal["expired", "withdrawn"]) -> None:
        """Race any resume for the slot, which then has an answer. All letters so far are read."""

    def used_answer(self, slot: str) -> None:
        """The inbox need no longer keep it."""

    def number(self, slot: str) -> int:
        """The place of its answer in the inbox."""

    async def time_lost(self, until: int, timer: str, interrupts: Mapping[str, str]) -> int:
        """How long a payload that came before `until` has waited, if it was heard only after.

        `interrupts` has names by path, with no indexes. They share the indexes of `timer`.
        """

    def first_arrival(self, near: str, interrupts: Mapping[str, str]) -> int | None:
        """The number of the oldest payload for these interrupts that is new and not yet used."""

    def letter(self, name: str, kind: str) -> tuple[int, Letter] | None:
        """The oldest that is unread and may be of this type, with its number.

        `messages.topic` is fired for a new one.
        """

    def used_letter(self, number: int, fits: bool) -> None: ...

    async def correlate(self, name: str) -> str | None:
        """Point a correlation id at this run, or give the unfinished run that has it."""


class Spawner(Protocol):
    async def start(
        self, plan: Plan, spawned: r.Spawned, inputs: Inputs, options: RunOptions, chosen: bool
    ) -> bool:
        """Whether it joined somebody else's run, as a `chosen` id may.

        Raises `RunConflict`, or `InvalidInput` for its labels.
        """

    async def outcome(self, run_id: str) -> bytes | None:
        """`None` until it has one. The spawn's path is then fired. Raises `RunNotFound`."""

    async def withdraw(self, outer: str) -> None:
        """See to it that the runs spawned within `outer` never begin, or else list them."""


class Transactions(Protocol):
    """`kind` is "step" or that of a hook. `start` is how many of its starts were cut off before."""

    async def settle(self, path: str, kind: str, start: int) -> bytes | None:
        """The result, if it has committed. If not, this start and those before it never will."""

    async def commit(
        self, path: str, kind: str, start: int, work: Callable[[Any], Awaitable[bytes]]
    ) -> bytes | BaseException | None:
        """Commit what `work` writes through a session, with its result, unless there is one.

        After a conflict it is called again. An error is given back only if nothing was committed.
        `None` means that this start has been settled already.
        """

    async def forget_turns(self, loop: str, turn: int) -> None: ...


class Board(Protocol):
    """The counter from which the processes that share a map draw its pages."""

    async def draw(self) -> int | None: ...

    async def wait_for_helpers(self, stopped: Callable[[], bool]) -> bool:
        """Whether the pages that are left are now this process's to go over."""


class Boards(Protocol):
    async def offer(self, path: str, forward: bool, pages: int) -> Board: ...

    async def recall(self, path: str, forward: bool) -> None:
        """Wait until no other process has a page of this map."""

    def close(self) -> None:
        """Nothing new starts in the other processes either."""


class Outside(Protocol):
    """The parts that most runs never use, and that are therefore made on demand."""

    @property
    def pages(self) -> PageReader: ...
    @property
    def gates(self) -> RunGates: ...
    @property
    def interrupts(self) -> Interrupts: ...
    @property
    def spawner(self) -> Spawner: ...
    @property
    def boards(self) -> Boards: ...
    @property
    def transactions(self) -> Transactions: ...

    async def forget_turns(self, loop: str, turn: int) -> None:
        """Delete the turns of a loop that come before this one, and what belongs to them."""
