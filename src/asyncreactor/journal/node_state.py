"""The state of one node, as a pure fold of its records."""

import copy
from typing import assert_never

import msgspec

from asyncreactor.journal import records as r
from asyncreactor.values.failures import ErrorInfo
from asyncreactor.values.results import Pages

#: How many turns of a final loop are kept, with the current one.
TURNS_KEPT = 100


class MapState(msgspec.Struct):
    items: Pages
    size: int
    reached: set[int] = set()
    #: Pages whose elements have all ended, and those that have all been rolled back.
    settled: dict[int, r.Settled] = {}
    cleaned: set[int] = set()

    @property
    def pages(self) -> int:
        return -(-self.items.count // self.size)

    def indexes(self, page: int) -> range:
        return range(page * self.size, min((page + 1) * self.size, self.items.count))


class NodeState(msgspec.Struct, gc=False):
    #: When it first began, or 0.
    started: int = 0
    args: dict[str, bytes] | None = None
    keys: list[r.GateKey] | None = None
    choice: str | None = None
    #: The latest attempt, when it started, and whether the next start is a new one.
    attempt: int = 0
    latest: int = 0
    spent: bool = True
    #: The attempts before its latest `RetryAfter`, which no longer count against it.
    forgiven: int = 0
    #: When its first attempt since any reset started, and how many resets it has had.
    since: int = 0
    resets: int = 0
    #: The latest start has no end. Unless its owner is at it, it was cut off.
    running: bool = False
    #: How many attempts were cut off or timed out.
    unknown: int = 0
    until: int = 0
    waited: int = 0
    warned: bool = False
    handed: bool = False
    error: ErrorInfo | None = None
    halted: bool = False
    failed: bool = False
    era: int = 0
    done: bool = False
    skipped: bool = False
    value: bytes = b""
    #: Its place among the completions in its log.
    order: int = 0
    ended: int = 0
    trip: r.Tripped | None = None
    forfeited: bool = False
    unwinding: r.HookKind | None = None
    #: The latest start of its hook has no end.
    hook_running: bool = False
    hooks_cut_off: int = 0
    postponed: r.Postponed | None = None
    unwound: bool = False
    map: MapState | None = None
    #: For a choice that failed: what is to follow, and once it is set aside, its own state.
    caught: r.Caught | None = None
    former: "NodeState | None" = None
    lost: bool = False
    #: For a loop: its current turn, and the oldest that has been rolled back.
    turn: int | None = None
    rewound: int | None = None
    #: For a turn: the state that it was given. For the first turn it is empty.
    given: bytes | None = None
    checkpointed: bool = False

    def turns(self, stored_kind: str) -> range:
        """The turns of a loop that can be read."""
        end = 0 if self.turn is None else self.turn + 1
        return range(max(0, end - TURNS_KEPT) if stored_kind == "final_loop" else 0, end)


def fold_node(state: NodeState, record: r.NodeRecord, order: int) -> None:
    # Every step has some of these four, and `match` takes longer than the fold itself.
    if type(record) is r.Started:
        if state.running:
            state.unknown += 1
        elif not state.started:
            state.started, state.args, state.choice = record.at, record.args, record.choice
            state.keys = record.keys
        state.since = state.since or record.at
        state.attempt, state.latest, state.until = record.attempt, record.at, record.until
        state.running, state.spent, state.waited = True, False, 0
    elif type(record) is r.Done:
        state.value, state.skipped, state.ended = record.value, record.skipped, record.at
        state.done, state.running, state.order = True, False, order
    elif type(record) is r.Unwinding:
        state = state.former or state
        state.hooks_cut_off += state.hook_running
        state.unwinding, state.unwound, state.hook_running = record.kind, False, True
        if record.error is not None:
            state.unknown += state.running
            state.error, state.running = record.error, False
    elif type(record) is r.Unwound:
        state = state.former or state
        state.unwound, state.postponed, state.hook_running = True, None, False
    else:
        match record:
            case r.Deferred():
                state.running, state.until = False, record.until
                state.spent, state.error = record.error is not None, record.error
                state.unknown += record.unknown
                state.forgiven = state.forgiven if state.spent else state.attempt - 1
            case r.Failed():
                state.failed, state.running, state.ended = True, False, record.at
                state.error, state.era = record.error, record.era
                state.unknown += record.unknown
            case r.Stopped():
                state.halted, state.running, state.error = True, False, record.error
            case r.Withdrawn():
                state.running = False
                if state.started == state.latest and not (state.unknown or state.error):
                    state.started = state.since = 0
            case r.Reset():
                state.failed, state.spent, state.resets = False, True, state.resets + 1
                state.trip = None
                state.attempt = state.forgiven = state.since = state.until = state.waited = 0
            case r.Waited():
                state.waited, state.warned = record.since, record.warned
                state.keys = state.keys or record.keys
            case r.Postponed():
                state = state.former or state
                state.postponed, state.hook_running = record, False
            case r.Handed():
                state.handed = True
            case r.Reported():
                state.value = record.value
            case r.Tripped():
                state.trip = state.trip or record
            case r.Forfeited():
                state.forfeited, state.value, state.era = True, record.value, record.era
            case r.Sourced():
                state.map = MapState(record.items, record.size)
            case r.Reached() | r.Settled() | r.Cleaned():
                if state.map is not None:  # A page begins with its own `Reached`, and has no map.
                    _fold_page(state.map, record)
            case r.Caught():
                state.caught = record
            case r.SetAside():
                _set_aside(state, record)
            case r.Lost():
                state.lost = True
            case r.CutShort():
                state.running, state.error, state.unknown = False, record.error, state.unknown + 1
            case r.Looped():
                state.turn, state.until = record.turn, record.until
            case r.Given():
                state.given = record.value
            case r.Rewound():
                state.rewound = record.turn
            case r.Checkpointed():
                (state.former or state).checkpointed = True
            case _:
                assert_never(record)


def _set_aside(state: NodeState, record: r.SetAside) -> None:
    """A choice shares its path with the node around it, which from now on has the path alone."""
    old = copy.copy(state)
    new = NodeState(old.started or record.at, old.args, choice=record.then, former=old)
    new.handed, new.lost, new.given = old.handed, old.lost, old.given
    for name in state.__struct_fields__:
        setattr(state, name, getattr(new, name))


def _fold_page(pages: MapState, record: r.Reached | r.Settled | r.Cleaned) -> None:
    if isinstance(record, r.Settled):
        pages.settled[record.page] = record
    else:
        (pages.reached if isinstance(record, r.Reached) else pages.cleaned).add(record.page)
