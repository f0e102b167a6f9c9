"""Programs that are compiled once in a process."""

import collections
import copy
import gc
import weakref

import jax
import numpy as np
import pytest

import symgraph as sg
import symgraph.tensor as T


def scaled(programs, weight, constant=1.0, rows=3):
    with sg.Graph():
        x, w = T.Placeholder((rows,)), T.Variable(np.float32(weight), f"named_{weight}")
        return sg.function(x, outputs=x * w * constant, updates={w: w + 1}, programs=programs)


def test_graphs_that_differ_in_names_and_values_share_a_program_and_no_state(xla_compilations):
    first, second, x = scaled(sg.Programs(), 2), scaled(sg.Programs(), 5), np.ones(3, "float32")
    assert first(x)[0] == 2
    before = len(xla_compilations)
    assert [second(x)[0], first(x)[0], second(x)[0]] == [5, 3, 6]
    assert before and len(xla_compilations) == before


@pytest.mark.parametrize("size", [3, 5000])
def test_a_constant_that_differs_in_one_bit_makes_another_program(size):
    ones = np.ones(size, "float32")
    other = ones.copy()
    other[size // 2] = np.nextafter(np.float32(1), 2)
    for constant in (ones, other):
        assert (scaled(sg.Programs(), 1, constant, size)(ones) == constant).all()


def test_host_ops_of_one_name_keep_their_own_code():
    for shift in (1, 2):
        op = sg.register_op(
            lambda x, shift=shift: x + shift, name="shifted", host=lambda x: (x.shape, x.dtype)
        )
        x = T.Placeholder((2,))
        assert sg.function(x, outputs=op(x), programs=sg.Programs())([0, 0])[0] == shift


def test_it_counts_the_different_programs_that_it_was_asked_for():
    programs = sg.Programs()
    for weight in (1, 2):
        function = scaled(programs, weight, rows=None)
        assert [function(np.ones(n)).shape for n in (2, 3, 2)] == [(2,), (3,), (2,)]
    assert len(programs) == 2


def test_a_prepared_function_is_not_compiled_again(xla_compilations):
    function = scaled(sg.Programs(), 2)
    before = len(xla_compilations)
    function.prepare()
    assert function(np.ones(3))[0] == 2 and len(xla_compilations) == before + 1


def test_a_kept_program_keeps_no_variable_alive():
    function = scaled(sg.Programs(), 2)
    function(np.ones(3))
    variable = weakref.ref(function.writes[0])
    del function
    gc.collect()
    assert variable() is None


def test_only_the_latest_programs_are_kept(monkeypatch):
    monkeypatch.setattr("symgraph.graph.programs._known", known := collections.OrderedDict())
    monkeypatch.setattr("symgraph.graph.programs._KEPT", 2)
    functions = [scaled(sg.Programs(), 1, constant) for constant in (2.0, 3.0, 4.0)]
    assert [f(np.ones(3))[0] for f in functions * 2] == [2, 3, 4, 4, 6, 8] and len(known) == 2


def test_a_program_that_is_neither_kept_nor_used_is_freed(monkeypatch):
    monkeypatch.setattr("symgraph.graph.programs._known", collections.OrderedDict())
    monkeypatch.setattr("symgraph.graph.programs._KEPT", 2)
    counts = []
    for constant in range(2, 14):
        scaled(sg.Programs(), 1, float(constant))(np.ones(3))
        gc.collect()
        counts.append(len(jax.devices()[0].client.live_executables()))
    assert counts[-1] - counts[3] < 4  # of 8; a compiling thread may not have ended yet


def test_functions_that_ignore_different_inputs_do_not_share_a_program():
    x, y = T.Placeholder((2,)), T.Placeholder((2,))
    for used, expected in ((x, 2), (y, 6)):
        assert (
            sg.function(x, y, outputs=2 * used, programs=sg.Programs())([1, 1], [3, 3])[0]
            == expected
        )


def test_a_variable_that_is_only_overwritten_gives_up_its_memory():
    def write(writes, x):
        return [x + 1]

    old, x = [jax.numpy.zeros(3)], np.ones(3, "float32")
    assert sg.Programs().jit(write, old, x).result()(old, x)[0][0] == 2 and old[0].is_deleted()


def test_misuse_and_xla_s_errors_reach_the_caller():
    with pytest.raises(ValueError, match="its own compiler_options"):
        sg.function(outputs=T.ones(1), programs=sg.Programs(), debug=True)
    for function in (scaled(None, 1), scaled(sg.Programs(), 1, rows=None)):
        with pytest.raises(sg.GraphError, match="prepare needs programs="):
            function.prepare()
    with pytest.raises(jax.errors.JaxRuntimeError, match="no_such_option"):
        scaled(sg.Programs(compiler_options={"no_such_option": 1}), 1)(np.ones(3))


def test_a_function_with_programs_is_copied_with_its_variables():
    count = T.Variable(0)
    function = sg.function(outputs=count, updates={count: count + 1}, programs=sg.Programs())
    function()
    copied = copy.deepcopy(function)
    assert (copied(), copied(), function()) == (1, 2, 1)
