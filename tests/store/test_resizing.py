"""A replay buffer that is loaded at any size holds only transitions that really happened."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agents
import symgraph as sg
import symgraph.tensor as T
from agents.base.agent import session_of
from helpers import drawn, fit, small, state


class Witness(gym.Env):
    """Each observation is a new number, written `width` times. A step pays the number it left."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, log, width, ending):
        self.log, self.width, self.ending = log, width, ending
        self.observation_space = gym.spaces.Box(0, np.inf, (width,))

    def see(self):
        self.log[number := len(self.log) + 1] = None
        self.seen.append(number)
        return np.full(self.width, number, "float32")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = [0]
        return self.see(), {}

    def step(self, action):
        obs, ended = self.see(), self.np_random.random() < self.ending
        before, number, after = self.seen[-3:]
        self.log[number] = before, number, int(action), after, ended
        return obs, number, ended, False, {}


def trained(steps, width, ending=0.2, **options):
    env = functools.partial(Witness, log := {}, width, ending)
    options |= {"critic": lambda obs: obs[:, :1] / 100, "frame_stack": 2}
    fit(agent := small("DQN", env, learning_rate=0, gamma=0, **options), steps)
    return agent, env, log


def check_rows(batch, log):
    """Returns the numbers that the rows start from."""
    numbers = batch["reward"].ravel().astype(int)
    for i, name in enumerate(["memory.obs", "obs", "action", "next_obs", "terminated"]):
        true = np.array([log[number][i] for number in numbers])
        assert (batch[name].reshape(len(numbers), -1) == true[:, None]).all(), name
    return numbers


def held(agent):
    """All rows that can be drawn, from the oldest to the newest, and their places."""
    replay = session_of(agent).program.routine.replay
    with sg.Graph():
        rows = replay.at_age(T.arange(int(state(agent)["/replay/cursor"][1]))[::-1])
        rows, whole, batch = sg.function(outputs=(rows, replay.holds(rows), replay.read(rows)))()
    return rows[whole], {name: x[whole] for name, x in batch.items()}


def priorities(agent, rows):
    return state(agent)["/replay/priorities/sums"].ravel()[rows]


@pytest.mark.parametrize("width", [1, 256])  # from 1 KiB on, each observation is stored once
@pytest.mark.slow
def test_rows_their_priorities_and_their_windows_survive_any_size(width, tmp_path):
    agent, env, log = trained(0, width, n_envs=2, n_steps=3, prioritized=True, buffer_size=208)
    saved = {}
    for steps in (40, 208, 304, 1000):
        fit(agent, steps - agent.steps)
        agent.save(tmp_path / str(steps))
        rows, batch = held(agent)
        saved[steps] = check_rows(batch, log), priorities(agent, rows)

    @settings(max_examples=8)
    @given(st.sampled_from(list(saved)), st.integers(12, 500), st.integers(1, 3))
    def check(steps, size, n_envs):
        options = {"buffer_size": size, "n_envs": n_envs, "critic": agent.config.critic}
        loaded = agents.load(tmp_path / str(steps), env, **options)
        rows, batch = held(loaded)
        numbers, ranks = (x[-size:] for x in saved[steps])
        assert np.array_equal(check_rows(batch, log), numbers)
        assert np.array_equal(priorities(loaded, rows), ranks)
        fit(loaded, 12)
        windows = drawn(loaded, 300)[2]
        goes_on = np.cumprod(~(windows["cut"] | windows["terminated"]), 0, bool)[:-1]
        assert (windows["next_obs"][:-1] == windows["obs"][1:])[goes_on].all() and goes_on.any()
        check_rows({name: x[0] for name, x in windows.items()}, log)

    check()


@pytest.mark.slow
@pytest.mark.parametrize("ending", [0.02, 1])  # the shortest episodes overrun the ring of frames
def test_a_ring_of_frames_that_has_wrapped_loads_at_other_sizes(ending, tmp_path):
    options = {"buffer_size": 4000 if ending == 1 else 2000, "learning_starts": 10**6}
    agent, env, log = trained(7000, 256, ending, n_envs=4, train_freq=50, **options)
    agent.save(tmp_path)
    before = check_rows(held(agent)[1], log)
    assert len(before) == 2000 if ending < 1 else 3000 < len(before) < 4000
    for size in (2 * options["buffer_size"], 1500):
        loaded = agents.load(tmp_path, env, buffer_size=size, critic=agent.config.critic)
        assert np.array_equal(check_rows(held(loaded)[1], log), before[-size:])
        fit(loaded, 200)
        check_rows(held(loaded)[1], log)
