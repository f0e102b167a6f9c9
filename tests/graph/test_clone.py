import cProfile
import pstats

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T
from symgraph import nn, probabilities


def test_keys_are_replaced_at_once_and_replacements_are_not_entered():
    x, y = T.Variable(5), T.Variable(2)
    assert (x - y).clone({x: y, y: x}).get() == -3
    assert (2 * x).clone({x: x + 1}).get() == 12


def test_equal_nodes_stay_apart():
    a, b = T.ones(3), T.ones(3)
    assert (a - b).clone({a: T.zeros(3)}).get().tolist() == [-1] * 3
    assert sg.gradients((a * 2 + b * 3).sum(), b).get().tolist() == [3] * 3


def test_untouched_nodes_are_shared():
    x, w = T.Placeholder(()), T.Variable(2.0)
    square = w * w
    assert (x + square).clone({x: 1.0}).inputs[1] is square
    assert square.clone({x: 1.0}) is square


def test_an_absent_key_raises_unless_it_is_a_placeholder():
    with pytest.raises(sg.GraphError, match="does not depend"):
        T.ones(2).clone({T.Variable(1.0): 2.0})


def test_deep_and_wide_graphs():
    x = chain = doubled = T.Placeholder(())
    for _ in range(5000):
        chain = chain + 1
    for _ in range(30):
        doubled = doubled + doubled
    assert chain.clone({x: 0.0}).get() == 5000
    assert sg.function(x, outputs=chain)(0) == 5000
    assert len(sg.ancestors(doubled)) == 31
    assert doubled.get({x: 1.0}) == 2**30


@pytest.mark.parametrize(
    "link",
    [
        lambda x: x + 1,
        lambda x: T.scan(lambda c, r: (c + r * x, None), x, [T.ones(2)])[0],
        lambda x: x - sg.gradients(x * x, x),
    ],
)
def test_work_is_linear_in_the_size_of_the_graph(link):
    def calls(n):

        with cProfile.Profile() as profile:
            x = y = T.Placeholder(())
            for _ in range(n):
                y = link(y)
            z = T.Placeholder(())
            sg.function(z, outputs=y.clone({x: z}))
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(200) < 4.4 * calls(50)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: probabilities.Normal(x[:, 0], std=1.0).sample(),
        lambda x: probabilities.Categorical(logits=x[:, 0]).sample(),
        lambda x: nn.layers.Dropout(x, 0.5, False),
        lambda x: nn.layers.Dense(x, 3),
        lambda x: nn.layers.LSTM(x, None, 3),
        lambda x: nn.layers.BatchNormalization(x, [1], False),
        lambda x: sg.gradients((x**2).sum(), x),
        lambda x: T.map(lambda row: row * 2, [x]),
        lambda x: T.while_loop(lambda s: s.sum() < 99, lambda s: s + 1, x),
        lambda x: sg.Step(x * 2).repeat(2, keep="sum").outputs,
    ],
)
def test_another_batch_size(build):
    x, one = T.Placeholder((4, 2, 3)), T.Placeholder((1, 2, 3))
    y = build(x).clone({x: one})
    assert y.shape[0] == 1
    assert sg.function(one, outputs=y)(np.ones((1, 2, 3))).shape == y.shape


OPS = [
    lambda a, b: a + b,
    lambda a, b: T.tanh(a) * b,
    lambda a, b: a - b.mean(0),
    lambda a, b: T.where(a > b, a, -b),
    lambda a, b: sg.gradients(T.sin(fresh := a * 1).sum() * b.mean(), fresh),
    lambda a, b: T.scan(lambda c, row: (c * 0.5 + row, c + b.sum(0)), a[0], [a])[1],
    lambda a, b: T.cond(a.sum() > 0, lambda: a * b, lambda: a - b),
]


@given(
    st.lists(
        st.tuples(st.sampled_from(OPS), st.integers(0, 99), st.integers(0, 99)),
        min_size=1,
        max_size=6,
    ),
    st.integers(1, 4),
)
def test_clone_equals_building_again(program, rows):
    def build(*nodes):
        nodes = list(nodes)
        for op, i, j in program:
            nodes.append(op(nodes[i % len(nodes)], nodes[j % len(nodes)]))
        return nodes[-1]

    x, y = T.Placeholder((5, 2)), T.Placeholder((5, 2))
    a, b = (T.asarray(v) for v in np.random.default_rng(rows).normal(size=(2, rows, 2)))
    cloned, rebuilt = build(x, y).clone({x: a, y: b}), build(a, b)
    assert cloned.shape == rebuilt.shape
    assert_allclose(*sg.function(outputs=[cloned, rebuilt])(), rtol=1e-5, atol=1e-6)


def test_rewrite_sees_rewritten_inputs():
    x = T.Variable(1.0)
    y = sg.rewrite(T.exp(T.exp(x)), lambda node: node.inputs[0] * 3 if node.op is T.exp else None)
    assert y.get() == 9
