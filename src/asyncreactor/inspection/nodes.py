"""Reports on the nodes of one part of a run."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, cast

from asyncreactor.basics.clock import moment
from asyncreactor.definition.plan import Sketch
from asyncreactor.errors import IncompatibleRun, InvalidInput
from asyncreactor.inspection.reports import NodeKind, NodeReport
from asyncreactor.inspection.states import MAPS, progress_of, status_of
from asyncreactor.inspection.stored import MASKED, StoredRun, last_index, recorded
from asyncreactor.journal import paths
from asyncreactor.journal.pages import MissingPage
from asyncreactor.outcomes import Failure, Success
from asyncreactor.values import wire
from asyncreactor.values.results import Pages, Results

_SHOWN_AS = {"stream": "step", "partial_map": "map", "final_loop": "loop"}
_UNKNOWN: Any = object()


def _parent_of(path: str) -> str:
    return path[: path.rindex("[")] if path.endswith("]") else path.rpartition(".")[0]


def _needs(path: str, sketch: Sketch) -> tuple[str, ...]:
    beside = sketch.instead_of and not _parent_of(path).endswith("]")
    return (sketch.instead_of,) if beside else sketch.needs


def _when(at: int) -> datetime | None:
    return moment(at) if at else None


class Part:
    """The nodes at and below a path. Only a map or loop at that very path shows all its parts."""

    def __init__(self, stored: StoredRun, path: str) -> None:
        self.stored = stored
        self._path = path
        self._items: dict[str, bytes] = {}
        self._checkpoints: dict[str, Any] = {}
        self.paths: dict[str, Sketch] = {}

    async def load(self, offset: int | None, limit: int) -> None:
        """With no `offset`, a map begins at its first element and a loop ends at its last turn."""
        stored, path = self.stored, self._path
        if path and stored.sketch(path) is None:
            raise self._no_such_node()
        await stored.reach([path])
        for outer in paths.lineage(path):
            if outer.endswith("]") and (element := last_index(outer)):
                pages = stored.state(element[0]).map
                if element[1] in stored.turns(element[0]):
                    continue
                if pages is None or element[1] >= pages.items.count:
                    raise self._no_such_node()
                await self._load_items(element[0], pages.items, range(element[1], element[1] + 1))
        await stored.survey()
        self.paths = dict(self._below(path))
        if (pages := stored.state(path).map) is not None:
            window = range(pages.items.count)[offset:][:limit]
            await stored.reach(f"{path}[{index}]" for index in window)
            await self._load_items(path, pages.items, window)
            for index in window:
                self.paths.update(self._below(f"{path}[{index}]"))
        elif path in self.paths and (turns := stored.turns(path)):
            offset = turns.stop - limit if offset is None else offset
            shown = [f"{path}[{turn}]" for turn in turns[max(0, offset - turns.start) :][:limit]]
            await stored.reach(shown)
            self.paths = {path: self.paths[path]}
            for turn in shown:
                self.paths.update(self._below(turn))
        self._checkpoints = await stored.checkpoints(self.paths)

    def _no_such_node(self) -> InvalidInput:
        return InvalidInput(f"run {self.stored.info.id!r} has no node at {self._path!r}")

    def _below(self, path: str) -> Iterator[tuple[str, Sketch]]:
        if self.stored.log_name(path) not in self.stored.lost:
            for rest, sketch in self.stored.below(path):
                if "[" not in rest:
                    yield path + rest, sketch
                    yield from self._current_turn(path + rest)

    def _current_turn(self, path: str) -> Iterator[tuple[str, Sketch]]:
        state = self.stored.state(path)
        if not state.done and (turn := f"{path}[{state.turn}]") in self.stored.logs:
            yield from self._below(turn)

    async def _load_items(self, path: str, items: Pages, window: range) -> None:
        if not window:
            return
        numbers = range(window[0] // items.size, window[-1] // items.size + 1)
        try:
            found = await self.stored.connection.read_pages(items, numbers)
        except (MissingPage, IncompatibleRun) as error:
            self.stored.problems.append(str(error))
            return
        for index, raw in enumerate(found, numbers[0] * items.size):
            self._items[f"{path}[{index}]"] = raw

    def reports(self) -> tuple[NodeReport, ...]:
        return tuple(self._report(path, sketch) for path, sketch in self.paths.items())

    def _report(self, path: str, sketch: Sketch) -> NodeReport:
        stored, parent = self.stored, _parent_of(path)
        state, status = stored.state(path), status_of(stored, path, sketch.kind)
        needs = (f"{parent}.{name}" if parent else name for name in _needs(path, sketch))
        spawned = stored.run.spawned.get(path)
        error = stored.error(path)
        if error is None and (trip := stored.run.root.trip) and trip.culprit == path:
            error = trip.error
        return NodeReport(
            path=path,
            kind=cast(NodeKind, _SHOWN_AS.get(sketch.kind, sketch.kind)),
            state=status,
            parent=parent,
            needs=tuple(needs),
            attempts=state.attempt,
            started=_when(state.started),
            ended=_when(state.ended),
            due=_when(state.until) if status in ("waiting", "paused") else None,
            arguments=self._arguments(path) if status not in ("pending", "not_taken") else {},
            result=self._result(path),
            error=recorded(error) if error and not (state.done or state.halted) else None,
            progress=progress_of(stored, path),
            spawned=spawned.run_id if spawned else None,
            checkpoint=self._checkpoints.get(path),
        )

    def _result(self, path: str) -> Any:
        stored = self.stored
        state, sketch = stored.state(path), stored.sketch(path)
        if not state.done:
            return None
        if state.map is None or sketch is None or sketch.kind not in MAPS:
            return stored.value(state.value)
        count, atomic = state.map.items.count, sketch.kind == "map"
        pages = Pages(
            stored.info.id, path, "values" if atomic else "outcomes", count, state.map.size, count
        )
        return Results(pages, MASKED, stored.connection)

    def _yielded(self, path: str) -> Any:
        """What the nodes that read it get, which a `catch` or a `fallback` may have changed."""
        whole, sketch = self.stored.whole(path), self.stored.sketch(path)
        value = self._result(path) if whole.former is None else self.stored.value(whole.value)
        caught = sketch is not None and sketch.guard == "catch" and whole.done
        if caught and not (whole.former and isinstance(value, Failure)):
            return Success(value=value, run_id=self.stored.info.id)
        return value

    def _arguments(self, path: str) -> dict[str, Any]:
        """What the node's first start stored, and the inputs and results that it refers to."""
        stored = self.stored
        if not path:
            return {name: stored.value(raw) for name, raw in stored.journal.inputs.items()}
        sketch, parent = stored.sketch(path), _parent_of(path)
        links = sketch.links if sketch else {}
        beside = sketch and sketch.instead_of and not parent.endswith("]")
        giver = paths.beside(path, sketch.instead_of) if sketch and beside else parent
        scope = self._arguments(giver) if any(k[0] == "$" for k in links.values()) else {}
        found = {}
        for name, connection in links.items():
            if connection == wire.MASK:
                found[name] = wire.MASK
            elif path in self._items and not found:  # An element's first parameter is its item.
                found[name] = stored.value(self._items[path])
            elif (given := stored.whole(path).given) and not found:  # A turn's is its state.
                found[name] = stored.value(given)
            elif connection.startswith("$"):
                found[name] = scope.get(connection[1:], _UNKNOWN)
            else:
                found[name] = self._yielded(f"{parent}.{connection}" if parent else connection)
        found |= {name: stored.value(raw) for name, raw in (stored.state(path).args or {}).items()}
        return {name: value for name, value in found.items() if value is not _UNKNOWN}
