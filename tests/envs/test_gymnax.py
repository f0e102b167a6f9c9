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


def test_parameters_change_by_id_and_with_no_compiling(cli):
    agent = small("DDPG", "gymnax:pendulum-v1", env_kwargs={"g": 0}, learning_starts=99)
    assert agent.env_params["g"] == 0 and "max_steps_in_episode" not in agent.env_params
    fit(agent, 2)
    compiled, agent.env_params = agent.compilations, agent.env_params | {"g": 4.5}
    fit(agent, 2)
    rows, gravity = stored(agent), np.array([0, 0, 4.5, 4.5])
    push = 1.5 * gravity * rows["obs"][:, 1] + 3 * rows["action"][:, 0]
    assert np.allclose(rows["next_obs"][:, 2], rows["obs"][:, 2] + 0.05 * push, atol=1e-5)
    assert agent.compilations == compiled
    agent.save("saved")
    assert agents.load("saved").env_params["g"] == 4.5 and cli("evaluate saved --episodes 1")


@pytest.mark.slow
def test_an_id_serves_wherever_an_env_does(cli):
    env, flags = "gymnax:Freeway-MinAtar", "--n-steps 4 --max-episode-steps 3 --eval-episodes 1"
    printed = cli(f"train a2c {env} {flags} --steps 8 --seeds 2 --out run")
    assert "the preset for MinAtar" in printed and "(compiled loop" in printed
    assert cli("compare run") and cli(f"graph dqn {env} --buffer-size 9")
    swing = "gymnax:Pendulum-v1"
    assert cli(f"train a2c Pendulum-v1 --no-preset {flags} --steps 8 --eval-env {swing}")
    assert "(host loop" in cli(f"train a2c {swing} --no-preset {flags} --steps 8 --workers 1")
