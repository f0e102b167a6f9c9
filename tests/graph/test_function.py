import numpy as np
import pytest

import symgraph as sg
import symgraph.tensor as T


def test_outputs_and_updates_read_the_old_state():
    a, b = T.Variable(1), T.Variable(2)
    swap = sg.function(outputs=a, updates={a: b, b: a})
    assert (swap(), a.value, b.value, swap()) == (1, 2, 1, 2)


def test_a_copied_variable_gets_its_own_array():
    online, target, other = (T.Variable(np.full(3, i, "float32")) for i in range(3))
    copy = sg.function(updates={target: online, other: online})
    bump = sg.function(updates={v: v + 1 for v in (online, target, other)})
    for _ in range(2):
        copy()
        bump()
    assert [v.value.tolist() for v in (online, target, other)] == [[2] * 3] * 3


def test_changing_an_argument_after_the_call_changes_nothing():
    x, v = T.Placeholder((512, 512)), T.Variable(np.zeros((512, 512)))
    store = sg.function(x, updates={v: x @ x})
    for _ in range(10):
        array = np.ones((512, 512), "float32")
        store(array)
        array[:] = 0
        assert (v.value == 512).all()


def test_nesting_and_types_of_outputs():
    x = T.Placeholder(())
    found = sg.function(x, T.Placeholder((2,)), outputs={"a": [x, (x + 1,)], "b": 3})(1, [0, 0])
    assert found == {"a": [1, (2,)], "b": 3}
    assert isinstance(found["a"][0], np.ndarray)
    assert sg.function()() is None


def test_a_variable_as_an_input_keeps_its_value():
    v = T.Variable(1.0)
    assert (sg.function(v, outputs=v * 2)(4), v.value) == (8, 1)


def test_one_compilation_per_shape_whatever_the_arguments_dtype():
    x, flag, w = T.Placeholder((None,)), T.Placeholder((), "bool"), T.Variable(1.0)
    f = sg.function(x, flag, outputs=T.where(flag, x, 0), updates={w: 2})
    for value in ([1, 2], np.array([0.5, 2]), np.ones(2, "float32")):
        assert f(value, 1).tolist() == list(value)
    assert f.compilations == 1
    f([1], False)
    assert f.compilations == 2


def test_bad_arguments():
    n = T.Placeholder((None, 2), "int32", name="n")
    f = sg.function(n, outputs=n)
    for bad in ([[1.5, 1]], [[2**40, 0]], [["a", "b"]], [[np.nan, 0]]):
        with pytest.raises(sg.ShapeError, match="cannot hold"):
            f(bad)
    with pytest.raises(sg.ShapeError, match=r"n \(None, 2\) got a value of shape \(1, 3\)"):
        f([[1, 2, 3]])
    with pytest.raises(TypeError, match="takes 1 argument"):
        f()


def test_bad_functions_are_refused_when_built():
    x, v = T.Placeholder((), name="forgotten"), T.Variable([0, 0], name="v")
    with pytest.raises(sg.GraphError, match=r"(?s)forgotten.*test_function.py"):
        sg.function(outputs=sg.gradients(x * x, x))
    with pytest.raises(sg.GraphError, match="Placeholders or Variables"):
        sg.function(x + 1)
    with pytest.raises(sg.GraphError, match="Only Variables"):
        sg.function(updates={x: 1})
    for bad in (T.zeros(3, int), v * 0.5):
        with pytest.raises(sg.ShapeError, match="cannot be updated"):
            sg.function(updates={v: bad})


def test_debug_mode_names_the_first_nan_also_inside_a_loop():
    x = T.Placeholder((3,))
    y = T.scan(lambda c, row: (c + T.log(row) * 2, None), 0.0, [x])[0]
    f = sg.function(x, outputs=y, debug=True)
    assert f([1, 1, 1]) == 0
    with pytest.raises(sg.NaNError, match=r"/log \(\), made at .*test_function.py:\d+"):
        f([1, -1, 1])
    with pytest.raises(sg.NaNError, match="gradient"):
        sg.function(x, outputs=sg.gradients(T.linalg.norm(x), x), debug=True)([0, 0, 0])
