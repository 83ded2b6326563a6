"""What a failure at each node would take back, worked out from the plan alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from asyncreactor.definition.kinds.choices import ChoicesNode
from asyncreactor.definition.kinds.compose import ComposeNode
from asyncreactor.definition.kinds.first import FirstNode
from asyncreactor.definition.kinds.loop import LoopNode
from asyncreactor.definition.kinds.map import MapNode
from asyncreactor.definition.kinds.spawn import SpawnNode
from asyncreactor.definition.node import Node
from asyncreactor.definition.plan import Plan


@dataclass(frozen=True, kw_only=True, slots=True)
class RollbackEntry:
    """What follows a failure at `path`. In a path, `[]` stands for any element or turn.

    `compensates` has the node itself if it has that hook. `undoes` has the nodes with an undo
    that come before it, newest first, and `leaves` those with none. Of a switch's branches, only
    the chosen one counts. `may_undo` and `may_leave` have the nodes that count only if they have
    completed and still stand: those beside it, contenders, and choices of a catch or a fallback.

    `scope` says how far the rollback goes: through the `"run"`, through one `"element"` of a
    non-atomic map, through one `"choice"` of a `catch`, a `fallback` or a tolerant race, or through
    `"nothing"`, past a pivot or in a run that is held.
    """

    path: str
    scope: Literal["run", "element", "choice", "nothing"]
    compensates: tuple[str, ...]
    undoes: tuple[str, ...]
    leaves: tuple[str, ...]
    may_undo: tuple[str, ...]
    may_leave: tuple[str, ...]


class _Effect(NamedTuple):
    path: str
    undoable: bool
    pivot: bool
    #: It may have been rolled back, or never begun, although what follows it has gone on.
    doubtful: bool = False


class _Past(NamedTuple):
    """The effects that precede a node, oldest first, and those that may."""

    before: tuple[_Effect, ...] = ()
    beside: tuple[_Effect, ...] = ()
    scope: Literal["run", "element", "choice"] = "run"
    held: bool = False

    def plus(self, before: Iterable[_Effect], beside: Iterable[_Effect]) -> "_Past":
        return self._replace(before=(*self.before, *before), beside=(*self.beside, *beside))


def rollback_plan(plan: Plan) -> dict[str, RollbackEntry]:
    """An entry for each step, spawn, interrupt and sleep, at any depth, by path."""
    return {entry.path: entry for entry in _scope(plan, "", _Past())}


def _scope(plan: Plan, prefix: str, past: _Past) -> Iterator[RollbackEntry]:
    earlier: dict[str, set[str]] = {}
    past = past._replace(held=past.held or plan.on_failure == "hold")
    for node in plan.nodes:
        earlier[node.name] = set(node.needs).union(*(earlier[need] for need in node.needs))
    effects = {node.name: list(_effects(node, prefix + node.name)) for node in plan.nodes}
    for node in plan.nodes:
        before: list[_Effect] = []
        beside: list[_Effect] = []
        for other, made in effects.items():
            if other in earlier[node.name]:
                before += (effect for effect in made if not effect.doubtful)
                beside += (effect for effect in made if effect.doubtful)
            elif other != node.name and node.name not in earlier[other]:
                beside += made
        race = plan.by_name.get(node.race or "")
        alone = isinstance(race, FirstNode) and race.tolerate
        around = _Past(scope="choice") if alone else past.plus(before, beside)
        yield from _entries(node, prefix + node.name, around)


def _entries(node: Node, path: str, past: _Past) -> Iterator[RollbackEntry]:
    if isinstance(node, ComposeNode):
        yield from _scope(node.plan, f"{path}.", past)
    elif isinstance(node, ChoicesNode):
        for own, choice in node.placed(path):
            caught = node.catches or choice is not node.choices[-1].node
            yield from _entries(choice, own, _Past(scope="choice") if caught else past)
    elif node.passes_arguments_on:
        for suffix, inner in node.inside():
            siblings = _effects(node, path) if suffix == "[]" else ()
            around = _Past(scope="element") if node.isolates(suffix) else past.plus((), siblings)
            yield from _entries(inner, path + suffix, around)
    elif not node.runs_alone:
        yield _entry(node, path, past)


def _entry(node: Node, path: str, past: _Past) -> RollbackEntry:
    pivoted = any(effect.pivot for effect in past.before) or (past.held and past.scope == "run")

    def pick(effects: tuple[_Effect, ...], *, undone: bool) -> tuple[str, ...]:
        chosen = (e for e in reversed(effects) if (e.undoable and not pivoted) == undone)
        return tuple(effect.path for effect in chosen if effect.path)

    hooked = "compensate" in node.hooks
    return RollbackEntry(
        path=path,
        scope="nothing" if pivoted else past.scope,
        compensates=(path,) if hooked and not pivoted else (),
        undoes=pick(past.before, undone=True),
        leaves=pick(past.before, undone=False),
        may_undo=pick(past.beside, undone=True),
        may_leave=pick(past.beside, undone=False),
    )


def _effects(node: Node, path: str) -> Iterator[_Effect]:
    doubtful = node.race is not None or isinstance(node, ChoicesNode)
    for effect in _possible_effects(node, path):
        yield effect._replace(doubtful=True) if doubtful and not effect.pivot else effect


def _possible_effects(node: Node, path: str) -> Iterator[_Effect]:
    if node.is_effect:
        yield _Effect(path, "undo" in node.hooks, pivot=False)
    elif isinstance(node, SpawnNode):
        yield _Effect(path, undoable=False, pivot=False)
    elif isinstance(node, MapNode) and node.undo_all is not None:
        yield _Effect(path, undoable=True, pivot=False)
    elif isinstance(node, ChoicesNode):
        for own, choice in node.placed(path):
            yield from _effects(choice, own)
    elif isinstance(node, LoopNode) and node.final:
        yield _Effect(path, undoable=False, pivot=False)
    else:
        for suffix, inner in node.inside():
            yield from _effects(inner, path + suffix)
    if node.pivot:
        yield _Effect("", undoable=False, pivot=True)
