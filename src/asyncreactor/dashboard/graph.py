"""Lays sibling nodes out in columns, each to the right of those that it needs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from asyncreactor.inspection import NodeReport

WIDTH, HEIGHT = 172, 56
_COLUMN_GAP, _ROW_GAP, _MARGIN = 44, 16, 4


@dataclass(eq=False, slots=True)
class Place:
    """A node's box. With no node, a gap through which an edge crosses a column."""

    node: NodeReport | None
    column: int
    sources: list["Place"] = field(default_factory=list)
    y: float = 0

    @property
    def x(self) -> int:
        return _MARGIN + self.column * (WIDTH + _COLUMN_GAP)

    @property
    def height(self) -> int:
        return HEIGHT if self.node else 0

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


@dataclass(frozen=True, slots=True)
class Graph:
    boxes: list[Place]
    #: SVG path data.
    edges: list[str]
    width: int
    height: int


def lay_out(nodes: Sequence[NodeReport]) -> Graph:
    """`nodes` are in definition order, so each comes after those that it needs."""
    boxes: dict[str, Place] = {}
    upstream: dict[str, set[str]] = {}
    columns: defaultdict[int, list[Place]] = defaultdict(list)
    routes = []
    for node in nodes:
        needs = [path for path in dict.fromkeys(node.needs) if path in boxes]
        implied = {path for need in needs for path in upstream[need]}
        upstream[node.path] = implied.union(needs)
        box = boxes[node.path] = Place(node, max((boxes[n].column + 1 for n in needs), default=0))
        columns[box.column].append(box)
        for source in (boxes[need] for need in needs if need not in implied):
            gaps = [Place(None, column) for column in range(source.column + 1, box.column)]
            for gap in gaps:
                columns[gap.column].append(gap)
            routes.append([source, *gaps, box])
            for left, right in pairwise(routes[-1]):
                right.sources.append(left)

    height = max(map(_height_of, columns.values()), default=0)
    for _, places in sorted(columns.items()):
        places.sort(key=lambda place: fmean([source.middle for source in place.sources] or [0]))
        y = _MARGIN + (height - _height_of(places)) / 2
        for place in places:
            place.y, y = y, y + place.height + _ROW_GAP
    width = max((box.x + WIDTH for box in boxes.values()), default=0)
    edges = [_edge(route) for route in routes]
    return Graph(list(boxes.values()), edges, width + _MARGIN, height + 2 * _MARGIN)


def _height_of(column: list[Place]) -> int:
    return sum(place.height + _ROW_GAP for place in column) - _ROW_GAP


def _edge(route: list[Place]) -> str:
    data = f"M{route[0].x + WIDTH} {route[0].middle:g}"
    for left, right in pairwise(route):
        bend = right.x - _COLUMN_GAP // 2
        data += f"C{bend} {left.middle:g} {bend} {right.middle:g} {right.x - 6} {right.middle:g}"
        data += f"H{right.x if right.node else right.x + WIDTH}"
    return data
