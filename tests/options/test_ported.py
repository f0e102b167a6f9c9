"""The options that Stable-Baselines3's settings need, each against a value worked out apart."""

import math

import jax
import numpy as np
import pytest
from gymnasium import spaces

from helpers import assign, fit, random_batch, small, stored, weights
from worlds import UNIT, Scripted

GRID = spaces.Box(0, 1, (1, 4, 4))


def env(observations=UNIT, actions=UNIT):
    obs = np.full(observations.shape, 0.5, "float32")
    return Scripted([(obs, 1.0, False, False, {})], obs, observations, actions)


def convolving(agent):
    return {path.split("/")[1] for path, x in weights(agent).items() if x.ndim == 4}


def test_networks_that_are_trained_together_share_a_cnn():
    assert convolving(small("SAC", env(GRID))) == {"actor", "critic", "critic_2"}
    assert convolving(small("SAC", env(GRID), share_cnn=True)) == {"actor", "critic"}
    agent = small("A2C", env(GRID), share_cnn=True, net_arch=(), cnn_features=5)
    batch = {"obs": np.random.default_rng(0).random((2, 1, 4, 4))}
    assert convolving(agent) == {"actor"} and agent.read("features", batch).shape == (2, 5)
    assert (agent.read("features", batch) == agent.read("critic_features", batch)).all()
    assert not convolving(small("A2C", env(GRID), cnn="none"))
    with pytest.warns(UserWarning, match="share_cnn has no effect"):
        small("DQN", env(GRID, spaces.Discrete(2)), share_cnn=True)
    with pytest.raises(ValueError, match="cnn_features has an effect only with a CNN"):
        small("A2C", cnn_features=5)


def test_a_cell_may_come_before_the_hidden_layers():
    agent = small("A2C", recurrent="gru", recurrent_size=3, recurrent_first=True, net_arch=(5,))
    shapes = [x.shape for x in weights(agent, "/actor").values() if x.ndim == 2]
    assert shapes == [(4, 9), (3, 9), (3, 5), (5, 2)]


def test_a_cell_cannot_come_first_in_a_users_function():
    with pytest.raises(ValueError, match="cell into the function that is given as actor="):
        small("A2C", recurrent="gru", recurrent_first=True, actor=lambda x: x)


def test_exact_gelu():
    agent = small("A2C", env(), activation="exact_gelu", net_arch=(1,))
    assign(agent, {path: 1.0 * (x.ndim > 1) for path, x in weights(agent).items()})
    assert agent.value([2.7]) == pytest.approx(1.35 * (1 + math.erf(2.7 / 2**0.5)), abs=1e-6)


@pytest.mark.parametrize(("start", "scale"), [(-1, math.exp(-1)), (2, 1 + math.log(3))])
def test_expln_slows_the_growth_of_the_noise(start, scale):
    agent = small("A2C", env(), use_sde=True, use_expln=True, log_std_init=start, net_arch=())
    assert np.exp(agent.read("log_std", {"obs": [[0.5]]})) == pytest.approx(0.5 * scale, 1e-4)


def test_sac_clips_its_mean_and_may_use_its_noise_from_the_start():
    quiet = {"use_sde": True, "log_std_init": -20, "learning_starts": 99}
    agent = small("SAC", env(), clip_mean=0.25, use_sde_at_warmup=True, **quiet)
    assign(agent, {"/actor/head/b": 5})
    fit(agent, 4)
    assert np.allclose(stored(agent)["action"], math.tanh(0.25), atol=1e-2)
    assert agent.act([0.5], True) == pytest.approx(math.tanh(0.25))


def test_rms_prop_like_tensorflows_starts_from_squares_of_one():
    options = {"max_grad_norm": None, "learning_rate": 0.5}
    plain = small("A2C", optimizer="sgd", **options)
    theirs = small("A2C", rms_prop_like_tf=True, rms_prop_eps=0.1, **options)
    before, batch = weights(plain), random_batch(plain)
    plain.train(batch), theirs.train(batch)
    slope = jax.tree.map(lambda a, b: (a - b) / 0.5, before, weights(plain))
    for path, g in slope.items():
        step = 0.5 * g / np.sqrt(0.99 + 0.01 * g**2 + 0.1)
        np.testing.assert_allclose(weights(theirs)[path], before[path] - step, atol=1e-5)


def test_an_averaged_kl_is_a_summed_one_with_its_limits_times_the_elements():
    wide = spaces.Box(-1, 1, (3,))
    mean = small("TRPO", env(actions=wide), average_kl=True, target_kl=0.01, cg_damping=0.1)
    total = small("TRPO", env(actions=wide), target_kl=0.03, cg_damping=0.3)
    before, batch = weights(mean, "/actor"), random_batch(mean)
    mean.train(batch), total.train(batch)
    for path, x in weights(mean, "/actor").items():
        assert (x != before[path]).any() and np.allclose(x, weights(total)[path], atol=1e-4)


def test_a_kl_of_discrete_actions_has_nothing_to_average():
    with pytest.raises(ValueError, match="only with Box actions"):
        small("TRPO", average_kl=True)
