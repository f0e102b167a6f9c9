"""A short `fit` gives the actions and weights that `on_paper` works out for its options."""

import gymnasium as gym
import numpy as np
import pytest
from cases import cases
from gymnasium import spaces

import agents
import symgraph.tensor as T
from agents.options.option import describe
from helpers import SMALL, assign, fit, state, weights
from on_paper import ALGORITHMS, draws

STEPS, TOLERANCE = 36, 5e-5


class Noise(gym.Env):
    """Random observations, rewards and ends, whatever the seed. It keeps the actions."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self, box, index):
        self.action_space = spaces.Box(-1, 1, (2,)) if box else spaces.Discrete(3)
        self.rng, self.got = np.random.default_rng(index), []

    def reset(self, *, seed=None, options=None):
        return self.rng.normal(size=3).astype("float32"), {}

    def step(self, action):
        self.got.append(np.array(action))
        reward, end, bonus = self.rng.normal(), self.rng.random() < 0.2, self.rng.uniform(-1, 3)
        return self.reset()[0], reward, end, False, {"exploration_bonus": bonus}


@pytest.fixture
def fixed_draws(monkeypatch):
    def normal(shape=(), *_, **__):
        zeros = T.zeros(shape)
        return zeros + T.asarray(draws.normal(zeros.shape[1:]), "float32")[None]

    def uniform(shape, minval=0.0, maxval=1.0):
        return draws.uniform(shape, minval, maxval, T).astype("float32")

    def categorical(logits, *_, **__):
        return draws.choice(T.softmax(logits), T.shape(logits)[0], T)

    for f in (normal, uniform, categorical):
        monkeypatch.setattr(T.random, f.__name__, f)
    monkeypatch.setattr(T.random, "randint", lambda shape, _, n: draws.integers(shape[0], n, T))
    monkeypatch.setattr(T.random, "permutation", lambda rows: draws.order(rows, T))


def learned(agent):
    copies = state(agent, "/target/")
    return weights(agent) | {path: x for path, x in copies.items() if x.dtype.kind == "f"}


def start(name, options, box):
    """An agent with random weights and targets, those, and the list that its envs will join."""
    envs, rng = [], np.random.default_rng(0)

    def make():
        envs.append(Noise(box, len(envs)))
        return envs[-1]

    agent = getattr(agents, name)(make, **options)
    envs.clear()  # of the one whose spaces it read
    first = {path: rng.normal(0.1, 0.4, x.shape) for path, x in learned(agent).items()}
    assign(agent, {k: x for k, x in first.items() if not k.endswith(("log_alpha", "log_std"))})
    return agent, first, envs


def worked_out(name, options, box, first):
    """What the run has come to after each round."""
    about = describe(getattr(agents, name).Config, fixed=True)
    options = {key: x.default for key, x in about.items()} | options
    return ALGORITHMS[name](first, options, [Noise(box, i) for i in range(2)], STEPS).rounds()


def gaps(found, expected):
    signed = {key: found[key] - x for key, x in expected.items()}
    if "/value_offset" in signed:
        # AVEC's bias has a gradient of 0, whose rounding Adam blows up. The offset takes that back.
        signed["/critic/head/b"] += signed.pop("/value_offset")
    return {key: np.max(abs(x)) for key, x in signed.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "case"),
    [
        pytest.param(name, case, marks=[pytest.mark.slow] * (case != "joint"))
        for name in SMALL
        for case in cases(name)
    ],
)
def test_a_run_is_as_worked_out(name, case, fixed_draws):
    options, box = cases(name)[case]
    agent, first, envs = start(name, options, box)
    logged = fit(agent, STEPS, log_every=STEPS).rows[-1]
    found = learned(agent) | logged | {"actions": np.array([env.got for env in envs])}
    *_, expected = worked_out(name, options, box, first)
    wrong = {key: f"{x:.1e}" for key, x in gaps(found, expected).items() if not x < TOLERANCE}
    assert not wrong, str(wrong)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_the_cases_would_notice_an_option_that_was_left_at_its_default(name):
    about = describe(getattr(agents, name).Config)
    unnoticed = {key for options, _ in cases(name).values() for key in options}
    for options, box in cases(name).values():
        first = start(name, options, box)[1]
        expected = list(worked_out(name, options, box, first)) if unnoticed & options.keys() else []
        for key in unnoticed & options.keys():
            changed = options | {key: about[key].default}
            if key == "demonstrations":  # it has no default
                changed[key] = {"obs": -options[key]["obs"]}
            if differs(worked_out(name, changed, box, first), expected):
                unnoticed.remove(key)
    assert unnoticed == set()


def differs(rounds, expected):
    for then in expected:
        try:
            found = next(rounds, {})
        except LookupError:  # it calls for other weights
            return True
        if any(
            np.shape(found.get(key)) != np.shape(x) or key not in found for key, x in then.items()
        ):
            return True
        if max(gaps(found, then).values()) > 10 * TOLERANCE:
            return True
    return False
