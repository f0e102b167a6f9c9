import dataclasses

import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

import agents
from helpers import actions_for, drawn, fit, population, same, small, state, stored
from worlds import LOOPS, Walk

# From step t of 3, "future" picks that step's own outcome with the probability 1 / (3 − t).
SHARES = {"future": 22 / 45, "final": 0.8 / 3, "episode": 0.8 / 3}


def goals(agent, count=4000):
    """Of a batch's first rows: where each got to, the goal that it is given, and all its fields."""
    batch = drawn(agent, count)[2]
    assert (batch["obs.desired_goal"] == batch["next_obs.desired_goal"]).all()
    return batch["next_obs.achieved_goal"][0, :, 0], batch["obs.desired_goal"][0, :, 0], batch


def watching_rewards(agent):
    with agent.edit() as g:
        g.watch("succeeds", g["reward"])
    return agent


@pytest.mark.parametrize(
    ("name", "loop"),
    [
        pytest.param(name, loop, marks=[pytest.mark.slow] * (name != "DQN"))
        for name in ("DQN", "DDPG", "TD3", "SAC")
        for loop in LOOPS
    ],
)
def test_22_of_45_rows_succeed(name, loop):
    options = {"hindsight": "future", "batch_size": 64, "n_envs": 2, "train_freq": 1}
    agent = watching_rewards(small(name, Walk(actions_for(name)).env(loop), **options))
    history = fit(agent, 600)
    assert history["succeeds"][-1] == pytest.approx(22 / 45, abs=0.015)
    assert agent.loop == loop and history["episode_return"][-1] == 0
    assert not stored(agent)["reward"].any() and (stored(agent)["obs.desired_goal"] == -1).all()


@pytest.mark.slow
def test_dads_gets_the_new_goals():
    agent = small("DADS", Walk(actions_for("DADS")).compiled(), hindsight="future")
    fit(agent, 90)
    assert goals(agent)[2]["reward"].mean() == pytest.approx(22 / 45, abs=0.03)


@pytest.mark.parametrize("strategy", SHARES)
def test_a_goal_is_of_the_rows_own_whole_episode(strategy):
    # The ring has wrapped in the middle of an episode, and the newest are under way.
    options = {"n_envs": 2, "train_freq": 5, "buffer_size": 46, "learning_starts": 999}
    agent = small("DQN", Walk().host, hindsight=strategy, **options)
    fit(agent, 100)
    reached, goal, batch = goals(agent)
    swapped = goal != -1
    assert swapped.mean() == pytest.approx(0.8, abs=1e-3)
    assert (goal // 10 == reached // 10)[swapped].all()
    assert (batch["reward"][0] == (goal == reached)).all()
    assert batch["reward"].mean() == pytest.approx(SHARES[strategy], abs=0.03)
    pairs = set(zip(reached[swapped] % 10, goal[swapped] % 10, strict=True))
    allowed = {"future": lambda t, g: g >= t, "final": lambda t, g: g == 3}.get(strategy, max)
    assert pairs == {(t, g) for t in (1, 2, 3) for g in (1, 2, 3) if allowed(t, g)}
    episodes, rows = np.unique(stored(agent)["next_obs.achieved_goal"] // 10, return_counts=True)
    assert set(reached // 10) == set(episodes[rows == 3]) != set(episodes)


@pytest.mark.slow
@pytest.mark.parametrize("loop", LOOPS)
def test_a_reached_goal_ends_the_episode_and_cuts_an_n_step_return(loop):
    options = {"n_steps": 3, "prioritized": True, "gamma": 0.5, "n_sampled_goal": 1}
    agent = small(
        "DQN", Walk(ends=True).env(loop), hindsight="final", learning_rate=0, net_arch=(), **options
    )
    for path, variable in agent.graph.state.items():
        if "/critic/" in path:
            variable.update(np.zeros(variable.shape))
    with agent.edit() as g:
        step, swapped = g["next_obs"]["achieved_goal"][:, 0] % 10, g["obs"]["desired_goal"] != -1
        right = swapped[:, 0] * 0.5 ** (3 - step)
        g.watch("wrong", abs(g["td_target"] - right))
        g.watch("td_target")
    history = fit(agent, 240)
    assert history["wrong"] == 0 and history["td_target"] > 0.2
    reached, goal, batch = goals(agent)
    assert (batch["terminated"][0] == (goal == reached)).all() and (goal != -1).mean() == 0.5
    # Priorities come from the errors under the new goals, which only the swapped rows have.
    assert np.ptp(state(agent)["/replay/priorities/sums"].ravel()[:200]) > 0.9


def test_an_end_that_the_old_goal_caused_is_no_end_under_the_new_one():
    rows = {
        "obs": {"achieved_goal": [[0.0], [1], [5]], "desired_goal": [[2.0], [2], [9]]},
        "next_obs": {"achieved_goal": [[1.0], [2], [6]], "desired_goal": [[2.0], [2], [9]]},
        "action": [0, 1, 0],
        "reward": [0, 1, 0],
        "terminated": [0, 1, 1],  # the last row fell off a cliff
    }
    data = agents.Dataset(rows, compute_reward=Walk.reached, compute_terminated=Walk.reached)
    agent = agents.DQN(data, net_arch=(), hindsight="episode")
    fit(agent, 1)
    reached, goal, batch = goals(agent, 500)
    ends = (batch[name][0] for name in ("terminated", "truncated"))
    assert set(zip(reached, goal, *ends, strict=True)) == {
        (1, 1, True, False),
        (1, 2, False, False),
        (2, 1, False, True),
        (2, 2, True, False),
        (6, 6, True, False),
        (6, 9, True, False),
    }


def test_new_goals_are_normalised_and_stacked_as_real_ones_are():
    agent = small("DQN", Walk().host, hindsight="final", normalize_obs=True, frame_stack=3)
    fit(agent, 60)
    reached, goal, batch = goals(agent, 200)
    before = np.arange(2, 0, -1) < reached[:, None] % 10
    assert (batch["memory.obs.desired_goal"][0, ..., 0] == before * goal[:, None]).all()
    assert np.abs(goal).max() > 1000  # raw, so the normaliser comes afterwards


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.slow
def test_a_population_with_hindsight_trains_as_its_lone_members(loop):
    options = {"hindsight": "future", "prioritized": True, "n_steps": 2, "learning_rate": 0}
    many = watching_rewards(population("DQN", (1, 2), Walk().env(loop), **options))
    lone = watching_rewards(small("DQN", Walk().env(loop), 2, **options))
    assert fit(many, 60)[1]["succeeds"] == pytest.approx(fit(lone, 60)["succeeds"], rel=1e-3)
    assert lone.history["succeeds"] > 0.2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*pays 0.0 where")
@pytest.mark.parametrize("loop", LOOPS)
def test_compute_reward_gets_the_named_keys_of_info(loop):
    class Tolled(Walk):
        @staticmethod
        def reached(achieved, desired, info):
            return (achieved == desired).all() - info["toll"]  # for one goal, not for a batch

    agent = small("DQN", Tolled().env(loop), hindsight="final", hindsight_info=["toll"])
    fit(agent, 30)
    reached, goal, batch = goals(agent, 200)
    assert (batch["reward"][0] == (goal != -1) * ((goal == reached) - 2)).all()
    if loop == "host":
        with pytest.raises(agents.EnvError, match="hindsight_info"):
            fit(agent := small("DQN", Tolled().host, hindsight="final"), 30)
        assert all(np.isfinite(x).all() for x in state(agent).values())


@pytest.mark.slow
def test_episodes_are_found_again_after_a_load_at_another_size(tmp_path):
    agent = small("DQN", env := Walk().compiled(), hindsight="future", n_envs=2, buffer_size=50)
    fit(agent, 88)
    agent.save(tmp_path)
    for options in ({"buffer_size": 21}, {"buffer_size": 300, "n_envs": 3}):
        fit(loaded := agents.load(tmp_path, env, **options), 1)
        reached, goal, _ = goals(loaded)
        assert ((goal // 10 == reached // 10) & (goal >= reached))[goal != -1].all()
        assert (goal != -1).mean() == pytest.approx(0.8, abs=1e-3)
    fit(loaded := agents.load(tmp_path, env), 40)
    fit(agent, 40)
    assert same(state(loaded), state(agent))


def test_a_wrapper_that_changes_the_rewards_gets_a_warning():
    with pytest.warns(UserWarning, match="pays -1.0 where its compute_reward gives"):
        small("DQN", lambda: TransformReward(Walk().host(), lambda r: r - 1), hindsight="final")


def test_an_agent_that_was_loaded_without_its_env_acts_and_does_not_learn(tmp_path):
    fit(agent := small("DQN", Walk().host, hindsight="final"), 12)
    agent.save(tmp_path)
    before = state(loaded := agents.load(tmp_path))
    with pytest.raises(ValueError, match="loaded without it"):
        loaded.update(5)
    assert same(before, state(loaded))
    assert loaded.act(Walk.observe(1), True) == agent.act(Walk.observe(1), True)


def rewardless():
    env = Walk().host()
    del env.unwrapped.compute_reward
    return env


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {}, "achieved_goal and desired_goal"),
        (rewardless, {}, "needs compute_reward"),
        (dataclasses.replace(Walk().compiled(), compute_reward=None), {}, "needs compute_reward"),
        (Walk().host, {"buffer_size": 2, "train_freq": 1}, "buffer_size of 3"),
        (Walk().host, {"hindsight": "past"}, "future"),
        (Walk().host, {"hindsight": None, "n_sampled_goal": 2}, "only with hindsight"),
    ],
)
def test_what_hindsight_cannot_work_with_is_refused(env, options, message):
    with pytest.raises(ValueError, match=message):
        fit(small("DQN", env, **{"hindsight": "future"} | options), 4)
