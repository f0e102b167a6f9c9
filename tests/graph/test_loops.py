"""Control flow, Steps and randomness."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T


def run(step, *inputs):
    return sg.function(*inputs, outputs=step.outputs, updates=step.updates)


def test_scan():
    scale, x = T.Variable(2.0), T.Placeholder((None,))
    carry, rows = T.scan(
        lambda c, a, b, k: (c + a * b * k * scale, {"c": c}), 0, [x, x], [3], reverse=True
    )
    assert rows["c"].shape == (None,)
    total, seen = sg.function(x, outputs=[carry, rows["c"]])([0.5, 2])
    assert (total, seen.tolist()) == (25.5, [24, 0])
    assert carry.clone({scale: 0.0, x: T.ones(3)}).get() == 0
    assert T.scan(lambda c: (c * 2, c), 1, None, length=4)[1].get().tolist() == [1, 2, 4, 8]


def test_map_cond_and_while():
    assert T.map(lambda a, k: a * k, [T.range(3)], [2]).get().tolist() == [0, 2, 4]
    flag = T.Placeholder((), "bool")
    f = sg.function(flag, outputs=T.cond(flag, lambda a: a + 1, lambda a, b: a * b, [1], [2.5, 2]))
    assert (f(True), f(False)) == (2, 5)
    state = T.while_loop(lambda s, n: s[0] < n, lambda s, k: (s[0] + 1, s[1] * k), (0, 1), [3], [2])
    assert T.get(state) == (3, 8)


def test_bad_loops():
    with pytest.raises(sg.ShapeError, match="one shape"):
        T.scan(lambda c, x: (T.stack([c, x]), x), 0.0, [T.ones(2)])
    with pytest.raises(sg.ShapeError, match="differ in length"):
        T.map(T.add, [T.ones(2), T.ones(3)])
    with pytest.raises(sg.ShapeError, match="one value"):
        T.cond(T.ones(2) > 0, lambda: 1, lambda: 2)
    with pytest.raises(sg.GraphError, match="keep="):
        sg.Step(T.ones(())).repeat(T.Placeholder((), "int32"))


def walk(seed=0):
    with sg.Graph(seed=seed):
        x = T.Variable(0.0)
        return x, sg.Step(x + T.random.uniform(), {x: x * 0.5 + T.random.normal()})


@settings(max_examples=8)
@given(st.integers(0, 3), st.integers(1, 3), st.booleans())
def test_repeat_is_exactly_n_calls_and_nests(outer, inner, counted_at_run_time):
    (x, step), (y, other) = walk(), walk()
    call = run(step)
    expected = [call() for _ in range(outer * inner)]
    n = T.Variable(outer) if counted_at_run_time else outer
    total = run(other.repeat(inner).repeat(n, keep="sum"))()
    assert_allclose([total.sum(), y.value], [sum(expected), x.value], atol=1e-5)
    assert_allclose(run(other)(), call(), atol=1e-5)


def test_then_sees_the_new_state_and_draws_afresh():
    (_, step), (_, other) = walk(), walk()
    call = run(step)
    assert_allclose(run(other.then(other))(), [call(), call()], atol=1e-6)
    v, fed = T.Variable(1), T.Placeholder((), "int32")
    first = sg.Step(v * 10, {v: v + 1})
    assert run(first.then(sg.Step(fed + v, {v: v * 3}), feed={fed: first.outputs}))() == (10, 12)
    assert v.value == 6


def test_when_false_changes_nothing():
    (x, step), (_, other) = walk(), walk()
    flag = T.Placeholder((), "bool")
    f = run(step.when(flag), flag)
    assert (f(False), x.value) == (0, 0)
    assert_allclose(f(True), run(other)(), atol=1e-6)


def test_over_until_and_values_from_before_the_loop():
    v, row, before = T.Variable(1), T.Placeholder((), "int32"), T.Placeholder((), "int32")
    step = sg.Step(v, {v: v + row * before})
    assert run(step.repeat(over={row: [1, 2, 3]}).clone({before: v * 2}))().tolist() == [1, 3, 7]
    stopped = step.repeat(over={row: [1, 2, 3]}, until=v > 15, keep="last").clone({before: 1})
    assert (run(stopped)(), v.value) == (14, 16)


def test_a_draw_has_one_value_per_call():
    x, y = T.Placeholder((3,)), T.Placeholder((3,))
    noisy = x * T.random.normal(T.shape(x))
    f = sg.function(x, y, outputs=[noisy, sg.gradients(noisy.sum(), x), noisy.clone({x: y})])
    value, gradient, cloned = f(np.ones(3), np.ones(3))
    assert (
        value.tolist()
        == gradient.tolist()
        == cloned.tolist()
        != f(np.ones(3), np.ones(3))[0].tolist()
    )


def test_draws_in_a_body_change_each_step_and_those_outside_do_not():
    outside = T.random.normal()
    inner, outer = T.get(
        T.map(lambda _: (T.map(lambda _: T.random.normal(), [T.ones(3)]), outside), [T.ones(3)])
    )
    assert (len(np.unique(inner)), len(np.unique(outer))) == (9, 1)


def test_streams_follow_seed_scope_and_place():
    def draw(seed, extra=False, own=None):
        with sg.Graph(seed=seed):
            if extra:
                with sg.Scope("other"):
                    T.random.normal()
            with sg.Scope("mine"):
                return T.random.randn((), seed=own).get()

    assert draw(0) == draw(0, extra=True) != draw(1)
    assert draw(0, own=0) == draw(1, own=0) != draw(0, own=1)


def test_a_stream_carries_past_32_bits(graph):
    f = sg.function(outputs=T.random.key())
    (stream,) = graph.state.values()
    stream.update([7, 2**32 - 1])
    assert [f().tolist(), f().tolist()] == [[7, 2**32 - 1], [8, 0]]


@pytest.mark.parametrize(
    ("draw", "mean", "std"),
    [
        (lambda n: T.random.normal((n,)), 0, 1),
        (lambda n: T.random.uniform((n,), minval=1, maxval=3), 2, 3**-0.5),
        (lambda n: T.random.bernoulli(0.2, (n,)), 0.2, 0.4),
        (lambda n: T.random.categorical(np.log([0.2, 0.8]), shape=(n,)), 0.8, 0.4),
        (lambda n: T.random.randint((n,), 2, 4), 2.5, 0.5),
        (lambda n: T.random.choice(2, (n,), p=np.array([0.8, 0.2])), 0.2, 0.4),
        (lambda n: T.random.exponential((n,)), 1, 1),
        (lambda n: T.random.permutation(n) / n, 0.5, 12**-0.5),
    ],
)
def test_moments(draw, mean, std):
    values = sg.function(outputs=draw(20_000))()
    assert_allclose([values.mean(), values.std()], [mean, std], atol=0.03)
