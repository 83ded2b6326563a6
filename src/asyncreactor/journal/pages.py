"""Reads the pages of maps and streams."""

from collections.abc import Sequence

from msgspec import Raw

from asyncreactor.errors import IncompatibleRun, ReactorError
from asyncreactor.journal import logs
from asyncreactor.outcomes import Success
from asyncreactor.values import wire
from asyncreactor.values.library import stored_outcome
from asyncreactor.values.results import Pages


class MissingPage(ReactorError):
    """The store has lost a page of a map or a stream."""


class UnreadablePage(IncompatibleRun):
    """A page is damaged or under another key, which is no failure of the step that reads it."""


def log_names(pages: Pages, numbers: Sequence[int]) -> list[str]:
    name = logs.item_log if pages.kind == "items" else logs.page_log
    return [name(pages.path, number) for number in numbers]


def missing(pages: Pages, number: int) -> MissingPage:
    last = min((number + 1) * pages.size, pages.count) - 1
    return MissingPage(
        f"the store no longer has the page of `{pages.path}` with the indexes "
        f"{number * pages.size} to {last}, in run {pages.run_id!r}"
    )


def values_of(pages: Pages, number: int, log: logs.Log) -> list[bytes]:
    """The stored values in one page of a map."""
    found = []
    for index in range(number * pages.size, min((number + 1) * pages.size, pages.count)):
        state = log.state(f"{pages.path}[{index}]")
        if pages.kind == "undoable":
            if state.done and not (state.skipped or state.unwound):
                found.append(state.value)
        elif not (state.done or state.forfeited):
            raise missing(pages, number)
        elif pages.kind == "values" or state.forfeited:
            found.append(state.value)
        else:
            value = Raw(state.value)
            success = stored_outcome(Success, value=value, run_id=pages.run_id, index=index)
            found.append(wire.encode(success))
    return found


def unpack_page(pages: Pages, number: int, chunks: Sequence[bytes]) -> list[bytes]:
    [name] = log_names(pages, [number])
    if not (chunks and all(chunks)):
        if pages.kind == "undoable":
            return []  # It was never reached, or the rollback has reported it.
        raise missing(pages, number)
    if pages.kind == "items":
        items = logs.unseal(logs.VALUES, chunks[0], name)
        if len(items) < min(pages.size, pages.count - number * pages.size):
            raise missing(pages, number)
        return items
    return values_of(pages, number, logs.read_page(name, chunks))
