import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T


def horner(i, value):
    return 2 * value + i


@pytest.mark.parametrize(("lower", "upper"), [(0, 4), (2, 5), (-2, 1), (3, 3), (5, 2)])
def test_it_equals_a_python_loop_with_bounds_of_any_kind(lower, upper):
    expected = 1
    for i in range(lower, upper):
        expected = horner(i, expected)
    a, b, rows = T.Placeholder((), "int32"), T.Placeholder((), "int32"), T.Placeholder((None,))
    bounds = [(lower, upper), (np.int64(lower), b), (a, upper), (a, b), (lower, T.shape(rows)[0])]
    f = sg.function(a, b, rows, outputs=[T.fori_loop(*pair, horner, 1) for pair in bounds])
    assert f(lower, upper, np.zeros(upper)) == [expected] * 5


def test_a_gradient_and_a_clone_pass_through_a_loop_over_an_open_batch():
    x, w = T.Placeholder((None,)), T.Variable(2.0)

    def add_term(i, state):
        return {"sum": state["sum"] + x[i] * state["power"], "power": state["power"] * w}

    total = T.fori_loop(0, T.shape(x)[0], add_term, {"sum": 0, "power": 1})["sum"]
    f = sg.function(x, outputs=[total, sg.gradients(total, w), total.clone({w: 10.0})])
    assert f([1, 2, 3]) == [1 + 4 + 12, 2 + 12, 321]
    assert total.clone({x: T.ones(4)}).get() == 15


def test_computed_bounds_have_a_forward_derivative():
    n, w = T.Placeholder((), "int32"), T.Variable(3.0)
    power = T.fori_loop(0, n, lambda _, value: value * w, 1.0)
    assert sg.jacobians(power, w, mode="forward").get({n: 4}) == 4 * 27


def test_each_pass_draws_afresh():
    walk = T.fori_loop(0, 9, lambda _, x: x + T.random.normal(4000), T.zeros(4000))
    assert_allclose(walk.get().std(), 3, rtol=0.05)


@pytest.mark.parametrize("upper", [2.5, np.arange(2)])
def test_a_bound_must_be_one_integer(upper):
    with pytest.raises(sg.ShapeError, match="single integers"):
        T.fori_loop(0, upper, horner, 1)
