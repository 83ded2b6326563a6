"""The paths of nodes: `bill[17].price` is `price` in element or turn 17 of `bill`."""

import re
from collections.abc import Iterable, Iterator

INDEX = re.compile(r"\[(0|[1-9][0-9]{0,17})\]")


def pattern(path: str) -> str:
    """A path as a plan knows it, with no indexes."""
    return INDEX.sub("[]", path)


def lineage(path: str) -> Iterator[str]:
    """The paths of everything that encloses a node, outermost first, and then its own."""
    yield ""
    for boundary in re.finditer(r"[.\[]|$", path):
        yield path[: boundary.start()]


def within(path: str, outer: str) -> bool:
    return not outer or (path.startswith(outer) and path[len(outer) : len(outer) + 1] in ".[")


def elements_around(path: str) -> Iterator[tuple[str, int]]:
    """The path of each map that encloses a node, with the index of the node's element."""
    return ((path[: found.start()], int(found[1])) for found in INDEX.finditer(path))


def elements_of(map_path: str, paths: Iterable[str]) -> set[int]:
    """The indexes of those elements of a map that these nodes lie in."""
    return {index for path in paths for outer, index in elements_around(path) if outer == map_path}


def in_turn_before(path: str, loop: str, turn: int) -> bool:
    found = INDEX.match(path, len(loop)) if path.startswith(loop) else None
    return found is not None and int(found[1]) < turn


def beside(path: str, name: str) -> str:
    """The path of another node in the same reactor."""
    scope = path.rpartition(".")[0]
    return f"{scope}.{name}" if scope else name
