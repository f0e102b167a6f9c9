"""Spaces, numbers and masks, and envs or runs that go wrong."""

import dataclasses

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from numpy.testing import assert_allclose

import agents
from helpers import assign, fit, random_batch, same, small, state, stored
from worlds import LOOPS, UNIT, Scripted, clock

GOOD = (np.zeros(1, "float32"), 0.0, False, False, {})


@pytest.mark.parametrize("name", ["A2C", "DQN", "SAC"])
def test_discrete_spaces_that_do_not_start_at_0(name):
    env = Scripted(
        [(5, 0.0, False, False, {})],
        None,
        spaces.Discrete(3, start=5),
        spaces.Discrete(3, start=-1),
    )
    agent = small(name, env)
    fit(agent, 64)
    assert set(map(int, env.got)) == {-1, 0, 1}
    assert agent.read("obs", {"obs": [5]}).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(
    ("name", "options"), [("A2C", {"log_std_init": 3}), ("DDPG", {"noise_std": 9}), ("SAC", {})]
)
def test_every_action_lies_in_its_box(name, options):
    space = spaces.Box(np.float32([0, -3, -1, 2]), np.float32([10, -1, -0.4, 2]))
    env = Scripted([GOOD], actions=space)
    agent = small(name, env, **options)
    fit(agent, 32)
    assign(agent, {"/actor/head/b": 99})
    assert all(map(space.contains, [*env.got, agent.act([0.0], deterministic=True)]))


@pytest.mark.parametrize(
    ("name", "space", "fitting"),
    [
        ("DDPG", spaces.Box(-np.inf, np.inf, (1,)), "PPO"),
        ("SAC", spaces.Box(0, np.inf, (1,)), "PPO"),
        ("DQN", UNIT, "SAC"),
    ],
)
def test_actions_that_an_algorithm_cannot_take_are_refused_naming_those_that_can(
    name, space, fitting
):
    with pytest.raises(ValueError, match=f"Use {fitting}"):
        small(name, Scripted([GOOD], actions=space))


def test_any_kind_of_number_from_the_env_makes_one_compilation():
    rewards = [1, 0.5, np.float64(0.5), np.int8(2), np.array([0.5]), np.float32(0.5)]
    steps = [(np.full(1, 0.5), reward, False, False, {}) for reward in rewards]
    agent = small("DQN", Scripted(steps, None, spaces.Box(-1, 1, (1,), np.float64)), train_freq=1)
    fit(agent, 1)
    before = agent.compilations
    fit(agent, 11)
    assert (
        stored(agent)["reward"].tolist() == [1, 0.5, 0.5, 2, 0.5, 0.5] * 2
        and agent.compilations == before
    )


def test_images_in_either_axis_order_look_the_same():
    image = np.random.default_rng(0).integers(256, size=(3, 6, 8), dtype="uint8")
    for given in (image, image.transpose(1, 2, 0)):
        agent = small("A2C", Scripted([(given,)], None, spaces.Box(0, 255, given.shape, np.uint8)))
        assert_allclose(agent.read("obs", {"obs": given[None]})[0], image / 255, atol=1e-6)
        assert agent.batch_spec["obs"].dtype == np.uint8


def test_the_order_of_a_dicts_keys_does_not_matter():
    pairs = [("b", spaces.Discrete(2)), ("a", UNIT)]
    made = [small("A2C", Scripted([({},)], None, spaces.Dict(x))) for x in (pairs, pairs[::-1])]
    assert made[0].value({"a": [0.5], "b": 1}) == made[1].value({"b": 1, "a": [0.5]})


def test_a_space_with_no_array_form_is_refused():
    with pytest.raises(ValueError, match=r"Text.*mission.*no fixed array form"):
        small("A2C", Scripted([({},)], None, spaces.Dict(mission=spaces.Text(5))))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ((GOOD[0], 0.0, False, {}), "old Gym API"),
        ((np.zeros(2), *GOOD[1:]), r"shape \(2,\)"),
        ((np.full(1, np.nan), *GOOD[1:]), "obs holds NaN"),
        ((GOOD[0], np.inf, *GOOD[2:]), "reward is inf"),
    ],
)
def test_a_broken_env_is_named_with_its_step_and_fit_can_be_called_again(bad, cause):
    env = Scripted([GOOD] * 10 + [bad] + [GOOD] * 20)
    agent = small("A2C", env)
    with pytest.raises(agents.EnvError, match=f"Scripted, step 11: .*{cause}"):
        fit(agent, 16)
    assert agent.steps == 8 and np.isfinite(fit(agent, 16)["value_loss"]).all()


def test_nan_from_a_jax_env_is_named_and_reaches_no_weight():
    def step(key, state, action):
        return state + 1, state * 0, jnp.where(state == 11, jnp.nan, 0), False

    agent = small("A2C", dataclasses.replace(clock(99).compiled(), step=step, name="Leaky"))
    with pytest.raises(agents.EnvError, match=r"Leaky, by step 16: .*NaN"):
        fit(agent, 16)
    assert np.isfinite(fit(agent, 8)["value_loss"]).all()


@pytest.mark.parametrize("loop", LOOPS)
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(loop, tmp_path):
    agent = small("A2C", "Pendulum-v1", loop=loop, learning_rate="piecewise:1e-3,0.3,1e38")
    with pytest.raises(agents.DivergenceError, match=r"(_loss|/actor/\S+) is not finite by step"):
        fit(agent, 80, run_dir=tmp_path, checkpoint_every=16)
    saved = agents.load(tmp_path)
    assert saved.steps == 16 and all(np.isfinite(x).all() for x in state(saved).values())
    with pytest.raises(agents.DivergenceError, match="restore"):
        fit(agent, 8, run_dir=tmp_path)
    agent.restore(tmp_path)
    assert same(state(agent, "/actor/"), state(saved, "/actor/"))


class Picky(gym.Env):
    """Only the action with the state's own number, and the next one, are legal."""

    action_space = observation_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.move()

    def step(self, action):
        assert (action - self.state) % 4 < 2
        obs, info = self.move()
        return obs, 0.0, self.np_random.random() < 0.2, self.np_random.random() < 0.2, info

    def move(self):
        self.state = self.np_random.integers(4)
        return self.state, {"action_mask": np.roll([1, 1, 0, 0], self.state)}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_masks_stay_with_their_observations_in_a_vector_env(mode):
    agent = small(
        "DQN", VectorWrapper(SyncVectorEnv([Picky] * 3, autoreset_mode=mode)), learning_starts=999
    )
    fit(agent, 120)
    rows = stored(agent)
    for name in ("obs", "next_obs"):
        assert (rows[f"{name}.action_mask"] == [np.roll([1, 1, 0, 0], x) for x in rows[name]]).all()


@pytest.mark.parametrize("double", [False, True])
def test_targets_bootstrap_from_legal_actions_only(double):
    agent = small("DQN", Picky, gamma=1, double=double)
    for scope in ("/critic/", "/target/critic/"):
        assign(agent, {f"{scope}head/W": 0, f"{scope}head/b": [1, 2, 3, 4]})
    masks = {"next_obs.action_mask": [[1, 1, 0, 0], [0, 0, 0, 0]]}
    batch = random_batch(agent, 2, reward=[0, 0], terminated=[0, 1], **masks)
    assert agent.read("td_target", batch).tolist() == [2, 0]
    assert agent.act(0, deterministic=True, action_mask=[1, 0, 1, 0]) == 2
    with pytest.warns(UserWarning, match="action_mask="):
        assert agent.act(0, deterministic=True) == 3


def test_a_masked_policy_scores_legal_actions_only():
    agent = small("PPO", Picky, recurrent="gru")
    assign(agent, {"/actor/head/W": 0})
    row = fit(agent, 8).rows[0]
    assert row["entropy"] == pytest.approx(np.log(2), abs=1e-4) and agent.evaluate(20).mean == 0
    assert "obs.action_mask" not in small("PPO", Picky, action_mask=False).batch_spec
