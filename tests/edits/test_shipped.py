"""Each shipped edit, on values that were worked out without it."""

import jax
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp, softmax

import agents
import symgraph.tensor as T
from agents import edits
from helpers import assign, fit, random_batch, same, small, state, weights
from worlds import Scripted, bandit

Q = {"/critic/head/W": 0, "/target/critic/head/W": 0}


def step(**fields):
    batch = {"obs": [0], "next_obs": [0], "action": [0], "reward": [1.0]}
    return batch | {"terminated": [False], "truncated": [False]} | fields


def test_kl_penalty_takes_the_place_of_clipping():
    """The old policy is (½, ½), the new one (0.9, 0.1), and action 0 has the advantage 2."""
    options = {"net_arch": (), "normalize_advantage": False}
    agent = small("PPO", bandit(0, 0).host, edits=[edits.kl_penalty(3)], **options)
    assign(agent, {"/actor/head/W": 0, "/actor/head/b": 0, "/critic/head/W": 0})
    with agent.edit() as g:  # only what the update computes sees the new logits
        new = T.where(g.deterministic, g["logits"], g["logits"] + T.log(T.array([[0.9, 0.1]])))
        g.replace("logits", new)
    assign(agent, {"/options/learning_rate": 0})
    found = agent.train(step(reward=[2.0], terminated=[True]))
    kl = 0.5 * np.log(0.5 / 0.9) + 0.5 * np.log(0.5 / 0.1)
    assert found["kl"] == pytest.approx(kl) and found["policy_loss"] == pytest.approx(3 * kl - 3.6)


@pytest.mark.parametrize("name", ["DQN", "PQN"])
@pytest.mark.parametrize(("action", "clip"), [(0, -1), (1, -1), (1, -0.25)])
def test_munchausen_adds_the_scaled_log_policy_and_softens_the_maximum(name, action, clip):
    edit, q = edits.munchausen(alpha=0.9, tau=0.5, clip=clip), np.array([1.0, 0.5])
    agent = small(name, bandit(0, 0).host, gamma=0.8, net_arch=(), edits=[edit])
    scope = "/target" * (name == "DQN")
    assign(agent, {f"{scope}/critic/head/W": 0, f"{scope}/critic/head/b": q})
    bonus = 0.9 * max(0.5 * log_softmax(q / 0.5)[action], clip)
    expected = 1 + bonus + 0.8 * 0.5 * logsumexp(q / 0.5)
    assert agent.read("td_target", step(action=[action])) == pytest.approx(expected)


def test_munchausen_mixes_quantiles_by_the_soft_policy():
    agent = small(
        "QRDQN", bandit(0, 0).host, gamma=1, net_arch=(), edits=["munchausen tau=1 alpha=0"]
    )
    z = np.array([[0.0, 1, 2], [1, 2, 6]])
    assign(agent, Q | {"/target/critic/head/b": z.ravel()})
    policy = softmax(z.mean(1))
    expected = 1 + policy @ (z - np.log(policy)[:, None])
    assert_allclose(agent.read("td_target", step())[0], expected, rtol=1e-5)


def test_munchausen_in_sac_uses_the_action_taken_and_its_own_temperature():
    agent = small("SAC", bandit(0, 0).host, ent_coef=0.2, edits=[edits.munchausen(alpha=0.5)])
    assign(agent, {"/actor/head/W": 0, "/actor/head/b": np.log([0.25, 0.75])})
    assert agent.read("reward", step()) == pytest.approx(1 + 0.5 * 0.2 * np.log(0.25))


def test_value_rescaling_compresses_3_to_1_003():
    agent = small("DQN", bandit(0, 0).host, gamma=0.5, net_arch=(), edits=[edits.value_rescaling])
    assign(agent, Q | {"/target/critic/head/b": [-5, 1.003]})
    assert agent.read("next_value", step()) == pytest.approx(3, abs=1e-5)
    assert agent.read("td_target", step(reward=[1.5])) == pytest.approx(1.003, abs=1e-5)
    assert agent.read("td_target", step(reward=[-9.5])) == pytest.approx(-2.008, abs=1e-5)


def test_random_shift_moves_each_image_by_itself_in_learning_alone():
    image = np.arange(256, dtype="uint8").reshape(16, 16)
    env = Scripted(
        [(image, 0.0, False, False, {})], observations=spaces.Box(0, 255, (16, 16), "uint8")
    )

    def centre(obs):  # which tells the shift: 16 for each row, and 1 for each column
        return T.stack([obs[:, 0, 8, 8] * 255 - 136, obs[:, 0, 0, 0] * 255], 1)

    options = {"critic": centre, "gamma": 1, "learning_rate": 0, "loss": "squared"}
    agent = small("DQN", env, edits=[edits.random_shift(pad=2)], **options)
    head = {"/critic/head/W": [[1, 1], [0, 0]], "/critic/head/b": 0}
    assign(agent, head | {"/target" + path: x for path, x in head.items()})
    images, zeros = np.tile(image, (5000, 1, 1)), np.zeros(5000)
    batch = dict.fromkeys(["action", "reward", "terminated", "truncated"], zeros)
    batch |= {"obs": images, "next_obs": images}
    assert not agent.q_values(images[:9]).round(3).any()
    shifts, counts = np.unique(agent.read("td_target", batch).round(), return_counts=True)
    assert shifts.tolist() == [16 * y + x for y in range(-2, 3) for x in range(-2, 3)]
    assert_allclose(counts / 5000, 1 / 25, atol=0.012)
    # Two independent shifts, each of variance 2 (16² + 1)
    assert agent.train(batch)["q_loss"] == pytest.approx(2 * 2 * 257, rel=0.05)
    assign(agent, {"/target/critic/head/W": [[0, 0], [1, 1]]})
    corners = np.unique(agent.read("td_target", batch).round())  # the edge repeats
    assert corners.tolist() == [16 * y + x for y in range(3) for x in range(3)]


def test_behaviour_cloning_pulls_the_actor_toward_the_recorded_action():
    """With Q = a and the action −0.5 on record, −1 + 2 · 2 (π + 0.5) = 0 gives π = −0.25."""
    env = Scripted(
        [(np.zeros(1, "float32"), 0.0, True, False, {})], actions=spaces.Box(-1, 1, (1,))
    )
    agent = small("DDPG", env, net_arch=(), learning_rate=0.02, edits=[edits.behaviour_cloning(2)])
    with agent.edit() as g:
        g.replace("q", 0 * g["q"] + g["action"][:, 0])
    batch = random_batch(agent, obs=np.zeros((8, 1)), action=np.full((8, 1), -0.5))
    found = [agent.train(batch) for _ in range(300)][-1]
    assert agent.act([0.0], deterministic=True) == pytest.approx(-0.25, abs=1e-3)
    assert found["behaviour_cloning"] == pytest.approx(0.25**2, abs=1e-3)


def costly_bandit(steps=1):
    """Action 0 pays 1 and costs 1."""

    def move(key, time, action):
        return time + 1, 0, 1.0 - action, time + 1 == steps, False, {"cost": 1.0 - action}

    about = {"observation_space": spaces.Discrete(1), "action_space": spaces.Discrete(2)}
    return agents.JaxEnv(reset=lambda key: (jax.numpy.int32(0), 0), step=move, **about)


@pytest.mark.slow
def test_ppo_lagrangian_circles_the_saddle_point():
    options = {"n_envs": 256, "n_steps": 1, "batch_size": 256, "n_epochs": 1, "net_arch": ()}
    options |= {"normalize_advantage": False, "ent_coef": 0.05, "learning_rate": 0.1}
    edit = edits.lagrangian(limit=0.3, learning_rate=0.003)  # a faster λ swings down to 0
    agent = agents.PPO(costly_bandit(), edits=[edit], **options)
    history = fit(agent, 256 * 3000, log_every=256 * 1000)
    assert history["episode_return"][1:].mean() == pytest.approx(0.3, abs=0.02)
    # The entropy bonus moves λ from 1: (1 − λ) / (1 + λ) = 0.05 log(0.3 / 0.7).
    assert history["cost_multiplier"][1:].mean() == pytest.approx(1.088, abs=0.03)


def test_the_multiplier_follows_whole_undiscounted_episodes_and_stays_above_0():
    edit = edits.lagrangian(limit=1, initial=0.5, learning_rate=0.4)
    options = {"n_steps": 2, "gamma": 0.5, "gae_lambda": 1, "normalize_advantage": False}
    agent = small("PPO", costly_bandit(4), edits=[edit], learning_rate=0, **options)
    zeros, path = np.zeros(2), "/edit.lagrangian/multiplier"
    batch = dict.fromkeys(["obs", "next_obs", "action", "terminated", "truncated"], zeros)
    batch |= {"reward": [4, 4], "info.cost": [1, 2]}
    assert agent.train(batch)["cost_multiplier"] == 0.5  # no episode has ended
    found = agent.train(ending := batch | {"terminated": [0, 1]})
    assert (found["episode_cost"], found["cost_multiplier"]) == pytest.approx((6, 0.9), abs=1e-4)
    assign(agent, {"/critic/head/W": 0, "/edit.lagrangian/critic/head/W": 0})
    expected = (np.array([6, 4]) - 0.9 * np.array([2, 2])) / 1.9
    assert_allclose(agent.read("advantage", ending), expected, rtol=1e-4)
    for _ in range(40):
        agent.train(ending | {"info.cost": [-9, -9]})
    assert state(agent)[path] == 0


def test_lagrangian_takes_the_cost_off_an_off_policy_agents_reward():
    agent = small("DQN", costly_bandit(), edits=[edits.lagrangian(initial=3)])
    assert agent.read("reward", {"reward": [2], "info.cost": [5]}) == (2 - 3 * 5) / 4


def test_the_cost_critic_trains_by_itself():
    agent = small("PPO", costly_bandit(), edits=[edits.lagrangian()], learning_rate=0.01)
    plain = small("PPO", costly_bandit())
    assert same(weights(plain), weights(agent, ("/actor/", "/critic/")))
    batch = random_batch(agent, obs=[0] * 8, next_obs=[0] * 8, terminated=[1] * 8)
    for _ in range(60):
        agent.train(batch | {"info.cost": np.full(8, 2.0)})
    assert agent.read("cost_value", {"obs": [0]}) == pytest.approx(2, abs=0.05)
