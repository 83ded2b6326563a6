"""Sagas as plain data, which both the library and the reference model can be given.

Every node of a saga has its own name, so the last name in a path says which node it is.
"""

import re
from dataclasses import MISSING, dataclass, fields
from zlib import crc32

RETRY_DELAY = 0.25
STEP_TIMEOUT = 1.5
NAP = 0.5
DEFAULT = "default"
#: Where the result of a reactor in a loop has the state that its turn was given.
BEFORE = "before"
GATES = ("lock", "semaphore", "rate", "period", "ordered")
SEMAPHORE_LIMIT = 2
#: Starts in a second.
RATE_LIMIT = 2


@dataclass(frozen=True, repr=False)
class Node:
    name: str
    needs: tuple[str, ...] = ()

    @property
    def is_step(self):
        return isinstance(self, Step)

    def inside(self):
        return ()

    def walk(self):
        yield self
        for node in self.inside():
            yield from node.walk()

    def __repr__(self):
        """Source text without the defaults, to paste into a test."""
        given = (f for f in fields(self) if getattr(self, f.name) != f.default)
        words = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in given)
        return f"{type(self).__name__}({words})"


@dataclass(frozen=True, repr=False, kw_only=True)
class Step(Node):
    #: ok, skip, halt, raise, fail (no retry), timeout, bad_argument, or for the first try only:
    #: flaky (raises) and poll (`RetryAfter`).
    does: str = "ok"
    #: The one index of the nearest map at which it does that. Elsewhere it succeeds.
    at: int | None = None
    attempts: int = 1
    #: both, undo or none. A step with none has no effect.
    hooks: str = "both"
    #: What its hooks do: ok, flaky (raise once, and are retried) or broken (raise until repaired).
    cleanup: str = "ok"
    gate: str | None = None
    key: str = ""
    pivot: bool = False
    handoff: str | None = None
    cancellable: bool = False
    checkpoints: bool = False

    def behaviour(self, path):
        indexes = re.findall(r"\[(\d+)\]", path)
        chosen = self.at is None or not indexes or int(indexes[-1]) == self.at
        return self.does if chosen or self.does == "bad_argument" else "ok"

    def booms(self, path):
        """Whether it fails with an ordinary exception, if it fails."""
        return self.behaviour(path) in ("raise", "flaky")


@dataclass(frozen=True, repr=False, kw_only=True)
class Flow(Node):
    nodes: tuple[Node, ...]
    concurrency: int | None = None
    gate: str | None = None
    key: str = ""
    on_abort: str = "keep"
    timeout: float | None = None
    holds: bool = False

    def inside(self):
        return self.nodes


@dataclass(frozen=True, repr=False, kw_only=True)
class Map(Node):
    each: Step | Flow
    size: int = 3
    concurrency: int = 2
    atomic: bool = True
    max_failures: int | None = None
    #: ok or broken, for a mapped step.
    undo_all: str | None = None
    streamed: bool = False
    lazy: bool = False
    distribute: bool = False
    batch_size: int = 2

    def inside(self):
        return (self.each,)


@dataclass(frozen=True, repr=False, kw_only=True)
class Switch(Node):
    branches: tuple[Step | Flow | None, ...]
    pick: int = 0

    def inside(self):
        return tuple(filter(None, self.branches))


@dataclass(frozen=True, repr=False, kw_only=True)
class Spawn(Node):
    run: Step | Flow
    #: Whether the steps that need it wait for its outcome.
    read: bool = False

    def inside(self):
        return (self.run,)


@dataclass(frozen=True, repr=False, kw_only=True)
class Interrupt(Node):
    #: Nobody answers it, and it times out.
    expires: bool = False
    background: bool = False
    correlated: bool = False
    #: When it expires it yields `DEFAULT`.
    has_default: bool = False
    #: Its answer is sent to its name.
    by_name: bool = False
    #: Nobody answers it, and it has no timeout of its own.
    ignored: bool = False
    #: Its answers are all the same, as it is open which of its paths takes which.
    alike: bool = False

    def answer(self, path):
        return f"answer to {self.name if self.alike else path}"


@dataclass(frozen=True, repr=False, kw_only=True)
class Sleep(Node):
    pass


@dataclass(frozen=True, repr=False, kw_only=True)
class Choice(Node):
    """Each falls back on the next. It goes by the name of the first."""

    choices: tuple[Step | Flow, ...]
    catches: bool = False
    #: It falls back only from a step that `booms`.
    picky: bool = False

    def inside(self):
        return self.choices


@dataclass(frozen=True, repr=False, kw_only=True)
class Race(Node):
    contenders: tuple[Node, ...]
    tolerate: bool = False

    def inside(self):
        return self.contenders

    @property
    def asks(self):
        return any(isinstance(node, Interrupt) for node in self.walk())


@dataclass(frozen=True, repr=False, kw_only=True)
class Loop(Node):
    body: Step | Flow
    turns: int = 2
    final: bool = False
    rests: bool = False
    #: What ends it after those turns: their count, its `until`, or the limit, as a failure.
    ends: str = "count"

    def inside(self):
        return (self.body,)


def join(path, name):
    return f"{path}.{name}" if path else name


def within(path, scope):
    return path == scope or path.startswith((f"{scope}.", f"{scope}["))


def lineage(path):
    """The paths that lead to it, and itself. An element or a turn stands for its map or loop."""
    return [path[: dot.start()] for dot in re.finditer(r"\.|$", path)]


def beside(path, name):
    return f"{path.rpartition('.')[0]}.{name}".lstrip(".")


def needs_a_worker(saga):
    traits = ("run", "handoff", "distribute", "background", "expires", "by_name", "ignored", "asks")
    return saga.on_abort != "keep" or any(
        getattr(node, trait, None) for node in saga.walk() for trait in traits
    )


def traits(saga):
    """Its kinds of node and of gate, and each option that it uses, as in `Map.distribute`."""
    found = set()
    for node in saga.walk():
        kind = type(node).__name__
        found |= {kind, getattr(node, "gate", None) or kind}
        options = (f for f in fields(node) if f.default is not MISSING and f.name != "needs")
        found |= {f"{kind}.{f.name}" for f in options if getattr(node, f.name) != f.default}
    return found


def by_name(saga):
    """A node within a map, a spawn, a loop or a choice may go by that name, and comes later."""
    return {node.name: node for node in saga.walk()}


def last_name(path):
    return path.rpartition(".")[2].partition("[")[0]


def duration(pace, path, attempt):
    """How long a body takes. Each pace is one completion order, and at 0 all take the same."""
    if pace == 0:
        return 0.1
    mixed = crc32(f"{pace} {path} {attempt}".encode()) * 2654435761 % 2**32
    return 0.05 + 0.95 * mixed / 2**32
