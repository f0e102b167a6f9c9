import numpy as np
import pytest
from pettingzoo.classic import rps_v2

import agents
import symgraph.tensor as T
from helpers import SMALL, fit, same, state, stored


def make():
    return rps_v2.parallel_env(max_cycles=5)


def test_each_actor_learns_from_its_own_transitions(tmp_path):
    algorithms = {
        "player_0": (agents.DQN, SMALL["DQN"] | {"buffer_size": 600, "gamma": 0}),
        "player_1": (agents.A2C, {}),
    }

    def build():
        team = agents.Team(make, algorithms, net_arch=(8,), learning_rate=0.02)
        with team["player_1"].edit() as g:  # always rock
            g.replace("logits", 0 * g["logits"] + T.array([[30.0, 0, 0]]))
        return team

    team = build()
    histories = fit(team, 600, log_every=200)
    rows = stored(team["player_0"])
    assert (rows["reward"] == np.array([0, 1, -1])[rows["action"]]).all() and len(
        rows["reward"]
    ) == 600
    assert rows["truncated"].tolist() == [0, 0, 0, 0, 1] * 120
    assert (
        histories["player_0"]["episode_return"] == -histories["player_1"]["episode_return"]
    ).all()
    before = state(team["player_0"])
    assert {name: x.mean for name, x in team.evaluate(3).items()} == {"player_0": 5, "player_1": -5}
    team.save(tmp_path)
    again = build()
    again.restore(tmp_path)
    assert same(before, state(again["player_0"])) and again["player_1"].steps == 600


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((rps_v2.env, agents.A2C), {}, "ParallelEnv"),
        ((make, {"player_0": agents.A2C}), {}, "player_1"),
        ((make, agents.A2C), {"n_envs": 2}, "takes no n_envs"),
    ],
)
def test_bad_teams(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        agents.Team(*arguments, **options)
