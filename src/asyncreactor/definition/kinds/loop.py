"""A step or reactor run turn after turn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from asyncreactor.definition.node import Node
from asyncreactor.values.shape import Shape


@dataclass(eq=False, kw_only=True)
class LoopNode(Node):
    kind = "loop"
    passes_arguments_on = True
    #: The binding for an `every` that is a ref, under a name that no parameter can have.
    EVERY: ClassVar[str] = "(every)"
    format: int = 2
    body: Node
    #: The parameter that takes the state.
    parameter: str
    until: Callable[[Any], object] | None
    max_turns: int | None
    every: float
    final: bool

    @property
    def shape(self) -> Shape:
        return self.body.shape

    def inside(self) -> Iterable[tuple[str, Node]]:
        return [("[]", self.body)]

    @property
    def stored_kind(self) -> str:
        return "final_loop" if self.final else self.kind

    @property
    def has_hooks(self) -> bool:
        return any(node.hooks or node.transactional for _, node in self.walk(""))

    @property
    def has_undo(self) -> bool:
        return any({"undo", "undo_all"}.intersection(node.hooks) for _, node in self.walk(""))
