import numpy as np
import pytest

import agents
from helpers import fit, small, stored

pytest.importorskip("gymnax", reason="no gymnax extra")


def test_time_limits_are_told_from_terminal_states():
    import gymnax

    env, params = gymnax.make("CartPole-v1")
    adapted = agents.envs.from_gymnax(env, params.replace(max_steps_in_episode=15))
    agent = small("DQN", adapted, learning_starts=999, buffer_size=400)
    fit(agent, 400)
    rows = stored(agent)
    fallen = (abs(rows["next_obs"][:, [0, 2]]) > [2.4, 0.20944]).any(1)
    assert (rows["terminated"] == fallen).all() and fallen.any() and agent.loop == "compiled"
    ends = np.flatnonzero(fallen | rows["truncated"])
    assert (rows["truncated"][ends] == (np.diff(ends, prepend=-1) == 15)).all()
    assert (rows["truncated"] & ~fallen).any() and agent.evaluate(5).lengths.max() <= 15


def test_an_id_and_a_box():
    assert fit(small("A2C", agents.envs.from_gymnax("Pendulum-v1")), 200)["episode_length"] == 200
