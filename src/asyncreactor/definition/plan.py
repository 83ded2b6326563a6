"""The frozen result of running a reactor's body."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from asyncreactor.definition.expressions import Output
from asyncreactor.definition.functions import SCRIPT, Function
from asyncreactor.definition.gates import Gate
from asyncreactor.definition.labels import Template
from asyncreactor.definition.node import Node
from asyncreactor.errors import IncompatibleRun
from asyncreactor.values.wire import MASK

#: The outline of a run that was stored without its definition.
NO_OUTLINE = b"\x90"


class Sketch(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True):
    """One node as a run stores it, for readers without the definition and for later versions.

    `links` has the arguments that are a whole input (`$name`) or result, and so are not copied.
    For a secret parameter it has the mask.
    """

    path: str
    kind: str
    needs: tuple[str, ...] = ()
    links: dict[str, str] = {}
    #: Whether it has an undo or an `undo_all`.
    undoes: bool = False
    #: As in `Node`.
    guard: str = ""
    instead_of: str = ""
    transactional: bool = False


@dataclass(eq=False, kw_only=True)
class Plan:
    name: str
    version: int
    queue: str
    #: The module that defines it, and any that it was moved from.
    modules: tuple[str, ...]
    function: Function
    nodes: Sequence[Node]
    output: Output
    concurrency: int | None = None
    on_abort: str = "keep"
    on_failure: str = "undo"
    timeout: float | None = None
    gates: tuple[Gate, ...] = ()
    listeners: tuple[Callable[[Any], object], ...] = ()
    labels: Mapping[str, Template] = field(default_factory=dict)
    fair: Template | None = None
    #: In seconds, if it is not the runtime's.
    retention: float | None = None
    unchecked: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        self.by_name = {node.name: node for node in self.nodes}
        self.position = {node.name: at for at, node in enumerate(self.nodes)}
        self.dependents: dict[str, list[Node]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in node.needs:
                self.dependents[name].append(node)
        self.output_reads = tuple(key for key in self.output.reads if key in self.by_name)
        for name in (*self.output_reads, *(name for node in self.nodes for name in node.reads)):
            self.by_name[name].is_read = True
        self.lacks = {node.name: len(node.needs) for node in self.nodes}
        self.first = [node for node in self.nodes if not node.needs]
        #: No two of its nodes can ever run at once.
        self.is_chain = all(len(nodes) <= 1 for nodes in (self.first, *self.dependents.values()))
        every = [node for _, node in self.walk()]
        children = [plan for node in every if not node.late_result for plan in node.plans()]
        self.may_hold = any(plan.on_failure == "hold" for plan in (self, *children))
        #: A failure may be tried afresh by `recover()`, instead of rolled back.
        self.may_keep_its_work = self.may_hold or any(node.pivot for node in every)
        self.has_loop = any(node.kind == "loop" for node in every)
        #: How many of its nodes it runs itself. Its races run the others.
        self.size = sum(node.race is None for node in self.nodes)
        self.has_transactions = any(node.transactional for node in every)
        self.is_heard = any(plan.listeners for plan in (self, *children))
        self.has_reactor_gates = any(plan.gates for plan in (self, *children))
        #: The lowest stored format that can hold its runs.
        own = 2 if self.timeout or self.may_hold else 1
        self.format = max([own, *(node.format for node in every)])
        self.root: Node | None = None

    def walk(self) -> Iterator[tuple[str, Node]]:
        """Every node at every depth, with its path. `[]` stands for an index."""
        for node in self.nodes:
            yield from node.walk(node.name)

    def family(self) -> Iterator["Plan"]:
        """This plan, and those that it composes or spawns."""
        yield self
        for _, node in self.walk():
            for plan in node.plans():
                yield from plan.family() if node.late_result else [plan]

    @cached_property
    def by_pattern(self) -> dict[str, Node]:
        return dict(self.walk())

    @cached_property
    def outline(self) -> bytes:
        """The stored sketch of the plan. Making it also proves that every annotation resolves."""
        self.check()
        shapes = [self.output.shape, *self.function.parameters.values()]
        sketches: list[tuple[Any, ...]] = []
        for path, node in self.walk():
            shapes += [node.shape, *(binding.shape for binding in node.feeds())]
            linked = [(name, b) for name, b in node.bindings.items() if b.link]
            links = {name: MASK if b.wanted.secret else str(b.link) for name, b in linked}
            undoes = "undo" in node.hooks or "undo_all" in node.hooks
            more = (node.guard, node.instead_of, node.transactional)
            sketch = Sketch(path, node.stored_kind, node.needs, links, undoes, *more)
            # An outline with no transactional step stays as it was before there were any.
            sketches.append(msgspec.structs.astuple(sketch)[: None if node.transactional else -1])
        return msgspec.msgpack.encode(sketches)

    @property
    def module(self) -> str:
        return self.modules[0]

    def owns(self, module: str) -> bool:
        """Whether a run of this name that was defined in `module` is its own.

        Of a script only the file's name is known, which a worker may import as `shop.app`.
        """
        return any(_may_be(own, module) or _may_be(module, own) for own in self.modules)

    def check(self) -> None:
        """Make the checks that had to wait for annotations, of this plan and those within it."""
        for plan in self.family():
            if plan.unchecked is not None:
                plan.unchecked()
                plan.unchecked = None


def _may_be(one: str, other: str) -> bool:
    return one in ("", other, SCRIPT + other.rpartition(".")[2])


def read_outline(raw: bytes) -> list[Sketch]:
    try:
        return msgspec.msgpack.decode(raw, type=list[Sketch])
    except msgspec.DecodeError as error:
        raise IncompatibleRun(f"the journal is damaged, in its outline: {error}") from None
