"""The proofs of QRDQN, IQN, Rainbow and PQN."""

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

import agents
import symgraph as sg
import symgraph.tensor as T
from agents import parts
from helpers import assign, fit, random_batch, small, state, weights
from symgraph import nn
from worlds import LOOPS, bandit, chain, corridor


def one_step(returns):
    """Episodes of one step with these returns, in one state and with one action."""
    zeros = np.zeros(len(returns), int)
    rows = {"obs": zeros, "action": zeros, "next_obs": zeros, "terminated": zeros + 1}
    return agents.Dataset(rows | {"reward": returns}, spaces.Discrete(1), spaces.Discrete(1))


def scrambled(agent):
    """Give the networks and their targets different weights, of a size at which all terms count."""
    rng = np.random.default_rng(0)
    paths = [*weights(agent), *("/target" + path for path in weights(agent))]
    assign(agent, {path: rng.normal(size=state(agent, path)[path].shape) / 2 for path in paths})
    return agent


def huber(u):
    return np.where(abs(u) <= 1, u**2 / 2, abs(u) - 0.5)


def test_qrdqn_learns_the_huber_quantiles_of_0_or_10():
    options = {"net_arch": (), "n_quantiles": 2, "batch_size": 512}
    agent = agents.QRDQN(one_step([0.0, 10.0]), learning_rate="linear:0.05,0", **options)
    fit(agent, 1500)
    assert_allclose(agent.read("quantiles", {"obs": [0]})[0, 0], [1 / 3, 29 / 3], atol=0.02)
    assert agent.q_values(0) == pytest.approx(5, abs=0.02)


@pytest.mark.parametrize(("double", "dueling"), [(False, False), (True, True)])
def test_qrdqn_has_the_loss_of_its_equations(double, dueling):
    agent = scrambled(small("QRDQN", net_arch=(), gamma=0.7, double=double, dueling=dueling))
    batch, w, rows = random_batch(agent, 16), state(agent), np.arange(16)

    def quantiles(obs, scope=""):
        x = (obs @ w[f"{scope}/critic/head/W"] + w[f"{scope}/critic/head/b"]).reshape(16, -1, 3)
        return x[:, :1] + x[:, 1:] - x[:, 1:].mean(1, keepdims=True) if dueling else x

    later = quantiles(batch["next_obs"], "/target")
    best = (quantiles(batch["next_obs"]) if double else later).mean(-1).argmax(-1)
    y = batch["reward"][:, None] + 0.7 * ~batch["terminated"][:, None] * later[rows, best]
    u = y[:, None] - quantiles(batch["obs"])[rows, batch["action"]][:, :, None]
    loss = abs(np.array([1, 3, 5])[:, None] / 6 - (u < 0)) * huber(u)
    assert agent.read("q_loss", batch) == pytest.approx(loss.mean(2).sum(1).mean(), rel=1e-5)
    assert_allclose(agent.read("td_error", batch), u.mean((1, 2)), atol=1e-5)


def test_iqn_learns_the_huber_quantiles_of_a_uniform_return():
    options = {"n_quantiles": 16, "n_target_quantiles": 1, "n_action_quantiles": 5, "n_cosines": 8}
    data = one_step(np.linspace(0, 1, 500))
    agent = agents.IQN(data, net_arch=(32,), learning_rate="linear:0.01,0", **options)
    fit(agent, 2000)
    root = np.sqrt([0.1, 0.3, 0.5, 0.7, 0.9])
    expected = root / (root + root[::-1])
    assert expected[0] == pytest.approx(1 / 4)
    assert_allclose(agent.read("quantiles", {"obs": [0]})[0, 0], expected, atol=0.025)


def test_iqn_multiplies_its_features_by_the_cosines_of_each_level():
    options = {"n_quantiles": 5, "n_target_quantiles": 7, "n_action_quantiles": 2, "n_cosines": 3}
    agent = scrambled(small("IQN", net_arch=(), **options))
    batch, w = random_batch(agent), state(agent)
    cosines = np.cos(np.pi * np.outer([0.25, 0.75], [1, 2, 3]))
    gate = np.maximum(cosines @ w["/levels/W"] + w["/levels/b"], 0)
    expected = (batch["obs"][:, None] * gate) @ w["/critic/head/W"] + w["/critic/head/b"]
    assert_allclose(agent.q_values(batch["obs"]), expected.mean(1), atol=1e-5)
    assert agent.read("levels", batch).shape == (8, 5)
    assert agent.read("td_target", batch).shape == (8, 7)


def atoms_0_1_2(env=None, **options):
    """Rainbow without noise, whose target network always gives (0.2, 0.5, 0.3)."""
    options = {"n_atoms": 3, "v_min": 0, "v_max": 2, "noisy_std": 0, "dueling": False} | options
    agent = small("Rainbow", env, net_arch=(), gamma=0.5, **options)
    head = "/target/critic/head/"
    assign(agent, {head + "W": 0, head + "b": np.log([0.2, 0.5, 0.3] * 2)})
    return agent


def test_rainbow_projects_its_target_onto_the_atoms_and_loses_no_mass():
    agent = atoms_0_1_2(n_steps=1)
    ends = {"terminated": [False, False, True, False], "truncated": [True] * 4}
    batch = random_batch(agent, 4, reward=[0.5, 1, 0.25, 9], **ends)
    expected = np.array([[0.1, 0.75, 0.15], [0, 0.45, 0.55], [0.75, 0.25, 0], [0, 0, 1]])
    assert_allclose(agent.read("td_target", batch), expected, atol=1e-6)
    w = state(agent, "/critic/head/")
    logits = (batch["obs"] @ w["/critic/head/W"] + w["/critic/head/b"]).reshape(4, 2, 3)
    assert_allclose(agent.q_values(batch["obs"]), softmax(logits, -1) @ [0, 1, 2], atol=1e-6)
    losses = -(expected * log_softmax(logits, -1)[np.arange(4), batch["action"]]).sum(-1)
    assert_allclose(agent.read("td_error", batch), losses, atol=1e-5)
    assert agent.train(batch)["clipped_mass"] == pytest.approx(0.25)


def test_rainbow_learns_the_chain_from_three_step_returns():
    options = {"v_min": 0, "v_max": 1, "n_atoms": 17, "net_arch": (), "batch_size": 64}
    rows = np.arange(5)
    data = {"obs": rows, "action": 0 * rows, "next_obs": (rows + 1) % 5, "terminated": rows == 4}
    data = agents.Dataset(data | {"reward": 1.0 * (rows == 4)})
    agent = agents.Rainbow(data, gamma=0.5, learning_rate=0.1, target_update_interval=50, **options)
    fit(agent, 600)
    masses = np.exp(agent.read("log_masses", {"obs": rows}))[:, 0]
    assert_allclose(masses, np.eye(17)[[1, 2, 4, 8, 16]], atol=0.02)


def test_a_noisy_layer_has_the_variance_of_factorised_noise():
    layer = nn.layers.NoisyDense(T.ones((1, 4)), 2)
    y = sg.Step(layer[0]).repeat(100_000).outputs.get()
    assert_allclose(y.var(0), 1 / (2 * np.pi) + np.sqrt(2 / np.pi) / 16, rtol=0.02)
    plain = nn.layers.NoisyDense(T.ones((1, 4)), 2, noisy=False)
    assert_allclose(plain.get()[0], plain.W.value.sum(0) + plain.b.value, atol=1e-6)


def test_rainbow_explores_by_its_noise_alone_and_draws_anew_for_each_use():
    quiet, noisy = (small("Rainbow", bandit(0, 0).host, noisy_std=x, n_steps=1) for x in (0, 5))
    assert len({quiet.act(0) for _ in range(200)}) == 1
    assert 0.2 < np.mean([noisy.act(0) for _ in range(200)]) < 0.8
    assert len({noisy.act(0, deterministic=True) for _ in range(200)}) == 1
    with noisy.edit() as g:
        on = {g["noisy"]: T.array(True)}
        copies = g["q"], g.next(g["q"]), g.next(g.target(g["q"]))
        g["three"] = T.stack([g.copy(q, on)[:, 0] for q in copies], 1)
    batch = {"obs": [0], "next_obs": [0], "action": [0], "reward": [0], "terminated": [False]}

    def draws(name, **fields):
        return np.concatenate([noisy.read(name, batch | fields) for _ in range(1000)])

    assert_allclose(np.corrcoef(draws("three").T), np.eye(3), atol=0.1)
    assert draws("td_target").std(0).max() > 0.05
    assert draws("td_error", terminated=[True]).std() > 0.5


def test_rainbow_refuses_an_empty_range():
    with pytest.raises(ValueError, match="v_min must be below v_max"):
        small("Rainbow", v_min=10)


@pytest.mark.parametrize(("cut", "expected"), [(0, [2.3125, 3.25, 5]), (1, [2.25, 3, 5])])
def test_pqn_has_the_lambda_returns_worked_out_by_hand(cut, expected):
    agent = small("PQN", corridor([1, 1, 1]).host, critic=T.copy, gamma=0.5, td_lambda=0.5)
    assign(agent, {"/critic/head/W": [[0, 0], [2, 1], [-1, 4], [8, 0]], "/critic/head/b": 0})
    batch = {"obs": [0, 1, 2], "next_obs": [1, 2, 3], "action": [0, 0, 0], "reward": [1, 1, 1]}
    batch |= {"terminated": [0, 0, 0], "truncated": [0, cut, 0]}
    assert_allclose(agent.read("td_target", batch), expected)
    assert agent.read("q_loss", batch) == pytest.approx(
        np.mean(np.subtract(expected, [0, 2, -1]) ** 2) / 2
    )


@pytest.mark.parametrize("loop", [LOOPS[1], pytest.param(LOOPS[0], marks=pytest.mark.slow)])
def test_pqn_learns_the_chain_with_no_replay_and_no_target(loop):
    options = {"n_steps": 4, "n_epochs": 4, "batch_size": 16, "exploration_final_eps": 1}
    agent = agents.PQN(
        chain().env(loop), gamma=0.5, td_lambda=0, learning_rate="linear:0.02,0", **options
    )
    history = fit(agent, 6400, log_every=6400)
    expected = [[0, 0.0625], [0, 0.125], [0, 0.25], [0, 0.5], [0, 1]]
    assert_allclose(agent.q_values(np.arange(5)), expected, atol=5e-3)
    assert history["updates"] == 100 * 4 * 4 and not state(agent, ("/replay/", "/target/"))
    assert "/critic/LayerNormalization_1/W" in weights(agent)


def test_returns_with_a_horizon_are_those_of_each_window():
    rng = np.random.default_rng(0)
    rows = *rng.normal(size=(2, 9, 4)).astype("float32"), *(rng.random((2, 9, 4)) < 0.15)
    how = {"gamma": 0.8, "trace": 0.6}
    found = parts.lambda_returns(*map(T.array, rows), horizon=3, **how).get()
    for t in range(9):
        window = (T.array(x[t : t + 3]) for x in rows)
        assert_allclose(found[t], parts.lambda_returns(*window, **how).get()[0], atol=1e-5)
