"""The options that only real draws show, for each algorithm that has them."""

import numpy as np
import pytest
from cases import options_of
from gymnasium import spaces
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from helpers import SMALL, assign, small, weights
from worlds import Table


def having(option):
    """The first is part of the quick tests."""
    names = [name for name in SMALL if option in options_of(name)]
    marked = [pytest.param(name, marks=pytest.mark.slow) for name in names[1:]]
    return pytest.mark.parametrize("name", [names[0], *marked])


def in_one_state(name, **options):
    shown = {"demonstrations": {"obs": [0]}} if "demonstrations" in options_of(name) else {}
    env = Table([0], 0, limit=9, actions=spaces.Box(-2, 6, (1,)))
    return small(name, env.host, **shown, **options)


@having("ortho_init")
@pytest.mark.parametrize("orthogonal", [True, False])
def test_first_weights(name, orthogonal):
    agent = small(name, net_arch=(40, 40), ortho_init=orthogonal)
    found = weights(agent, ("/actor/", "/critic/"))
    for path, W in found.items():
        if not path.endswith("/W"):
            continue
        b, limit = found[path.removesuffix("W") + "b"], len(W) ** -0.5
        if orthogonal:
            gain = 2**0.5 if "Dense" in path else 0.01 if path.startswith("/actor/") else 1
            assert_allclose(np.linalg.svd(W, compute_uv=False), gain, rtol=1e-4, err_msg=path)
            assert not b.any()
        else:
            drawn = np.append(W, b)
            assert stats.kstest(drawn, stats.uniform(-limit, 2 * limit).cdf).pvalue > 1e-4, path
            assert abs(drawn).max() <= limit and b.all()


@having("distribution")
def test_a_beta_has_its_mode_at_the_tanh_of_the_mean(name):
    """With σ = ½, α + β − 2 is 2 / σ² = 8."""
    agent = in_one_state(name, distribution="beta")
    assign(agent, dict.fromkeys(weights(agent, "/actor/"), 0) | {"/actor/head/b": 0.4})
    spread = "/actor/log_std" if "/actor/log_std" in weights(agent) else "/actor/log_std_head/b"
    assign(agent, {spread: np.log(0.5)})
    expected = stats.beta(1 + 8 * expit(0.8), 1 + 8 * expit(-0.8), loc=-2, scale=8)
    assert stats.kstest(agent.act(np.zeros(5000, int))[:, 0], expected.cdf).statistic < 0.03
    assert agent.act(0, deterministic=True) == pytest.approx(2 + 4 * np.tanh(0.4))


@having("sde_sample_freq")
def test_lasting_noise_is_drawn_at_its_frequency(name):
    agent = in_one_state(name, use_sde=True, sde_sample_freq=3, log_std_init=-3)
    assign(agent, {"/actor/Dense/W": 0, "/actor/Dense/b": 1, "/actor/head/W": 0})
    actions = [agent.act(0, episode_start=step == 0)[0] for step in range(9)]
    assert np.flatnonzero(np.diff(actions)).tolist() == [2, 5]
