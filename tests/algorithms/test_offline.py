"""The proofs of TD3BC, IQL and CQL."""

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import agents
from agents.declare.markers import trained_by
from helpers import assign, fit, random_batch, small, state
from worlds import Scripted, bandit


def logs(actions, rewards, space=None):
    zeros = np.zeros(len(actions), int)
    rows = {"obs": zeros, "next_obs": zeros, "terminated": zeros + 1, "reward": rewards}
    return agents.Dataset(rows | {"action": actions}, action_space=space)


@pytest.mark.parametrize(("size", "alpha", "expected"), [(1, 2.5, 0.5), (2, 0.88, 0.2)])
def test_td3bc_settles_between_the_critic_and_the_data(size, alpha, expected):
    """With Q = 2 + mean a and the action 0 on record, 2π = α / (2 + π) in each dimension."""
    data = logs(np.zeros((4, size)), np.zeros(4), spaces.Box(-1, 1, (size,)))
    agent = agents.TD3BC(data, net_arch=(), batch_size=4, learning_rate=0.02, alpha=alpha)
    with agent.edit() as g:
        g.replace("q", 0 * g["q"] + 2 + g["action"].mean(-1))
    fit(agent, 800)
    assert 2 * expected == pytest.approx(alpha / (2 + expected), rel=1e-3)
    assert_allclose(agent.act(0, deterministic=True), expected, atol=2e-3)


def test_iql_takes_the_expectile_and_weighs_by_the_advantage():
    options = {"net_arch": (), "batch_size": 1024, "tau": 0.2}
    agent = agents.IQL(logs([0, 1], [0.0, 1.0]), learning_rate="linear:0.05,0", **options)
    fit(agent, 1000)
    assert agent.value(0) == pytest.approx(0.7, abs=0.01)
    assert_allclose(agent.q_values([0, 0], [0, 1]), [0, 1], atol=1e-3)
    best = np.exp(agent.read("log_prob", {"obs": [0], "action": [1]}))
    assert best == pytest.approx(np.e**3 / (1 + np.e**3), abs=0.005)


def test_iql_has_the_losses_of_its_equations():
    agent = small("IQL", expectile=0.9, beta=20, max_weight=3, gamma=0.5)
    batch = random_batch(agent, 32)
    value, log_prob = agent.value(batch["obs"]), agent.read("log_prob", batch)
    u = agent.read("min_q_target", batch)
    assign(agent, {"/value/head/b": state(agent)["/value/head/b"] + (u - value).mean()})
    u = u - agent.value(batch["obs"])
    assert agent.read("value_loss", batch) == pytest.approx(np.mean(abs(0.9 - (u < 0)) * u**2))
    weight = np.minimum(np.exp(20 * u), 3)
    assert weight.max() == 3 and weight.min() < 1
    assert agent.read("policy_loss", batch) == pytest.approx(-np.mean(weight * log_prob), rel=1e-4)
    expected = batch["reward"] + 0.5 * ~batch["terminated"] * agent.value(batch["next_obs"])
    assert_allclose(agent.read("td_target", batch), expected, atol=1e-6)


@pytest.mark.parametrize(("cosine_decay", "share"), [(True, 0.25), (False, 1)])
def test_iql_lowers_only_its_actors_rate_along_a_cosine(cosine_decay, share):
    agent = small("IQL", cosine_decay=cosine_decay, total_steps=300, learning_rate=0.1)
    agent.steps, before = 200, state(agent)
    agent.train(random_batch(agent))
    moved = [abs(state(agent)[x] - before[x]) for x in ("/actor/head/b", "/value/head/b")]
    assert_allclose(moved, [[0.1 * share], [0.1]], rtol=1e-3)  # Adam's first step is its rate


def test_cql_has_the_penalty_ln_2_and_its_gradient_for_two_actions():
    options = {"n_critics": 1, "optimizer": "sgd", "critic_learning_rate": 1, "cql_weight": 3}
    agent = small("CQL", bandit(0, 0).host, net_arch=(), **options)
    assign(agent, {"/critic/head/W": 0, "/critic/head/b": 0})
    batch = {"obs": [0], "next_obs": [0], "action": [0], "reward": [0]}
    found = agent.train(batch | {"terminated": [True], "truncated": [False]})
    assert found["conservative_loss"] == pytest.approx(np.log(2))
    assert_allclose(agent.q_values([0, 0], [0, 1]), [3 * 0.5, -3 * 0.5], atol=1e-6)
    with pytest.raises(ValueError, match="cql_samples has no effect"):
        small("CQL", "CartPole-v1", cql_samples=3)


def test_cql_leaves_illegal_actions_out_of_its_sum():
    space = spaces.Dict(x=spaces.Discrete(1), action_mask=spaces.MultiBinary(3))
    obs = {"x": 0, "action_mask": np.array([1, 0, 1], "int8")}
    env = Scripted([(obs, 0.0, True, False, {})], observations=space, actions=spaces.Discrete(3))
    agent = small("CQL", env, net_arch=(), n_critics=1)
    assign(agent, {"/critic/head/W": 0})
    batch = {"obs.x": [0], "obs.action_mask": [obs["action_mask"]], "action": [0]}
    assert agent.read("conservative_loss", batch) == pytest.approx(np.log(2))


def test_cql_estimates_the_integral_over_a_box_at_the_present_state():
    """Q = s + a on [−1, 1]. Each of 3n draws has the mean ∫ exp Q, and they are summed."""
    agent = small("CQL", net_arch=(), n_critics=1, cql_samples=1000, gamma=1)
    critic = {"/critic/head/W": [[1], [0], [0], [1]], "/critic/head/b": 0}
    heads = {f"/actor/{head}/{x}": 0 for head in ("head", "log_std_head") for x in "Wb"}
    assign(agent, critic | heads | {"/target/critic/head/W": 0, "/target/critic/head/b": 4})
    batch = random_batch(agent, 16, action=np.full((16, 1), 0.5), terminated=np.zeros(16, bool))
    expected = np.log(3000 * (np.e - 1 / np.e)) - 0.25
    assert agent.read("conservative_loss", batch) == pytest.approx(expected, abs=0.02)
    assert_allclose(agent.read("td_target", batch), batch["reward"] + 4, atol=1e-6)  # no entropy
    with agent.edit() as g:
        from_penalty = {v.scope.split("/")[1] for v in trained_by(g["conservative_loss"])}
    assert from_penalty == {"critic"}


def test_a_preset_for_logs_is_named_by_the_envs_id_or_by_eval_env(cli):
    np.savez("logs.npz", **small("TD3").record(1))
    assert agents.IQL("logs.npz", preset="Pendulum-v1").config.gamma == 0.98
    config = {"algorithm": "cql", "env": "logs.npz", "preset": "Pendulum-v1"}
    assert agents.from_config(config).config.cql_weight == 1
    cli("train td3bc logs.npz --eval-env Pendulum-v1 --steps 2 --eval-episodes 1 --out run")
    assert agents.load("run").config.alpha == 25
