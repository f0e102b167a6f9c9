"""The proofs of REINFORCE, A2C, GAE and PPO."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

import agents
import symgraph as sg
import symgraph.tensor as T
from agents import parts
from helpers import assign, fit, random_batch, same, small, state, weights
from symgraph import nn
from worlds import LOOPS, bandit, clock, corridor


def brute_force(reward, next_value, terminated, truncated, gamma):
    """For each step, the rewards up to the episode's or the rollout's end, and a bootstrap."""
    found = []
    for start in range(len(reward)):
        total = 0
        for t in range(start, len(reward)):
            total += gamma ** (t - start) * reward[t]
            if terminated[t] or truncated[t]:
                break
        found.append(total + gamma ** (t - start + 1) * next_value[t] * (not terminated[t]))
    return np.array(found)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", ["REINFORCE", "A2C"])
def test_returns_of_an_episode_that_spans_two_collections(name, loop):
    extra = {"whole_episodes": True} if name == "A2C" else {}
    agent = small(name, corridor([1, 1, 1]).env(loop), gamma=0.5, n_steps=2, **extra)
    with agent.edit() as g:
        for i in range(3):
            g.watch(f"at_{i}", 3 * g["obs"][:, i] * g["returns"])
    rows = fit(agent, 6, log_every=2).rows
    assert "at_0" not in rows[0]
    for row in rows[1:]:
        assert_allclose([row[f"at_{i}"] for i in range(3)], [1.75, 1.5, 1], rtol=1e-6)


def test_reinforce_with_entropy_settles_at_the_softmax_of_the_payouts():
    agent = agents.REINFORCE(
        bandit(1, 0).compiled(),
        ent_coef=0.5,
        n_envs=64,
        n_steps=16,
        net_arch=(),
        learning_rate="linear:0.03,0",
    )
    fit(agent, 600_000)
    assert softmax(agent.read("logits", {"obs": [0]})[0])[0] == pytest.approx(0.8808, abs=0.005)


def test_reinforce_standardises_its_returns_on_request():
    agent = small("REINFORCE", normalize_returns=True)
    batch = random_batch(agent)
    returns = agent.read("returns", batch)
    expected = (returns - returns.mean()) / returns.std(ddof=1)
    assert_allclose(agent.read("advantage", batch), expected, atol=1e-5)


def test_a2c_targets_equal_brute_force_for_each_env():
    agent = small("A2C", n_envs=3, gamma=0.9)
    ends = np.random.default_rng(1).random((2, 30)) < 0.2
    batch = random_batch(agent, 30, terminated=ends[0], truncated=ends[1])
    batch["next_obs"][:-3] = np.where(
        ends.any(0)[:-3, None], batch["next_obs"][:-3], batch["obs"][3:]
    )
    returns, later = agent.read("returns", batch), agent.value(batch["next_obs"])
    for i in range(3):
        rows = (x[i::3] for x in (batch["reward"], later, *ends))
        assert_allclose(returns[i::3], brute_force(*rows, 0.9), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "still", "moved"),
    [
        ({"learning_rate": 0, "critic_learning_rate": 0.1}, "/actor/", "/critic/"),
        ({"learning_rate": 0.1, "critic_learning_rate": 0}, "/critic/", "/actor/"),
    ],
)
def test_separate_optimizers_leave_the_other_network_alone(options, still, moved):
    agent = small("A2C", separate_optimizers=True, critic_steps=3, use_rms_prop=False, **options)
    before = {scope: weights(agent, scope) for scope in (still, moved)}
    agent.train(random_batch(agent))
    assert same(before[still], weights(agent, still))
    assert not same(before[moved], weights(agent, moved))
    counts = {path.split("/")[2]: x for path, x in state(agent).items() if path.endswith(".count")}
    assert counts == {"actor": 1, "critic": 3}


@pytest.mark.parametrize("name", ["A2C", "PPO"])
def test_advantages_carry_no_gradient_to_the_critic(name):
    agent = small(name, vf_coef=0)
    before = weights(agent, "/critic/")
    agent.train(random_batch(agent))
    assert same(before, weights(agent, "/critic/"))


def test_gae_cuts_at_a_time_limit_and_bootstraps_from_the_final_observation():
    rows = [[1.0, 2, 3, 4], [10.0, 20, 30, 40], [20.0, 50, 40, 99], [0, 0, 0, 1], [0, 1, 0, 0]]
    reward, value, later, *ends = map(T.asarray, map(np.array, rows))
    found = parts.gae(reward, value, later, *(x > 0 for x in ends), gamma=0.5, gae_lambda=0.5)
    assert_allclose(found.get(), [2.75, 7, -16, -36])


@pytest.fixture(scope="module")
def gae():
    rows = [T.Placeholder((12,), dtype) for dtype in ["float32"] * 3 + [bool] * 2]
    trace = T.Placeholder(())
    return sg.function(*rows, trace, outputs=parts.gae(*rows, gamma=0.9, gae_lambda=trace))


@given(seed=st.integers(0, 2**32))
def test_gae_is_the_td_error_at_lambda_0_and_the_return_at_1(gae, seed):
    rng = np.random.default_rng(seed)
    (reward, value, later), ends = rng.normal(size=(3, 12)), rng.random((2, 12)) < 0.2
    later[:-1] = np.where(ends.any(0)[:-1], later[:-1], value[1:])
    delta = reward + 0.9 * later * ~ends[0] - value
    assert_allclose(gae(reward, value, later, *ends, 0), delta, atol=1e-5)
    full = brute_force(reward, later, *ends, 0.9) - value
    assert_allclose(gae(reward, value, later, *ends, 1), full, atol=1e-5)


@pytest.mark.parametrize("values", [[3.0], [0.1] * 64])
def test_standardising_one_sample_or_equal_ones(values):
    expected = values if len(values) == 1 else 0
    assert_allclose(parts.standardize(T.array(values)).get(), expected, atol=1e-6)


@pytest.mark.parametrize("loop", LOOPS)
def test_ppo_scores_the_sample_that_it_drew_under_the_policy_that_drew_it(loop):
    """The wide policy's actions are clipped for the env, and the normalisers move."""
    options = {"normalize_obs": True, "normalize_reward": True, "log_std_init": 2}
    agent = small("PPO", "Pendulum-v1", loop=loop, n_epochs=1, batch_size=8, **options)
    with agent.edit() as g:
        g.watch("from_one", abs(g["ratio"] - 1).max())
        g.watch("drift", abs(g["log_prob"] - g.recorded("then", g["log_prob"])).max())
        g.watch("largest", abs(g["action"]).max())
    history = fit(agent, 32, log_every=8)
    assert history["from_one"].max() < 1e-5 and history["drift"].max() < 1e-5
    assert history["largest"].min() > 2


@pytest.mark.parametrize(("advantage", "objective", "slope"), [(1, 1.2, 0), (-1, -1.5, 1)])
def test_ppo_clips_only_the_side_that_gains(advantage, objective, slope):
    agent = small("PPO")
    with agent.edit() as g:
        g.replace("advantage", T.full_like(g["reward"], advantage))
        g.replace("old_log_prob", T.stop_gradient(g["log_prob"]) - np.log(1.5))
        g["slope"] = sg.gradients(g["policy_loss"], g["ratio"]).sum()
    batch = random_batch(agent)
    assert -agent.read("policy_loss", batch) == pytest.approx(objective)
    assert agent.read("slope", batch) == pytest.approx(slope)
    assert agent.train(batch)["clip_fraction"] == 1


@pytest.mark.parametrize(("target", "loss"), [(1, 0.64), (-1, 4)])
def test_value_clipping_takes_the_larger_error(target, loss):
    agent = small("PPO", clip_range_vf=0.2)
    assign(agent, {"/critic/head/W": 0, "/critic/head/b": 1})
    with agent.edit() as g:
        g.replace("returns", T.full_like(g["reward"], target))
        g.replace("old_value", T.zeros_like(g["reward"]))
    assert agent.read("value_loss", random_batch(agent)) == pytest.approx(loss)


def test_each_row_is_used_once_an_epoch_also_in_a_short_last_minibatch():
    class Tally(nn.layers.Layer):
        def forward(self, x):
            seen = self.create_variable("seen", 0.0, x.shape[1:], trainable=False)
            self.add_updates({seen: seen + x.sum(0)})
            return x

    agent = small("PPO", clock(10).host, n_steps=10, batch_size=4, n_epochs=3, critic=Tally)
    assert fit(agent, 10).rows[0]["updates"] == 9
    assert state(agent)["/critic/Tally/seen"].tolist() == [3] * 10 + [0]


def test_ppo_stops_early_and_starts_again_with_the_next_rollout():
    options = {"n_steps": 32, "batch_size": 16, "n_epochs": 10, "learning_rate": 0.1}
    updates = fit(small("PPO", target_kl=1e-6, **options), 96, log_every=32)["updates"]
    assert updates.tolist() == [1, 1, 1]


def test_ppo_reports_the_explained_variance():
    agent = small("PPO")
    batch = random_batch(agent)
    returns, value = agent.read("returns", batch), agent.value(batch["obs"])
    expected = 1 - (returns - value).var() / returns.var()
    assert agent.train(batch)["explained_variance"] == pytest.approx(expected, abs=1e-5)
