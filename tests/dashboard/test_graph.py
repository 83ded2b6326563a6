import random
from itertools import combinations

import pytest

from asyncreactor.dashboard.graph import HEIGHT, WIDTH, lay_out
from asyncreactor.inspection import NodeReport


def node(path, needs):
    return NodeReport(path=path, kind="step", state="pending", needs=tuple(needs))


@pytest.mark.parametrize("seed", range(10))
def test_boxes_follow_their_needs_and_never_overlap(seed):
    chance = random.Random(seed)
    names = [f"n{number}" for number in range(15)]
    nodes = [
        node(n, [m for m in names[:at] if chance.random() < 0.2]) for at, n in enumerate(names)
    ]

    graph = lay_out(nodes)

    boxes = {box.node.path: box for box in graph.boxes}
    assert list(boxes) == names
    for box in graph.boxes:
        assert all(boxes[need].x + WIDTH < box.x for need in box.node.needs)
        assert 0 <= box.x <= graph.width - WIDTH
        assert 0 <= box.y <= graph.height - HEIGHT
    assert all(a.x != b.x or abs(a.y - b.y) > HEIGHT for a, b in combinations(graph.boxes, 2))


def test_an_edge_that_others_imply_is_left_out():
    assert len(lay_out([node("a", ""), node("b", "a"), node("c", "ab")]).edges) == 2
