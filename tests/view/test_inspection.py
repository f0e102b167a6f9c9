import xml.etree.ElementTree as ET

import networkx
import pytest

import symgraph as sg
import symgraph.tensor as T
from symgraph import nn
from symgraph.view.layout import Box, Layout


def model(name="net"):
    x = T.Placeholder((None, 3), name="x")
    with sg.Scope(name):
        return x, nn.layers.Dense(T.tanh(nn.layers.Dense(x, 5)), 2).sum()


def texts(drawing):
    return [x.text for x in ET.fromstring(drawing.svg).iter("{http://www.w3.org/2000/svg}text")]


def test_to_networkx():
    x, y = model()
    graph = sg.to_networkx([y, x])
    assert networkx.is_directed_acyclic_graph(graph) and len(graph) == len(sg.ancestors(y))
    kinds = [kind for _, kind in graph.nodes(data="kind")]
    assert (kinds.count("placeholder"), kinds.count("variable")) == (1, 4)
    assert graph.nodes[0]["tensor"] is x and networkx.has_path(graph, 0, len(graph) - 1)


def test_the_summary_counts_parameters_by_scope():
    rows = [line.split() for line in sg.summary(model()[1]).splitlines()]
    counts = {row[0]: row[-1] for row in rows}
    assert [counts[x] for x in ("/net/", "/net/Dense/", "/net/Dense_1/", "Trainable")] == [
        "32",
        "20",
        "12",
        "32",
    ]
    assert ["output", "(None,", "5)", "float32"] in rows
    assert sg.summary().splitlines()[-1].endswith("32")


def test_scopes_close_at_the_chosen_depth():
    _, y = model()
    assert texts(sg.draw(y)) == ["x", "batch × 3", "net/", "32 weights"]
    assert {"net/", "Dense/", "Dense_1/", "tanh"} <= set(texts(sg.draw(y, depth=2)))
    assert {"W", "matmul"} <= set(texts(sg.draw(y, depth=3))) - set(texts(sg.draw(y, depth=2)))


def test_names_stay_text():
    _, y = model('<script>&"\x00\n')
    assert '<script>&"\\x00\\n/' in texts(sg.draw(y, title="</svg>"))
    assert "\x00" not in sg.summary(y)


def test_boxes_do_not_overlap_and_edges_run_rightwards():
    boxes = [Box("node", scope=["/", "/a/", "/a/b/", "/c/"][i % 4]) for i in range(30)]
    for i, box in enumerate(boxes):
        box.sources = {boxes[j]: None for j in (i // 2, i - 7) if 0 <= j < i}
    assert all(edge[0].x < edge[-1].x for edge in Layout(boxes).edges)
    for a in boxes:
        assert sum(abs(a.x - b.x) < a.width and abs(a.y - b.y) < a.height for b in boxes) == 1


def test_a_drawing_that_is_too_large_is_refused():
    x = T.ones(())
    for _ in range(1100):
        x = x + 1
    with pytest.raises(sg.GraphError, match="1,101"):
        sg.draw(x)
