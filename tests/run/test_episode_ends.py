"""Time limits, resets, and envs that are careless with their arrays."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from numpy.testing import assert_allclose

import symgraph.tensor as T
from helpers import FIVE, actions_for, assign, fit, same, small, stored, weights
from worlds import LOOPS, Scripted, Table, clock, corridor, two_states


def learned_values(name, table, loop):
    options = {"gamma": 0.5, "net_arch": (), "n_envs": 4, "learning_rate": "linear:0.05,0"}
    options |= {
        "A2C": {"n_steps": 2},
        "PPO": {"batch_size": 16, "n_epochs": 4},
        "DQN": {"exploration_final_eps": 1, "train_freq": 1},
        "DDPG": {"tau": 0.2, "noise_std": 1},
    }[name]
    agent = small(name, table.env(loop), **options)
    fit(agent, 3000)
    states = np.arange(2)
    if name in ("A2C", "PPO"):
        return agent.value(states)
    return agent.q_values(states, agent.act(states, deterministic=True))


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", FIVE[1:])
def test_a_time_limit_bootstraps_from_the_final_observation(name, loop):
    found = learned_values(name, two_states(actions=actions_for(name)), loop)
    assert_allclose(found, [1, 2], atol=0.03)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", FIVE[1:])
def test_both_flags_on_one_step_are_terminal(name, loop):
    table = two_states(actions=actions_for(name), terminated=True, truncated=True)
    assert_allclose(learned_values(name, table, loop), [0, 1], atol=0.03)


@pytest.mark.parametrize("loop", LOOPS)
def test_reinforce_returns_stop_at_a_time_limit(loop):
    agent = small("REINFORCE", clock(2).env(loop), gamma=0.5)
    with agent.edit() as g:
        g.watch("returns")
    assert fit(agent, 8)["returns"][0] == pytest.approx(1.25)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", ["A2C", "PPO"])
def test_gae_through_a_loop(name, loop):
    """States 0 and 1 end at a time limit in state 4; 2 and 3 end for good."""
    table = Table([1, 4, 3, 4, 4], [1, 2, 3, 4, 0], [0, 0, 0, 1, 0], starts=(0, 2), limit=2)
    options = {"gamma": 0.5, "gae_lambda": 0.5, "normalize_advantage": False, "learning_rate": 0}
    agent = small(name, table.env(loop), net_arch=(), n_steps=16, **options)
    assign(agent, {"/critic/head/W": [[10], [20], [30], [40], [50]]})
    with agent.edit() as g:
        expected = g["obs"] @ T.array([2.75, 7, -16, -36, 0])
        g.watch("error", abs(g["advantage"] - expected))
    assert fit(agent, 32)["error"].max() < 1e-5


def watch_pairs(agent):
    with agent.edit() as g:
        now, later = g["obs"].argmax(-1), g["next_obs"].argmax(-1)
        g.watch("wrong", (later != now + 1) | (g["truncated"] != (later == 3)))
        g.watch("last", now == 2)


def vector(kind, mode, make):
    if kind == "async":
        return AsyncVectorEnv([make] * 2, autoreset_mode=mode, context="spawn")
    env = SyncVectorEnv([make] * 2, autoreset_mode=mode)
    return VectorWrapper(env) if kind == "wrapped" else env


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", ["sync", "wrapped", pytest.param("async", marks=pytest.mark.slow)])
def test_no_stored_pair_crosses_a_reset_in_any_autoreset_mode(kind, mode):
    env = vector(kind, mode, clock().host)
    agent = small("DQN", env, train_freq=3, learning_starts=100)
    history = fit(agent, 36)
    env.close()
    rows = stored(agent)
    assert rows["obs"].tolist() == [0, 0, 1, 1, 2, 2] * 6
    assert (rows["next_obs"] == rows["obs"] + 1).all()
    assert (rows["truncated"] == (rows["obs"] == 2)).all() and not rows["terminated"].any()
    assert history["episode_length"][-1] == 3 and history["episodes"][-1] == 12


@pytest.mark.parametrize("how", ["compiled", "next step"])
@pytest.mark.parametrize("name", FIVE)
def test_no_agent_learns_from_a_pair_that_crosses_a_reset(name, how):
    table = clock(actions=actions_for(name))
    env = table.compiled() if how == "compiled" else vector("wrapped", "NextStep", table.host)
    agent = small(name, env, max_episode_steps=3)
    watch_pairs(agent)
    history = fit(agent, 64)
    assert history["wrong"][-1] == 0 and history["last"][-1] > 0.1


def test_a_native_vector_env_whose_envs_end_at_different_times():
    agent = small("DQN", gym.make_vec("CartPole-v1", 3), learning_starts=1000, buffer_size=600)
    fit(agent, 600)
    rows = {name: x.reshape(200, 3, -1) for name, x in stored(agent).items()}
    going = ~rows["terminated"][:-1, :, 0]
    assert (rows["reward"] == 1).all() and 10 < (~going).sum() < 60
    assert (rows["next_obs"][:-1][going] == rows["obs"][1:][going]).all()
    assert abs(rows["obs"][1:][~going]).max() <= 0.05


class Careless(gym.Wrapper):
    """Hands out one array again and again, and overwrites the action."""

    def __init__(self, env):
        super().__init__(env)
        self.array = np.zeros(env.observation_space.shape, "float32")

    def reset(self, **options):
        self.array[:], info = self.env.reset(**options)
        return self.array, info

    def step(self, action):
        self.array[:], *rest = self.env.step(action)
        if np.ndim(action):
            action[:] = 99
        return self.array, *rest


@pytest.mark.slow
@pytest.mark.parametrize("name", FIVE)
def test_an_env_that_reuses_its_arrays_trains_as_a_clean_one(name):
    def make():
        return gym.make("CartPole-v1" if name == "DQN" else "Pendulum-v1", max_episode_steps=5)

    clean, careless = small(name, make), small(name, lambda: Careless(make()))
    fit(clean, 32)
    fit(careless, 32)
    assert same(weights(clean), weights(careless))


@pytest.mark.parametrize("wrap", [lambda x: x, VectorWrapper])
def test_evaluation_does_not_favour_short_episodes(wrap):
    def make(length):
        table = corridor([1] * length, limit=None)
        table.states = spaces.Discrete(11)
        return table.host

    found = small("A2C", make(10)).evaluate(10, env=wrap(SyncVectorEnv([make(1), make(10)])))
    assert found.mean == 5.5 and sorted(found.lengths) == [1] * 5 + [10] * 5


def test_evaluation_caps_an_endless_env_and_says_so():
    agent = small("A2C", lambda: Scripted([(np.zeros(1), 1.0, False, False, {})]))
    with pytest.warns(UserWarning, match="cut at 10,000"):
        found = agent.evaluate(1)
    assert found.capped == 1 and found.mean == 10_000 and "1 cut at 10,000" in repr(found)


def test_whole_episodes_need_a_limit():
    with pytest.raises(ValueError, match="max_episode_steps"):
        fit(small("REINFORCE", Table([0], [0]).host), 8)
