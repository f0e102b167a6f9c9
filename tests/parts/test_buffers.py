"""Replay, its frames and its priorities, against plain lists."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symgraph as sg
import symgraph.tensor as T
from agents import parts
from agents.parts.frames import FrameRing
from helpers import fit, small, state
from worlds import screen


def compiled(step, *inputs):
    return sg.function(*inputs, outputs=step.outputs, updates=step.updates)


@functools.cache
def ring(capacity, n_envs):
    with sg.Graph() as graph:
        x = T.Placeholder((n_envs,), "int32")
        replay = parts.Replay({"x": x}, capacity, n_envs=n_envs, linked=True)
        rows = replay.draw(300)
        window, cut = replay.windows(rows, 3)
        sample = sg.function(outputs=[replay.read(window)["x"].reshape(3, -1), cut.reshape(3, -1)])
        return graph, compiled(replay.add({"x": x}), x), compiled(replay.interrupt()), sample


@given(
    shape=st.sampled_from([(7, 1), (7, 3), (12, 2)]),
    restarts=st.lists(st.booleans(), min_size=1, max_size=12),
)
def test_replay_holds_the_newest_rows_and_windows_follow_one_env(shape, restarts):
    (capacity, n), count, starts = shape, 0, set()
    graph, add, interrupt, sample = ring(*shape)
    graph.reseed(0)
    for restart in restarts:
        if restart:
            interrupt()
            starts |= set(range(count, count + n))
        add(np.arange(count, count + n))
        count += n
    windows, cuts = sample()
    assert set(windows[0]) == set(range(max(count - capacity, 0), count))
    for window, cut in zip(windows.T, cuts.T, strict=True):
        expected = [window[0]]
        while len(expected) < 3 and expected[-1] + n < count and expected[-1] + n not in starts:
            expected.append(expected[-1] + n)
        assert window[: [*cut[:2], True].index(True) + 1].tolist() == expected


@functools.cache
def frames(slots):
    with sg.Graph() as graph:
        given, numbers = T.Placeholder((4, 3, 1), "uint8"), T.Placeholder((None, 3), "int32")
        store = FrameRing(given[:, 0], 3, slots, 2, name="obs")
        read = sg.function(numbers, outputs=[store.read(numbers), store.holds(numbers)])
        return graph, compiled(store.add(given, 2), given), read


@given(slots=st.sampled_from([9, 200]), seed=st.integers(0, 2**32), rounds=st.integers(1, 8))
def test_each_frame_is_stored_once_and_read_back_or_known_to_be_lost(slots, seed, rounds):
    graph, add, read = frames(slots)
    graph.reseed(0)
    rng, rows, made = np.random.default_rng(seed), [], 0
    for i in range(4 * rounds):
        if i < 2 or rng.random() < 0.3:
            rows.append([0, made + 1, made := made + 2])
        else:
            rows.append([*rows[-2][1:], made := made + 1])
    rows = np.array(rows)[..., None]
    numbers = np.concatenate([add(batch) for batch in np.split(rows, rounds)])
    found, held = read(numbers)
    assert numbers.max() == made and (found[held] == rows[held]).all()
    assert (held == (np.where(rows > 0, rows, 999).min((1, 2)) > made - slots)).all()


@functools.cache
def tree(capacity):
    with sg.Graph() as graph:
        rows, values = T.Placeholder((5,), "int32"), T.Placeholder((5,))
        priorities = parts.Priorities(capacity)
        draw = sg.function(outputs=priorities.draw(20_000))
        weigh = sg.function(rows, outputs=priorities.weights(rows, 0.5))
        return graph, compiled(priorities.set(rows, values), rows, values), draw, weigh


@given(capacity=st.sampled_from([5, 300]), seed=st.integers(0, 2**32))
def test_rows_are_drawn_in_proportion_to_their_priorities(capacity, seed):
    graph, put, draw, weigh = tree(capacity)
    graph.reseed(0)
    rng, expected = np.random.default_rng(seed), np.zeros(capacity)
    for scale in (1e9, 1, 1):
        rows = (
            rng.integers(capacity, size=5) if scale == 1 and expected.max() < 1e3 else np.arange(5)
        )
        expected[rows] = scale * rng.uniform(0.1, 1, 5)
        put(rows, expected[rows])
    shares = np.bincount(draw(), minlength=capacity) / 20_000
    assert_allclose(shares, expected / expected.sum(), atol=0.015)
    assert not shares[expected == 0].any()
    assert_allclose(weigh(rows), expected[rows] ** -0.5 / (expected[rows] ** -0.5).max(), rtol=1e-5)


def test_rows_whose_priorities_are_all_0_are_drawn_alike():
    graph, put, draw, _ = tree(5)
    graph.reseed(0)
    put([0, 1, 2, 2, 2], np.zeros(5))
    assert_allclose(np.bincount(draw(), minlength=5) / 20_000, [1 / 3] * 3 + [0, 0], atol=0.015)


def test_the_depth_of_the_tree_is_logarithmic():
    def nodes(capacity):
        return len(sg.ancestors(parts.Priorities(capacity).draw(8)))

    assert nodes(16**5) - nodes(16**4) == nodes(16**2) - nodes(16) > 0


def test_stacked_frames_cost_little_more_than_one_frame_a_row_and_are_read_whole(tmp_path):
    def build():
        agent = small(
            "DQN",
            screen(),
            frame_stack=4,
            buffer_size=70_000,
            critic=lambda x: x[:, :, 0, 0],
            n_steps=2,
        )
        with agent.edit() as g:
            now, later = (T.rint(255 * g[name][:, :, 0, 0]) for name in ("obs", "next_obs"))
            expected = T.maximum(now[:, 3:] + T.arange(-3, 2)[None], 0)
            g.watch("wrong", (now != expected[:, :4]) | (later != expected[:, 1:]))
        return agent

    agent = build()
    assert fit(agent, 60)["wrong"] == 0
    held = sum(
        v.array.nbytes for path, v in agent.graph.state.items() if path.startswith("/replay/")
    )
    assert held < 1.1 * 70_000 * 84 * 84
    agent.save(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 80 * 84 * 84
    (again := build()).restore(tmp_path)
    assert (
        fit(again, 20)["wrong"] == 0 and state(again, "/replay/cursor")["/replay/cursor"][1] == 80
    )


def test_a_buffer_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"100,000,000 transitions.*2,79\d\.\d GiB"):
        small("DQN", screen((84, 84, 4)), buffer_size=10**8, critic=lambda x: x[:, :, 0, 0])
