import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T


@sg.register_op
def scaled_square(x, *, scale=1):
    return scale * x**2


@sg.register_op(name="both_ends")
def ends(x, axis):
    return {"low": x.min(axis), "high": x.max(axis)}


@sg.register_op
@jax.custom_vjp
def straight_round(x):
    return jnp.round(x)


straight_round.function.defvjp(lambda x: (jnp.round(x), None), lambda _, g: (g,))


@sg.register_op(host=lambda x, bins: [((bins,), "int32"), ((), "float32")])
def numpy_histogram(x, bins):
    assert isinstance(x, np.ndarray)
    return np.histogram(x, bins, (0, 1))[0], np.median(x)


def test_a_registered_op_has_shapes_gradients_clones_and_loops():
    x = T.Placeholder((None, 2))
    y = T.scaled_square(x, scale=3)
    assert (y.shape, T.scaled_square) == ((None, 2), scaled_square)
    assert sg.gradients(y.sum(), x).get({x: np.float32([[1, 2]])}).tolist() == [[6, 12]]
    assert T.scan(lambda c: (scaled_square(c), None), 2.0, length=3)[0].get() == 256
    assert {"scaled_square", "add", "linalg.norm", "random.normal"} <= set(sg.list_ops())


def test_several_results_and_static_arguments():
    found = T.get(T.both_ends(T.range(6).reshape(2, 3), 1))
    assert (found["low"].tolist(), found["high"].tolist()) == ([0, 3], [2, 5])


def test_a_custom_derivative():
    x = T.Variable(1.2)
    assert sg.gradients(T.straight_round(x) ** 2, x).get() == 2


def test_a_host_op_runs_inside_a_compiled_loop():
    x = T.Placeholder((2, None))
    counts, middle = sg.function(x, outputs=T.map(lambda row: numpy_histogram(row, 2), [x]))(
        [[0.1, 0.2, 0.9], [0.6, 0.7, 0.9]]
    )
    assert counts.tolist() == [[2, 1], [0, 3]]
    assert_allclose(middle, [0.2, 0.7])


def test_a_host_op_must_keep_to_its_declared_shape():
    wrong = sg.register_op(np.ravel, name="wrong_shape", host=lambda x: ((2,), x.dtype))
    with pytest.raises(sg.ShapeError, match="declared"):
        wrong(T.ones(3)).get()


@pytest.mark.parametrize("name", ["add", "scan", "Variable", "scaled_square"])
def test_a_taken_name_raises(name):
    with pytest.raises(sg.GraphError, match="name="):
        sg.register_op(lambda x: x, name=name)


def test_a_notebook_cell_may_redefine_its_own_op():
    for run, factor in enumerate((2, 3)):
        cell = "\n" * run + f"@sg.register_op\ndef from_a_cell(x): return x * {factor}"
        exec(compile(cell, f"<cell {run}>", "exec"), {"sg": sg, "__name__": "__main__"})
        assert T.from_a_cell(T.ones(())).get() == factor
