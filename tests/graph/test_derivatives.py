import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T

X, W = np.random.default_rng(0).normal(size=(2, 3, 3)).astype("float32")


def test_gradients_of_any_order_agree_with_jax():
    def loss(m, x, w):
        return (m.tanh(x @ w) ** 2).mean()

    def penalty(x, w):
        return (jax.grad(loss, 1)(jnp, x, w) ** 2).sum()

    x, w = T.Placeholder((None, 3)), T.Variable(W)
    first = sg.gradients(loss(T, x, w), [x, w])
    found = sg.function(x, outputs=[*first, sg.gradients((first[0] ** 2).sum(), w)])(X)
    expected = [*jax.grad(loss, (1, 2))(jnp, X, W), jax.grad(penalty, 1)(X, W)]
    assert isinstance(first, list)
    assert_allclose(found, expected, atol=1e-6)


def test_an_intermediate_does_not_cut_the_path_to_what_lies_above_it():
    x = T.Variable(3.0)
    h = x * 2
    assert T.get(sg.gradients(h * h + x, [x, h, h])) == [25, 12, 12]


def test_second_derivative_against_a_node_inside_the_first():
    x = T.Variable(2.0)
    h = x * x
    assert sg.gradients(sg.gradients(h * h, x), h).get() == 8  # d(2h · 2x)/dh


def test_stop_gradient_and_unrelated_targets_give_zero():
    x, y = T.Variable(2.0), T.Variable([1.0, 1.0])
    found = T.get(sg.gradients(x * T.stop_gradient(x), [x, y]))
    assert (found[0], found[1].tolist()) == (2, [0, 0])
    assert sg.trained_by(T.stop_gradient(x) + y.sum()) == [y]


@pytest.mark.parametrize("mode", ["forward", "backward"])
def test_jacobians(mode):
    x = T.Variable(X[0])
    found = sg.jacobians(T.outer(T.sin(x), x[:2]), x, mode=mode)
    assert found.shape == (3, 2, 3)
    assert_allclose(
        found.get(), jax.jacobian(lambda x: jnp.outer(jnp.sin(x), x[:2]))(X[0]), atol=1e-6
    )


def test_through_a_scan_and_its_closure():
    def total(scan, m, w, rows):
        return scan(lambda h, row: (m.tanh(h @ w + row), h), m.ones(3), rows)[1].sum()

    w = T.Variable(W)
    expected = jax.grad(total, 2)(lax.scan, jnp, W, X)
    assert_allclose(sg.gradients(total(T.scan, T, w, [X]), w).get(), expected, atol=1e-5)


def test_inside_a_loop_body():
    descend = T.scan(lambda x, _: (x - 0.25 * sg.gradients(x * x, x), x), 8.0, [T.zeros(3)])
    assert descend[1].get().tolist() == [8, 4, 2]


def test_the_branch_not_taken_gives_no_nan():
    x = T.Variable(-1.0)
    y = T.cond(x > 0, lambda: T.sqrt(x), lambda: x * 3)
    assert sg.gradients(y, x).get() == 3


def test_bad_derivatives():
    with pytest.raises(sg.ShapeError, match="scalar"):
        sg.gradients(T.ones(2), T.ones(2))
    with pytest.raises(sg.ShapeError, match="floats"):
        sg.gradients(T.ones(()), T.Variable(1))


def test_what_lies_behind_a_stop_gradient_is_computed_once():
    calls = []

    def counted(x):
        calls.append(x)
        return x

    w = T.Variable(3.0)
    held = T.stop_gradient(sg.Op(counted)(w))
    function = sg.function(outputs=[held, sg.gradients(held * w, w)])
    calls.clear()
    assert function() == [3, 3] and len(calls) == 1
