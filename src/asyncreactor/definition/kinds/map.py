"""A step or reactor for each item of a source."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from asyncreactor import outcomes
from asyncreactor.definition.expressions import Binding
from asyncreactor.definition.functions import Function
from asyncreactor.definition.node import Node
from asyncreactor.definition.refs import Ref
from asyncreactor.errors import DefinitionError
from asyncreactor.values import containers, library
from asyncreactor.values.shape import LOOSE, Shape
from asyncreactor.values.wrappers import Hidden


@dataclass(eq=False, kw_only=True)
class MapNode(Node):
    kind = "map"
    passes_arguments_on = True
    source: Binding
    element: Node
    #: The parameter that takes the item.
    parameter: str
    concurrency: int
    atomic: bool
    max_failures: int | None
    undo_all: Function | None
    lazy: bool
    distribute: bool
    batch_size: int

    def feeds(self) -> Iterable[Binding]:
        return (self.source, *self.bindings.values())

    @cached_property
    def item_shape(self) -> Shape:
        """What the source says its items are, unless the element's parameter says more."""
        given = self.source.given.member(...)
        wanted = self.element.bindings[self.parameter].wanted
        if given is LOOSE or (wanted.exact() and not given.exact()):
            return wanted
        return Hidden(given) if wanted.secret and not given.secret else given

    @cached_property
    def shape(self) -> Shape:
        each = self.element.shape
        if not self.atomic:
            each = library.Result((outcomes.Success, outcomes.Failure), each, self.item_shape)
        if self.lazy:
            return library.Paged(each)
        return containers.Items(list, (list,), each)

    def isolates(self, inner: str) -> bool:
        return not self.atomic

    def inside(self) -> Iterable[tuple[str, Node]]:
        return [("[]", self.element)]

    @property
    def stored_kind(self) -> str:
        return self.kind if self.atomic else "partial_map"

    @property
    def hooks(self) -> tuple[str, ...]:
        return ("undo_all",) if self.undo_all else ()

    @property
    def has_transactional_hooks(self) -> bool:
        """An `undo_all` stands in for the undo of the step that is mapped."""
        return self.element.transactional

    @property
    def has_hooks(self) -> bool:
        return any(node.hooks or node.transactional for _, node in self.walk(""))


def check_source(source: object, what: str) -> None:
    if not isinstance(source, Ref | list | tuple | range):
        raise DefinitionError(
            f"{what} takes a ref, a list, a tuple or a range, not a {type(source).__name__}. "
            "To stream items, call a @step that is an async generator and map its ref."
        )
