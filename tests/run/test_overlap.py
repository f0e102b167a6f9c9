"""Learning while a slow env steps gives exactly the run that waiting gives."""

import gymnasium as gym
import numpy as np
import pytest

from agents.base.agent import session_of
from agents.run.overlap import Overlap
from helpers import fit, same, small, state
from worlds import Scripted


def flicker():
    """Episodes of one step, whose frames soon write over those of the oldest rows."""
    rng, space = np.random.default_rng(0), gym.spaces.Box(0, 1, (256,))
    steps = [(np.float32(rng.random(256)), 1.0, i % 2 == 0, False, {}) for i in range(50)]
    return Scripted(steps, np.ones(256, "float32"), space)


@pytest.fixture
def early(monkeypatch):
    """Takes every network for wide and every env for slow. Lists each early call's updates."""
    monkeypatch.setattr("agents.run.host_calls.NARROW", 0)
    monkeypatch.setattr("agents.run.overlap._SLOW", -1)
    made, call = [], Overlap._early_call

    def noted(*args):
        made.append(int((found := call(*args))[0]))
        return found

    monkeypatch.setattr(Overlap, "_early_call", noted)
    return made


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SAC", {"learning_rate": "linear:1e-2,0"}),
        ("TD3", {"gradient_steps": 3, "n_envs": 2, "learning_starts": "ready"}),
        ("DQN", {"tau": 0.5, "gradient_steps": 2}),
        ("DQN", {"env": flicker, "train_freq": 2}),
    ],
)
def test_it_changes_no_bit_of_a_run(name, options, early, monkeypatch):
    monkeypatch.setattr("agents.parts.frames.FrameRing.slots_for", lambda *_: 77)

    def run():
        agent = small(name, loop="host", buffer_size=50, total_steps=240, **options)
        history = fit(agent)
        return state(agent), history["q_loss"]

    overlapped = run()
    assert set(early[len(early) // 2 :]) == set(range(options.get("gradient_steps", 1) + 1))
    monkeypatch.setattr("agents.run.overlap._SLOW", np.inf)
    assert same(overlapped[0], run()[0])
    monkeypatch.setattr("agents.run.host_calls.NARROW", np.inf)  # a round as one Step
    plain, losses = run()
    np.testing.assert_allclose(losses, overlapped[1], rtol=1e-4)
    for path, x in plain.items():
        np.testing.assert_allclose(overlapped[0][path], x, atol=1e-4, err_msg=path)


@pytest.mark.parametrize("option", [{"prioritized": True}, {"n_steps": 2}, {"normalize_obs": True}])
def test_what_depends_on_the_newest_rows_waits_for_them(option, early):
    assert fit(small("DQN", loop="host", **option), 40)["q_loss"] > 0 and not early


def test_an_env_may_call_its_agent_or_fail_while_it_learns(early):
    class Nosy(gym.Wrapper):
        def step(self, action):
            seen.append(agent.predict(np.zeros(3, "float32")))
            if len(seen) == 30:
                raise KeyError("broken")
            return super().step(action)

    seen, agent = [], small("DDPG", lambda: Nosy(gym.make("Pendulum-v1")), net_arch=(99, 99))
    with pytest.raises(KeyError, match="broken"):
        fit(agent, 50)
    assert agent.steps == 29 and any(early) and session_of(agent).overlap is None
    fit(agent, 10)
    assert agent.steps == state(agent)["/replay/cursor"][1] == 39
