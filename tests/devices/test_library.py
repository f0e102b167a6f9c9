"""The graph library on several devices."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T
from symgraph.kernels.sharded import _mulhi

pytestmark = pytest.mark.devices


@pytest.fixture
def four():
    return sg.Devices(jax.devices()[:4])


def test_a_function_computes_what_it_would_on_one_device(four):
    def run(**where):
        with sg.Graph(3, **where):
            rows, weight = T.Variable(np.arange(8.0), divided=0), T.Variable(2.0)
            noisy = rows + T.random.normal((8,))
            updates = {rows: noisy, weight: sg.gradients(((weight * noisy) ** 2).mean(), weight)}
            found = sg.function(outputs=noisy - noisy.mean(), updates=updates)()
        return (
            found,
            rows.value,
            weight.value,
            [x.data.shape for x in rows.array.addressable_shards],
        )

    *ours, shapes = run(devices=four)
    assert shapes == [(2,)] * 4
    for x, y in zip(ours, run(), strict=False):
        assert_allclose(x, y, rtol=1e-5, atol=1e-6)


def test_each_device_has_its_own_state_rows_and_draws(four):
    with sg.Graph():
        total, x = T.Variable(0.0), T.Placeholder((2,))
    with sg.Graph(devices=four):
        totals, scale = T.Variable(np.arange(4.0), divided=0), T.Variable(10.0)
        own = sg.Step((x - x.mean(), T.random.uniform((1,))), {total: total + scale * x.sum()})
        how = {"feed": {x: T.arange(8.0) ** 2}, "state": {total: totals}}
        step = sg.on_each_device(own, four, key=T.random.key(), **how)
        call = sg.function(outputs=step.outputs, updates=step.updates)
        (centred, first), (_, second) = call(), call()
        assert centred.tolist() == [-0.5, 0.5, -2.5, 2.5, -4.5, 4.5, -6.5, 6.5]
        assert totals.value.tolist() == [20, 261, 822, 1703] and len({*first, *second}) == 8
        with pytest.raises(sg.GraphError, match="needs key="):
            sg.on_each_device(own, four, **how)
        with pytest.raises(sg.GraphError, match="in its own way"):
            sg.on_each_device(own, four, feed=how["feed"], state={})
        with pytest.raises(sg.ShapeError, match="4 devices cannot divide"):
            T.Variable(np.zeros(6), divided=0)


@pytest.mark.parametrize("dtype", ["uint32", "int32", "uint8"])
@given(data=st.data())
def test_the_spelt_out_upper_half_of_a_product(dtype, data):
    info = np.iinfo(dtype)
    x, y = (data.draw(st.integers(info.min, info.max)) for _ in "xy")
    assert int(_mulhi(*jax.numpy.array([x, y], dtype))) == x * y >> info.bits
