"""The activity for each kind of node."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from asyncreactor.definition.kinds.choices import ChoicesNode
from asyncreactor.definition.kinds.compose import ComposeNode
from asyncreactor.definition.kinds.first import FirstNode
from asyncreactor.definition.kinds.interrupt import CorrelateNode, InterruptNode
from asyncreactor.definition.kinds.loop import LoopNode
from asyncreactor.definition.kinds.map import MapNode
from asyncreactor.definition.kinds.sleep import SleepNode
from asyncreactor.definition.kinds.spawn import SpawnNode
from asyncreactor.definition.kinds.step import StepNode, TransactionNode
from asyncreactor.definition.kinds.switch import SwitchNode
from asyncreactor.engine.activity import Activity
from asyncreactor.engine.maps.map import Map
from asyncreactor.engine.nodes.choices import Choices
from asyncreactor.engine.nodes.compose import Scope
from asyncreactor.engine.nodes.first import First
from asyncreactor.engine.nodes.interrupt import Correlate, Interrupt
from asyncreactor.engine.nodes.loop import Loop
from asyncreactor.engine.nodes.sleep import Sleep
from asyncreactor.engine.nodes.spawn import Spawn
from asyncreactor.engine.nodes.step import Step
from asyncreactor.engine.nodes.switch import Switch
from asyncreactor.engine.nodes.transaction import Transaction

#: The kinds that a report can show.
NodeKind: TypeAlias = Literal[
    "step", "reactor", "map", "switch", "spawn", "interrupt", "sleep", "first", "loop"
]

KINDS: Mapping[type, type[Activity[Any]]] = {
    ChoicesNode: Choices,
    ComposeNode: Scope,
    CorrelateNode: Correlate,
    FirstNode: First,
    InterruptNode: Interrupt,
    LoopNode: Loop,
    MapNode: Map,
    SleepNode: Sleep,
    SpawnNode: Spawn,
    StepNode: Step,
    SwitchNode: Switch,
    TransactionNode: Transaction,
}
