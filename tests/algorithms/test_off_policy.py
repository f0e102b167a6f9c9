"""The proofs of DQN and DDPG, and of their cadence."""

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import agents
import symgraph as sg
from helpers import assign, fit, random_batch, same, small, state, stored, weights
from worlds import LOOPS, bandit, chain, clock


@pytest.mark.parametrize("loop", LOOPS)
def test_dqn_learns_the_chain(loop):
    agent = agents.DQN(
        chain().env(loop),
        gamma=0.5,
        net_arch=(),
        learning_rate="linear:0.03,0",
        target_update_interval=20,
        exploration_final_eps=1,
    )
    fit(agent, 4000)
    expected = [[0, 0.0625], [0, 0.125], [0, 0.25], [0, 0.5], [0, 1]]
    assert_allclose(agent.q_values(np.arange(5)), expected, atol=2e-3)
    assert agent.q_values(4, 1) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(("loss", "expected"), [("huber", 2.5), ("squared", 9)])
def test_dqn_losses(loss, expected):
    agent = small("DQN", loss=loss)
    assign(agent, {"/critic/head/W": 0, "/critic/head/b": 0})
    batch = random_batch(agent, 2, reward=[3, -3], terminated=[True, True])
    assert agent.train(batch)["q_loss"] == pytest.approx(expected)


def test_epsilon_follows_its_schedule_and_decides_how_often_it_explores():
    options = {"exploration_fraction": 1, "exploration_final_eps": 0.1, "total_steps": 1000}
    agent = small("DQN", bandit(0, 0, 0, 0).host, **options)
    assign(agent, {"/critic/head/W": 0, "/critic/head/b": [0, 0, 1, 0]})
    agent.steps = 500
    assert agent.read("epsilon") == pytest.approx(0.55)
    shares = np.bincount(agent.act(np.zeros(40_000, int))) / 40_000
    assert_allclose(shares, [0.1375, 0.1375, 0.5875, 0.1375], atol=0.01)
    assert (agent.act(np.zeros(100, int), deterministic=True) == 2).all()


@pytest.mark.parametrize("name", ["DQN", "DDPG"])
def test_targets_start_as_copies_and_move_by_tau(name):
    agent = small(name, tau=0.1)
    online = weights(agent)
    assert same({"/target" + path: x for path, x in online.items()}, _targets(agent))
    assign(agent, dict.fromkeys(online, 1) | dict.fromkeys(_targets(agent), 0))
    for tau, expected in [(None, 0.1), (None, 0.19), (0, 0.19), (1, 1)]:
        agent.update_target(tau)
        for x in _targets(agent).values():
            assert_allclose(x, expected, rtol=1e-6)


def _targets(agent):
    return state(agent, ("/target/actor/", "/target/critic/"))


@pytest.mark.parametrize("loop", LOOPS)
def test_three_envs_and_a_sync_every_100_steps_make_9_syncs_in_900(loop):
    options = {"n_envs": 3, "train_freq": 1, "target_update_interval": 100, "learning_rate": 0}
    agent = small("DQN", loop=loop, tau=0.5, **options)
    assign(agent, {"/critic/head/b": 0, "/target/critic/head/b": 1})
    fit(agent, 900)
    assert_allclose(state(agent)["/target/critic/head/b"], 0.5**9)


@pytest.mark.parametrize(("gradient_steps", "per_round"), [(3, 3), (-1, 10)])
def test_updates_begin_after_learning_starts(gradient_steps, per_round):
    options = {"n_envs": 2, "train_freq": 5, "learning_starts": 20}
    history = fit(small("DQN", gradient_steps=gradient_steps, **options), 50, log_every=10)
    assert history["updates"].tolist() == [0, 0, per_round, per_round, per_round]


def test_ddpg_target_comes_from_both_target_networks():
    agent = small("DDPG", gamma=0.9)
    batch = random_batch(agent)
    later = agent.q_values(batch["next_obs"], agent.act(batch["next_obs"], deterministic=True))
    assign(agent, {path: x + 1 for path, x in weights(agent).items()})
    expected = batch["reward"] + 0.9 * ~batch["terminated"] * later
    assert_allclose(agent.read("td_target", batch), expected, atol=1e-5)


def test_ddpg_actor_climbs_q_and_leaves_the_critic_alone():
    agent = small("DDPG", learning_rate=0.02)
    with agent.edit() as g:
        g.replace("q", g["q"] * 0 - (g["action"][:, 0] - 0.7) ** 2)
    batch, critic = random_batch(agent), weights(agent, "/critic/")
    for _ in range(300):
        agent.train(batch)
    assert_allclose(agent.act(batch["obs"], deterministic=True), 0.7, atol=0.05)
    assert same(critic, weights(agent, "/critic/"))


def test_gaussian_noise_is_in_units_of_half_the_range():
    agent = small("DDPG", noise_std=0.05)
    assert agent.act(np.zeros((20_000, 3))).std() == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("loop", LOOPS)
def test_ou_noise_is_correlated_within_an_env_and_restarts_with_each_episode(loop):
    agent = small(
        "DDPG",
        clock(50, actions=spaces.Box(-1, 1, (1,))).env(loop),
        noise="ou",
        noise_std=0.05,
        ou_theta=0.4,
        ou_dt=0.5,
        n_envs=100,
        train_freq=25,
        gradient_steps=0,
        learning_starts=0,
        buffer_size=20_000,
    )
    assign(agent, {"/actor/head/W": 0, "/actor/head/b": 0})
    fit(agent, 20_000)
    noise = stored(agent)["action"].reshape(4, 50, 100)

    def correlation(a, b):
        return np.corrcoef(a.ravel(), b.ravel())[0, 1]

    assert correlation(noise[:, 20:-1], noise[:, 21:]) == pytest.approx(0.8, abs=0.02)
    assert abs(correlation(noise[:-1, -1], noise[1:, 0])) < 0.2
    assert abs(correlation(noise[..., 1:], noise[..., :-1])) < 0.06
    assert noise[:, 0].std() == pytest.approx(0.05 * 0.5**0.5, rel=0.12)


def test_an_agent_has_one_set_of_weights_and_one_of_targets():
    with small("DDPG").graph:
        paths = [v.path for v in sg.get_variables()]
        assert [v.path for v in sg.get_variables(scope="/target/", trainable=None)] != []
    assert {path.split("/")[1] for path in paths} == {"actor", "critic"} and len(paths) == 8
