"""What crosses between devices, read off the programs that XLA has compiled."""

import math
import re

import numpy as np
import pytest

import agents
from games import RELAY, SHIFTS
from helpers import ALL, fit, population, small, small_options, weights
from worlds import Walk, screen

pytestmark = pytest.mark.devices
slow = pytest.mark.slow
_COLLECTIVE = (
    r"= (.*?) (all-reduce|all-gather|all-to-all|collective-\w+|reduce-scatter)(?:-start)?\("
)


def traffic(programs):
    """The kind and the number of elements of each collective, sorted."""
    found = []
    for program in programs:
        for shapes, kind in re.findall(_COLLECTIVE, program.compile().as_text()):
            sizes = re.findall(r"\w\[([\d,]*)\]", shapes)
            found += [(kind, math.prod(map(int, filter(None, x.split(","))))) for x in sizes]
    programs.clear()
    return sorted(found)


def sized(name, scale, options):
    sizes = {"n_envs": 8 * scale, "devices": 4}
    sizes |= {"batch_size": 16 * scale} if "batch_size" in ALL[name] else {}
    return options | sizes | ({"buffer_size": 400 * scale} if "buffer_size" in ALL[name] else {})


NORMALISED = {"normalize_obs": True, "normalize_reward": True}
MEMORY = {"recurrent": "gru", "recurrent_size": 4}
CASES = [
    ("PPO", None, NORMALISED),
    pytest.param("DQN", None, {"prioritized": True, "n_steps": 3}, marks=slow),
    pytest.param("PPO", None, NORMALISED | MEMORY | {"loop": "host"}, marks=slow),
    pytest.param("PPO", screen((36, 36)), {"frame_stack": 2}, marks=slow),
    pytest.param(
        "DQN", screen((36, 36)), {"frame_stack": 2, "edits": ["random_shift"]}, marks=slow
    ),
    pytest.param("DQN", Walk().compiled(), {"hindsight": "future"}, marks=slow),
    pytest.param("SAC", None, MEMORY | {"sequence_length": 3, "burn_in": 2}, marks=slow),
    pytest.param("A2C", None, {"bonus": "rnd", "next_action_coef": 0.1}, marks=slow),
    *(
        pytest.param(name, None, {"max_episode_steps": 20}, marks=slow)
        for name in (
            "REINFORCE",
            "TRPO",
            "PQN",
            "Rainbow",
            "IQN",
            "TD3",
            "TQC",
            "CrossQ",
            "CQL",
            "DADS",
        )
    ),
]


@pytest.mark.parametrize(("name", "env", "options"), CASES)
def test_what_crosses_does_not_grow_with_the_rollout_the_batch_or_the_buffer(
    name, env, options, lowered
):
    found = []
    for scale in (1, 3):
        fit(agent := small(name, env, **sized(name, scale, options)), 1)
        found.append(traffic(lowered))
    assert found[0] == found[1]
    reduced = sum(size for kind, size in found[0] if kind == "all-reduce")
    # The gradient of a noisy layer's sigma follows from that of its mean.
    trained = sum(x.size for path, x in weights(agent).items() if "sigma" not in path)
    assert reduced >= 0.9 * trained or options.get("bonus")


@slow
@pytest.mark.parametrize(("name", "env"), [("PPO", SHIFTS), ("TD3", RELAY), ("DQN", None)])
def test_nor_does_it_for_a_team_or_a_population(name, env, lowered):
    found = []
    for scale in (1, 3):
        how = sized(name, scale, {})
        if env is None:
            fit(population(name, [0, 1], **how), 1)
        else:
            how = small_options(name, share=True, central_critic=True, **how)
            fit(agents.Team(env, getattr(agents, name), **how), 1)
        found.append(traffic(lowered))
    assert found[0] == found[1] != []


@slow
def test_this_check_sees_a_rollout_that_crosses(lowered):
    found = []
    for scale in (1, 3):
        agent = small("A2C", **sized("A2C", scale, {}))
        with agent.edit() as g:
            g.replace("advantage", g["advantage"][::-1])
        fit(agent, 1)
        found.append(np.sum([size for _, size in traffic(lowered)]))
    assert found[1] > found[0]
