"""A call of a step."""

from dataclasses import dataclass
from functools import cached_property

from asyncreactor.definition.functions import Function
from asyncreactor.definition.gates import Gate
from asyncreactor.definition.node import Node
from asyncreactor.definition.retry import Retry
from asyncreactor.values import library
from asyncreactor.values.shape import Shape
from asyncreactor.values.wrappers import skippable

#: How many items a page of a stream has, unless they are large.
STREAM_PAGE = 100


@dataclass(eq=False)
class StepCode:
    """A step's body and hooks, which all nodes that use the step share."""

    name: str
    body: Function
    undo_retry: Retry | None
    gates: tuple[Gate, ...]
    cancellable: bool = False
    transactional: bool = False
    undo: Function | None = None
    compensate: Function | None = None

    @cached_property
    def shape(self) -> Shape:
        returns = self.body.returns
        return library.Paged(returns.member(...)) if self.body.is_stream else returns


@dataclass(eq=False, kw_only=True)
class StepNode(Node):
    kind = "step"
    is_effect = True
    code: StepCode
    retry: Retry | None
    timeout: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.runs_to_its_end = self.timeout is None and not self.code.cancellable

    @cached_property
    def shape(self) -> Shape:
        return skippable(self.code.shape)

    @property
    def gates(self) -> tuple[Gate, ...]:
        return self.code.gates

    @property
    def stored_kind(self) -> str:
        return "stream" if self.code.body.is_stream else self.kind

    @property
    def hooks(self) -> tuple[str, ...]:
        return tuple(kind for kind in ("compensate", "undo") if getattr(self.code, kind))

    def rollback_reads(self, argument: str) -> bool:
        return self.code.undo is not None and argument in self.code.undo.names[1:]


class TransactionNode(StepNode):
    transactional = True
