"""Bonuses, and skills."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import agents
from helpers import assign, fit, random_batch, small, stored, weights
from worlds import LOOPS, UNIT, Scripted, Table, clock


@pytest.mark.parametrize("loop", LOOPS)
def test_the_count_bonus_is_learned_from_and_not_reported(loop):
    table = clock(2, actions=spaces.Discrete(1))
    agent = small("A2C", table.env(loop), bonus="count", bonus_scale=3, bonus_max=1.2)
    with agent.edit() as g:
        g.watch("reward")
    history = fit(agent, 32, log_every=8)
    assert_allclose(history["reward"], 1 + np.minimum(3 / np.sqrt([4, 8, 12, 16]), 1.2), rtol=1e-6)
    assert (history["episode_return"] == 2).all()


def test_counts_are_kept_for_the_cells_of_a_grid():
    agent = small(
        "A2C", lambda: Scripted([(np.zeros(1), 0.0, False, False, {})]), bonus="count", bonus_bins=4
    )
    agent.train(random_batch(agent, 4, obs=[[0.1], [0.2], [0.3], [0.4]], action=[0] * 4))
    asked = {"obs": [[0.45], [0.55], [0.45]], "action": [0, 0, 1]}
    assert agent.read("bonus", asked).tolist() == [0.5, 1, 1]


@pytest.mark.parametrize("loop", LOOPS)
def test_the_bonus_from_info(loop):
    def step(key, state, action):
        return state, state, 1.0, False, False, {"exploration_bonus": 0.25}

    env = dataclasses.replace(clock().compiled(), step=step)
    agent = small("DQN", env, bonus="info", bonus_scale=2, gamma=0, loop=loop)
    with agent.edit() as g:
        g.watch("td_target")
    assert fit(agent, 16)["td_target"] == 1.5 and (stored(agent)["reward"] == 1).all()


def test_distillation_error_falls_only_where_the_agent_has_been():
    agent = small("A2C", Table([0, 1], 0).compiled(), bonus="rnd", learning_rate=1e-3)
    before = agent.read("rnd_error", {"next_obs": [0, 1]})
    fit(agent, 3000)
    seen, unseen = agent.read("rnd_error", {"next_obs": [0, 1]}) / before
    assert seen < 0.01 and unseen > 0.2


@pytest.mark.slow
@pytest.mark.parametrize(("bonus", "scale"), [(None, 1), ("count", 0.3), ("rnd", 0.1)])
def test_a_sparse_chain_is_solved_with_a_bonus_and_not_without(bonus, scale):
    """One action of each state leads on, and the other back to the start."""
    n, onward = 24, np.random.default_rng(0).integers(2, size=24)
    right = onward[:, None] == np.arange(2)
    goal = right & (np.arange(n) == n - 1)[:, None]
    table = Table(
        right * np.minimum(np.arange(n) + 1, n - 1)[:, None], 10.0 * goal, goal, limit=n + 4
    )
    options = {"net_arch": (), "learning_rate": 0.01, "n_envs": 8, "n_steps": 28, "batch_size": 224}
    options |= {"bonus": bonus, "bonus_scale": scale, "n_epochs": 4, "ent_coef": 0.02}
    many = agents.Population(agents.PPO, table.compiled(), range(6), **options)
    solved = [np.nanmax(history["episode_return"]) > 1 for history in fit(many, 60_000)]
    assert sum(solved) >= 4 if bonus else not any(solved), solved


def test_the_skill_reward_is_at_most_log_l_and_0_if_the_model_ignores_the_skill():
    agent = small("DADS", skill_samples=5)
    batch = random_batch(agent, 200)
    assign(agent, {"/dynamics/Dense/W": 30 * np.random.default_rng(0).normal(size=(5, 8))})
    assert np.log(5) - 1e-3 < agent.read("skill_reward", batch).max() <= np.log(5) + 1e-3
    assign(agent, {"/dynamics/Dense/W": np.eye(5, 8) * [[1], [1], [1], [0], [0]]})
    assert_allclose(agent.read("skill_reward", batch), 0, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("loop", LOOPS)
def test_a_skill_is_held_for_its_horizon(loop):
    env = clock(6, actions=UNIT).env(loop)
    agent = small(
        "DADS", env, skill_horizon=3, learning_starts=99, discrete_skills=True, skill_size=50
    )
    fit(agent, 12)
    skills = stored(agent)["recorded.skill"].argmax(1).reshape(4, 3)
    assert (skills == skills[:, :1]).all() and len(set(skills[:, 0])) > 2


@pytest.mark.slow
def test_a_skill_can_be_decoded_from_the_displacement_only_after_training():
    def step(key, place, push):
        return place + 0.1 * push, place + 0.1 * push, 0.0, False

    env = agents.JaxEnv(
        reset=lambda key: (jnp.zeros(1),) * 2,
        step=step,
        observation_space=UNIT,
        action_space=UNIT,
        max_episode_steps=8,
    )
    options = {
        "n_envs": 4,
        "batch_size": 64,
        "learning_rate": 3e-3,
        "buffer_size": 2000,
        "gamma": 0.5,
    }
    agent = small("DADS", env, net_arch=(16,), discrete_skills=True, **options)

    def accuracy():
        skills, place = np.arange(400) % 2, np.zeros((400, 1))
        for _ in range(8):
            place += 0.1 * agent.act(place, state=agent.with_skill(np.eye(2)[skills]))
        return abs(((place[:, 0] > np.median(place)) == skills).mean() - 0.5) + 0.5

    # Random weights on the skill would tell it already, with an accuracy of up to ¾.
    assign(agent, {"/actor/Dense/W": weights(agent)["/actor/Dense/W"] * [[1], [0], [0]]})
    assert accuracy() < 0.6  # chance, and four deviations of 400 guesses
    fit(agent, 6000)
    assert accuracy() > 0.95
