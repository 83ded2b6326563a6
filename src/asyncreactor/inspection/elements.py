"""The elements of one map, read a page at a time."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any, get_args

from msgspec.structs import replace

from asyncreactor.connection.connection import Connection
from asyncreactor.definition import checks
from asyncreactor.definition.kinds.map import MapNode
from asyncreactor.definition.plan import Plan
from asyncreactor.errors import IncompatibleRun, InvalidInput
from asyncreactor.inspection.reports import ElementReport, ElementState
from asyncreactor.inspection.states import MAPS
from asyncreactor.inspection.stored import MASKED, StoredRun
from asyncreactor.journal import logs, outcomes, paths
from asyncreactor.journal import pages as paging
from asyncreactor.journal import records as r
from asyncreactor.journal.node_state import MapState
from asyncreactor.stores import ops
from asyncreactor.values.failures import ErrorInfo
from asyncreactor.values.packed import Packed
from asyncreactor.values.shape import LOOSE, Shape

_MOST_PAGES = 20


async def list_elements(
    connection: Connection,
    run_id: str,
    path: str,
    state: ElementState | None,
    find_plan: Callable[[r.Opened], Plan] | None = None,
) -> AsyncIterator[ElementReport]:
    """Values have the classes that `find_plan` knows. Without it, secrets are masked."""
    if reader := await _open(connection, run_id, path, state, find_plan):
        for page in reader.pages_with(state):
            for element in await reader.read(page, state):
                yield element


async def some_elements(
    connection: Connection, run_id: str, path: str, state: ElementState, offset: int, limit: int
) -> tuple[list[ElementReport], int | None]:
    """Up to `limit` elements from index `offset` on, and the offset to go on from, if any.

    It reads a bounded number of pages, so it may give fewer although there are more.
    """
    found = list[ElementReport]()
    if (reader := await _open(connection, run_id, path, state, None)) is None:
        return found, None
    pages = (page for page in reader.pages_with(state) if page >= offset // reader.size)
    for count, page in enumerate(pages):
        if count == _MOST_PAGES or len(found) == limit:
            return found, page * reader.size
        found += [each for each in await reader.read(page, state) if each.index >= offset]
        if len(found) > limit:
            return found[:limit], found[limit].index
    return found, None


async def _open(
    connection: Connection,
    run_id: str,
    path: str,
    state: ElementState | None,
    find_plan: Callable[[r.Opened], Plan] | None,
) -> "_Reader | None":
    if state is not None and state not in get_args(ElementState):
        known = ", ".join(get_args(ElementState))
        raise InvalidInput(f"{state!r} is not the state of an element. Use one of: {known}")
    snapshot = await connection.read(run_id, logs.MAIN, logs.INPUTS, logs.OUTCOME, ops.INBOX)
    stored = StoredRun(connection, snapshot)
    if (sketch := stored.sketch(path)) is None or sketch.kind not in MAPS:
        maps = [known for known, each in stored.sketches.items() if each.kind in MAPS]
        raise InvalidInput(f"run {run_id!r} has no map at {path!r}. {checks.suggest(path, maps)}")
    await stored.reach([path])
    pages = stored.state(path).map
    return None if pages is None else _Reader(stored, path, pages, find_plan)


def _may_have(pages: MapState, page: int, state: ElementState | None) -> bool:
    if state is None:
        return True
    if (settled := pages.settled.get(page)) is None:
        return state == "unfinished" or page in pages.reached
    if state == "failed":
        # After a recovery past the pivot, the count leaves out the failures from before it.
        return settled.failures > 0 or settled.era > 0
    return state == "completed" and settled.failures < len(pages.indexes(page))


class _Reader:
    def __init__(
        self,
        stored: StoredRun,
        path: str,
        pages: MapState,
        find_plan: Callable[[r.Opened], Plan] | None,
    ) -> None:
        self._stored = stored
        self._path = path
        self._pages = pages
        self.size = pages.size
        self._plain = self._item = self._result = MASKED if find_plan is None else LOOSE
        with suppress(IncompatibleRun):
            plan = find_plan and find_plan(stored.run.opened)
            if plan and isinstance(node := plan.by_pattern.get(paths.pattern(path)), MapNode):
                own = pages.items.path == path
                self._item = node.item_shape if own else node.source.given.member(...)
                self._result = node.element.shape

    def pages_with(self, state: ElementState | None) -> Iterator[int]:
        return (page for page in range(self._pages.pages) if _may_have(self._pages, page, state))

    async def read(self, page: int, wanted: ElementState | None) -> list[ElementReport]:
        log, found = await self._log(page), dict[int, ElementState]()
        errors = self._errors(log)
        for index in self._pages.indexes(page):
            done = log.state(f"{self._path}[{index}]").done
            state: ElementState = (
                "completed" if done else "failed" if index in errors else "unfinished"
            )
            if wanted in (None, state):
                found[index] = state
        items = await self._items(list(found))
        return [
            ElementReport(
                index=index,
                path=(path := f"{self._path}[{index}]"),
                state=state,
                item=self._value(self._item, items[index]),
                result=self._value(self._result, log.state(path).value)
                if state == "completed"
                else None,
                error=errors[index].rebuild() if state == "failed" else None,
            )
            for index, state in found.items()
        ]

    async def _log(self, page: int) -> logs.Log:
        name = logs.page_log(self._path, page)
        if page not in self._pages.reached:
            return logs.Log(name)
        [chunks] = (await self._stored.connection.read(self._stored.info.id, name)).logs
        if not chunks:
            own = replace(self._pages.items, path=self._path, size=self._pages.size)
            raise paging.missing(own, page)
        return logs.read_page(name, chunks)

    def _errors(self, log: logs.Log) -> dict[int, ErrorInfo]:
        """By index. The failure that stopped an element or its map comes before any other."""
        handled = {p for p, s in log.nodes.items() if s.caught or s.former or s.lost}
        nodes = {p: s for p, s in log.nodes.items() if handled.isdisjoint(paths.lineage(p))}
        failures = [(path, s.error) for path, s in nodes.items() if s.failed and s.error]
        outer = map(self._stored.state, paths.lineage(self._path))
        trips = filter(None, (state.trip for state in outer))
        failures += [(trip.culprit, trip.error) for trip in trips]
        failures += [(p, s.trip.error) for p, s in log.nodes.items() if s.trip and p.endswith("]")]
        return {
            index: error
            for path, error in failures
            for index in paths.elements_of(self._path, [path])
        }

    async def _items(self, indexes: list[int]) -> dict[int, bytes]:
        items, found = self._pages.items, dict[int, bytes]()
        for number in {index // items.size for index in indexes}:
            page = await self._stored.connection.read_pages(items, [number])
            found.update(enumerate(page, number * items.size))
        return found

    def _value(self, shape: Shape, raw: bytes) -> Any:
        try:
            return outcomes.restore(Packed(shape, raw, self._path), self._stored.connection)
        except IncompatibleRun:  # An item that did not fit its element.
            return outcomes.restore(Packed(self._plain, raw, self._path), self._stored.connection)
