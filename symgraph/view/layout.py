"""Placing the boxes of a drawing: in columns from left to right, and in a band for each scope."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from symgraph.view.inspection import scopes_down_to

HEIGHT, GAP, MARGIN, HEADING = 34, 26, 7, 16


@dataclass(eq=False)
class Box:
    """One box. `scope` is the open scope that holds it. A box with no text is a bend of an edge."""

    text: str = ""
    detail: str = ""
    style: str = ""
    scope: str = "/"
    sources: dict[Box, None] = field(default_factory=dict)
    column: int = 0
    x: float = 0
    y: float = 0

    @property
    def width(self) -> float:
        return 12 + max(7.2 * len(self.text), 5.6 * len(self.detail)) if self.text else 0

    @property
    def height(self) -> float:
        return HEIGHT if self.text else 0

    @property
    def room(self) -> float:
        return self.height + (12 if self.text else 7)


class Layout:
    """Sets the centres of the boxes.

    Attributes:
        edges: Each is the boxes from its source, through its bends, to its target.
        frames: For each open scope, its left, top, right and bottom.
        spans: For each column, its left and right.
    """

    def __init__(self, boxes: list[Box]) -> None:
        _assign_columns(boxes)
        bends: dict[tuple[Box, int], Box] = {}  # edges from one source share theirs
        self.edges = []
        for box in boxes:
            for source in box.sources:
                between = range(source.column + 1, box.column)
                scope = source.scope if box.scope.startswith(source.scope) else box.scope
                scope = scope if source.scope.startswith(scope) else "/"
                way = [bends.setdefault((source, i), Box(scope=scope, column=i)) for i in between]
                self.edges.append([source, *way, box])
        self._boxes = [*boxes, *bends.values()]
        self.spans, self.width = [], float(GAP)
        for i in range(max(box.column for box in boxes) + 1):
            width = max((box.width for box in boxes if box.column == i), default=0)
            self.spans.append((self.width, self.width + width))
            self.width += width + GAP
        for box in self._boxes:
            box.x = sum(self.spans[box.column]) / 2
        self.frames: dict[str, tuple[float, float, float, float]] = {}
        self._rooms: defaultdict[str, defaultdict[int, list[Box]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for box in self._boxes:
            self._rooms[box.scope][box.column].append(box)
        self._scopes = list(
            dict.fromkeys(path for box in boxes for path in scopes_down_to(box.scope))
        )
        self.height = self._place("/", 2 * HEADING) + MARGIN
        self._untangle()

    def _place(self, scope: str, top: float) -> float:
        """Stack the scope's inner scopes and then its own boxes, and return the bottom."""
        for inner in self._scopes:
            if ["/", *scopes_down_to(inner)][-2] == scope:
                inside = [box for box in self._boxes if box.scope.startswith(inner) and box.text]
                pad = MARGIN - inner.count("/") + 2
                left = min(box.x - box.width / 2 for box in inside) - pad
                right = max(box.x + box.width / 2 for box in inside) + pad
                bottom = self._place(inner, top + HEADING)
                self.frames[inner], top = (left, top, right, bottom), bottom + MARGIN
        columns = self._rooms[scope].values()
        tallest = max((sum(box.room for box in column) for column in columns), default=0)
        for column in columns:
            _stack(column, top, top + tallest)
        return top + tallest

    def _untangle(self) -> None:
        """Sort each column by where its neighbours are, from both sides in turn."""
        neighbours: list[defaultdict[Box, list[Box]]] = [defaultdict(list), defaultdict(list)]
        for edge in self.edges:
            for a, b in itertools.pairwise(edge):
                neighbours[0][b].append(a)
                neighbours[1][a].append(b)
        for sweep in range(9):
            near = neighbours[sweep % 2]
            for room in self._rooms.values():
                for _, column in sorted(room.items(), reverse=bool(sweep % 2)):
                    spacing = column[-1].y + column[-1].room / 2, column[0].y - column[0].room / 2
                    column.sort(key=lambda box: statistics.mean(x.y for x in near[box] or [box]))
                    _stack(column, spacing[1], spacing[0], spread=False)


def _stack(column: list[Box], top: float, bottom: float, *, spread: bool = True) -> None:
    slack = bottom - top - sum(box.room for box in column)
    gap = slack / (len(column) + 1) if spread else slack / max(len(column) - 1, 1)
    y = top + gap * spread
    for box in column:
        box.y, y = y + box.room / 2, y + box.room + gap


def _assign_columns(boxes: list[Box]) -> None:
    """Each box right of its sources, and each first box next to its readers."""
    import networkx

    graph = networkx.DiGraph((source, box) for box in boxes for source in box.sources)
    graph.add_nodes_from(boxes)
    place = {box: i for i, box in enumerate(boxes)}
    while not networkx.is_directed_acyclic_graph(graph):  # a closed scope may be entered twice
        graph.remove_edge(*max(networkx.find_cycle(graph), key=lambda e: place[e[0]] - place[e[1]]))
    order = list(networkx.topological_sort(graph))
    for box in order:
        box.column = max((source.column + 1 for source in graph.pred[box]), default=0)
    for box in order:
        if not graph.pred[box] and graph.succ[box]:
            box.column = min(reader.column for reader in graph.succ[box]) - 1
