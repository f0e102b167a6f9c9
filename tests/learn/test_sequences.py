"""Memory in off-policy agents."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from scipy.special import expit

import agents
import symgraph.tensor as T
from helpers import CONTINUOUS, assign, drawn, fit, small, state, stored, weights
from worlds import UNIT, Walk, clock

DELAY = 6


def cue(box):
    """The first observation is ±1, and the others 0. The last action is paid for matching it."""

    def reset(key):
        sign = jax.random.rademacher(key, (), "float32")
        return (sign, jnp.int32(0)), jnp.stack([sign, 0.0])

    def step(key, state, action):
        sign, time = state
        paid = (time == DELAY) * sign * (action[0] if box else 2 * action - 1)
        return (sign, time + 1), jnp.stack([0.0, time + 1 == DELAY]), paid, time == DELAY

    about = {"observation_space": spaces.Box(-1, 1, (2,)), "max_episode_steps": 9}
    return agents.JaxEnv(
        reset=reset, step=step, action_space=UNIT if box else spaces.Discrete(2), **about
    )


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("DQN", "lstm"),
        *(
            pytest.param(*x, marks=pytest.mark.slow)
            for x in [("Rainbow", "gru"), ("IQN", "gru"), ("SAC", "gru"), ("TD3", "lstm")]
        ),
    ],
)
def test_a_cue_is_recalled_from_beyond_the_frame_stack(name, cell):
    options = {"learning_rate": 0.01, "buffer_size": 5000, "batch_size": 16, "frame_stack": 2}
    options |= {"train_freq": 4, "learning_starts": 200, "gamma": 0.8}
    options |= {"SAC": {"ent_coef": 0.02}, "Rainbow": {"v_min": -1, "v_max": 1}}.get(name, {})
    memory = {"recurrent": cell, "recurrent_size": 8, "sequence_length": 8, "burn_in": 2}

    def score(seed):
        agent = small(name, cue(name in CONTINUOUS), seed, **options, **memory)
        fit(agent, 4000)
        return agent.evaluate(40).mean

    # With nearly half of the seeds, TD3's actor sticks at a bound. With no memory, all score 0.
    assert any(score(seed) > 0.9 for seed in range(5 if name == "TD3" else 1))


def test_a_frame_stack_alone_cannot_recall_it():
    agent = small("DQN", cue(False), frame_stack=DELAY, learning_rate=0.01, buffer_size=5000)
    fit(agent, 4000)
    assert abs(agent.evaluate(200).mean) < 0.25


class Chosen(agents.Sampler):
    rows = (0, 1, 5, 8, 17, 19)

    def draw(self, count):
        return T.array(self.rows), T.ones(count)


class Noise(gym.Env):
    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(size=2).astype("float32"), {}

    def step(self, action):
        return self.reset()[0], self.np_random.normal(), self.np_random.random() < 0.15, False, {}


def gru(w, x, h):
    (a, b, c), (d, e, f) = np.split(x @ w["W"] + w["b"], 3), np.split(h @ w["U"], 3)
    return expit(b + e) * h + (1 - expit(b + e)) * np.tanh(c + expit(a + d) * f)


def loss_on_paper(w, rows, burnt_in_with=None):
    """Double DQN on `Chosen`'s sequences: 2 steps of burn-in, 3 to learn from, 2-step returns."""
    ended, errors = rows["terminated"] | rows["truncated"], []

    def values(scope, first, weights=w):
        """Q at each row from `first` on, and at its next observation."""
        h, found = rows["memory.critic"][max(first - 2, 0)], {}
        for t in range(max(first - 2, 0), min(first + 4, 20)):
            now = burnt_in_with if burnt_in_with and t < first else weights
            cell = {k: now[f"{scope}/critic/GRUCell/{k}"] for k in "WUb"}
            h = gru(cell, rows["obs"][t], h)
            both = np.stack([h, gru(cell, rows["next_obs"][t], h)])
            found[t] = both @ now[f"{scope}/critic/head/W"] + now[f"{scope}/critic/head/b"]
            h = h * ~ended[t]
        return found

    for first in Chosen.rows:
        online, old = values("", first), values("", first, burnt_in_with or w)
        target = values("/target", first, burnt_in_with or w)
        for t in range(first, min(first + 3, 20)):
            last = t if ended[t] or t == 19 else t + 1
            y = target[last][1][old[last][1].argmax()] * ~rows["terminated"][last]
            for reward in rows["reward"][t : last + 1][::-1]:
                y = reward + 0.9 * y
            errors.append(y - online[t][0][rows["action"][t]])
    return np.mean(np.square(errors))


def test_an_update_burns_in_from_stored_memory_and_gives_the_target_its_own():
    options = {"recurrent": "gru", "recurrent_size": 2, "sequence_length": 3, "burn_in": 2}
    options |= {"n_steps": 2, "double": True, "loss": "squared", "gamma": 0.9, "batch_size": 6}
    options |= {"optimizer": "sgd", "learning_rate": 1, "max_grad_norm": None, "net_arch": ()}
    agent = small("DQN", Noise, sampler=Chosen, max_episode_steps=7, learning_starts=99, **options)
    fit(agent, 20)
    rng, rows = np.random.default_rng(0), stored(agent)
    assert rows["terminated"].any() and rows["truncated"].any()
    paths = [*weights(agent), *("/target" + path for path in weights(agent))]
    w = {path: rng.normal(size=state(agent)[path].shape) for path in paths}
    assign(agent, w)
    assert agent.update(1)["q_loss"] == pytest.approx(loss_on_paper(w, rows), rel=1e-5)
    # The gradient goes through the steps that are learned from, and not through the burn-in.
    path, nudge = "/critic/GRUCell/U", 1e-6 * rng.normal(size=(2, 6))
    slope = loss_on_paper(w | {path: w[path] + nudge}, rows, w) - loss_on_paper(w, rows)
    assert np.vdot(w[path] - state(agent)[path], nudge) == pytest.approx(slope, rel=1e-3)


def test_sequences_stay_in_their_env_and_are_cut_at_both_ends_of_a_full_buffer():
    options = {"recurrent": "gru", "sequence_length": 3, "burn_in": 2, "learning_starts": 99}
    agent = small("DQN", clock(50).compiled(), n_envs=2, buffer_size=12, train_freq=1, **options)
    fit(agent, 20)  # replay holds the times 4 to 9 of both envs
    rows, _, batch = drawn(agent, 200)
    times = stored(agent)["obs"][rows] + np.arange(-2, 3)[:, None]
    held = (times >= 4) & (times <= 9)
    assert (batch["obs"] == times)[held].all() and (batch["row"] % 2 == rows % 2).all()
    assert (batch["cut"] == ((times < 4) | (times >= 9))).all() and len(set(rows)) == 12


def test_errors_of_1_2_and_6_give_the_priority_5_7():
    options = {"recurrent": "gru", "sequence_length": 3, "burn_in": 1, "batch_size": 64}
    options |= {"prioritized": True, "prioritized_alpha": 1, "prioritized_eps": 0, "gamma": 0}
    agent = small("DQN", clock(9).host, learning_rate=0, **options)
    assign(agent, {"/critic/head/W": 0, "/critic/head/b": 0})
    rows = {"obs": np.arange(3), "next_obs": np.arange(3) + 1, "reward": [1, -2, 6]}
    agent.add_transitions(rows | dict.fromkeys(["action", "terminated", "truncated"], [0] * 3))
    agent.update(1)
    assert_allclose(state(agent)["/replay/priorities/sums"][0, :3], [5.7, 5.8, 6], rtol=1e-6)


@pytest.mark.slow
def test_hindsight_gives_each_episode_of_a_sequence_one_goal_of_its_own():
    options = {"recurrent": "gru", "sequence_length": 5, "burn_in": 2, "learning_starts": 999}
    agent = small("DQN", Walk().compiled(), hindsight="future", n_sampled_goal=9999, **options)
    fit(agent, 120)
    _, _, batch = drawn(agent, 500)
    inside = ~batch["cut"].any(0)
    goal, reached = (batch[x][:, inside, 0] for x in ("obs.desired_goal", "next_obs.achieved_goal"))
    assert (goal // 10 == reached // 10).all() and (goal[2] >= reached[2]).all()
    assert (np.diff(goal, axis=0) == 0)[np.diff(reached // 10, axis=0) == 0].all()
    assert (batch["reward"][:, inside] == (goal == reached)).all()


def test_sequence_options_need_a_cell():
    with pytest.raises(ValueError, match="burn_in has an effect only with recurrent"):
        small("SAC", burn_in=3)


def test_stored_memory_counts_toward_the_room_that_replay_needs(monkeypatch):
    monkeypatch.setattr("agents.parts.storage.memory_bytes", lambda: 2**28)
    small("DQN", buffer_size=10**6)
    with pytest.raises(ValueError, match=r"needs 0\.5 GiB"):
        small("DQN", buffer_size=10**6, recurrent="lstm")
