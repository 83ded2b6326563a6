"""What every kind of node has. The kinds are in `kinds/`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

from asyncreactor.definition.expressions import Binding
from asyncreactor.definition.gates import Gate
from asyncreactor.definition.retry import Retry
from asyncreactor.definition.sites import Site
from asyncreactor.values.scalars import NOTHING
from asyncreactor.values.shape import Shape

_NOWHERE = Site("<unknown>", 0)


@dataclass(frozen=True)
class Options:
    name: str | None = None
    after: Any = None
    retry: Retry | None = None
    timeout: float | None = None
    handoff: Literal["before", "after"] | None = None
    wait: float | None = None
    pivot: bool = False
    queue: str | None = None


@dataclass(eq=False, kw_only=True)
class Node:
    """The class attributes and methods are how a kind tells the other layers about itself."""

    #: Its name in stored runs and in reports.
    kind: ClassVar[str]
    #: It runs the user's code. In a rollback it comes before the containers beside it.
    is_effect: ClassVar[bool] = False
    #: It only waits, so it is pointless unless another node waits for it.
    only_waits: ClassVar[bool] = False
    #: It is a part of another node, and no other node starts while it runs.
    runs_alone: ClassVar[bool] = False
    #: Its result comes some time after it is done.
    late_result: ClassVar[bool] = False
    #: Its arguments are for the nodes within it, which check them and have its result.
    passes_arguments_on: ClassVar[bool] = False
    #: Its `forward` has more to do once it is done.
    outlasts_its_result: ClassVar[bool] = False
    #: It commits to the application's database, so a rollback must visit it even with no hook.
    transactional: ClassVar[bool] = False

    name: str
    #: The name of the reactor that defines it.
    reactor: str
    bindings: Mapping[str, Binding] = field(default_factory=dict)
    after: Iterable[str] = ()
    handoff: str | None = None
    wait: float | None = None
    pivot: bool = False
    site: Site = _NOWHERE
    #: Whether another node, or its reactor's result, takes its value.
    is_read: bool = False
    #: The stored format that a run needs to have it.
    format: int = 1
    #: The name of the `first` that runs it.
    race: str | None = None
    #: For a first choice, "catch" or "fallback". For a later one, the name of the first.
    guard: str = ""
    instead_of: str = ""

    def __post_init__(self) -> None:
        #: The nodes whose values it reads, and those plus the ones that it merely follows.
        self.reads = _nodes(key for binding in self.feeds() for key in binding.reads)
        self.needs = _nodes((*self.reads, *self.after))

    def feeds(self) -> Iterable[Binding]:
        """All that it reads."""
        return self.bindings.values()

    @property
    def shape(self) -> Shape:
        """That of its result."""
        return NOTHING

    @property
    def gates(self) -> tuple[Gate, ...]:
        return ()

    @property
    def stored_kind(self) -> str:
        """A run that has begun it waits for a definition in which this is the same."""
        return self.kind

    @property
    def hooks(self) -> tuple[str, ...]:
        """Which of compensate, undo and undo_all it has itself."""
        return ()

    def rollback_reads(self, argument: str) -> bool:
        """Whether undoing it, once it has completed, may depend on this argument."""
        return any(node.hooks for _, node in self.walk(""))

    @property
    def has_transactional_hooks(self) -> bool:
        return self.transactional

    def plans(self) -> Iterable[Any]:
        """The plans of the reactors that it composes or spawns."""
        return ()

    def unfit_for(self, choice: str | None) -> str | None:
        """Why it cannot go on from a start that recorded this choice, if it cannot."""
        return None

    def rules_out(self, choice: str, inner: str) -> bool:
        """Whether, after this choice, it never gets to the node whose path goes on with `inner`."""
        return False

    def isolates(self, inner: str) -> bool:
        """Whether a failure in that node within it is rolled back alone, and the run goes on."""
        return False

    def inside(self) -> Iterable[tuple[str, "Node"]]:
        """The nodes within this one, each with what its path adds. `[]` stands for an index."""
        return ()

    def parts(self) -> Iterable["Node"]:
        """The nodes that have its place in a reactor, each under its own name."""
        return (self,)

    def walk(self, path: str) -> Iterator[tuple[str, "Node"]]:
        yield path, self
        for suffix, node in self.inside():
            yield from node.walk(path + suffix)

    def own(self, path: str) -> Iterator[tuple[str, "Node"]]:
        """The same, without the nodes that another reactor defines."""
        yield path, self
        for suffix, node in () if self.plans() else self.inside():
            yield from node.own(path + suffix)

    @cached_property
    def depth(self) -> int:
        """How many levels of nodes lie within it."""
        return max((1 + node.depth for _, node in self.inside()), default=0)


def _nodes(keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(key for key in dict.fromkeys(keys) if not key.startswith("$"))
