"""Variable paths, first draws and short seeded runs, as release 79c3063 gave them.

Paths are the checkpoint format and seed the random streams, so none may change in passing. For a
new case, or a result that was corrected on purpose: `PYTHONPATH=tests python THIS_FILE CASE ...`.
"""

import sys

import conftest  # noqa: F401  # the same XLA flags when this file is run to record
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pettingzoo.classic import rps_v2

import agents
from helpers import ROOT, SMALL, fit, small, some_slow, state
from worlds import LOOPS, chain, screen

FOLDER = ROOT / "tests/fixtures/pinned"
COMMON = {"n_envs": 2, "total_steps": 64, "device": "cpu"}
VARIANTS = {name: (name, {}) for name in SMALL} | {
    "DQN-priorities": ("DQN", {"prioritized": True, "n_steps": 3, "bonus": "rnd"}),
    "DQN-frames": ("DQN", {"env": screen((32, 32)), "frame_stack": 2, "buffer_size": 40}),
    "SAC-trace": ("SAC", {"td_lambda": 0.5, "normalize_obs": True, "normalize_reward": True}),
    "TD3-noise": ("TD3", {"noise": "ou", "noise_decay": 0.9, "max_episode_steps": 5}),
    "PPO-memory": ("PPO", {"recurrent": "gru", "target_kl": 0.01, "next_action_coef": 0.5}),
}


def prefixed(prefix, arrays):
    return {f"{prefix}{path}": x for path, x in arrays.items()}


def lone(variant, loop):
    name, options = VARIANTS[variant]
    if "env" in options:
        options = options | {"critic": lambda x: x[:, :, 0, 0]}
    agent = small(name, seed=7, loop=loop, **COMMON | options)
    first = {path: x for path, x in state(agent).items() if not path.startswith("/replay/f")}
    space = agent.observation_space
    draws = [agent.act(np.ones((16, *space.shape), space.dtype)) for _ in range(2)]
    fit(agent, 64)
    return prefixed("first", first) | {"draws": np.array(draws)} | prefixed("last", state(agent))


def population(loop):
    options = SMALL["DQN"] | COMMON | {"net_arch": (8,), "gamma": [0.5, 0.9], "loop": loop}
    many = agents.Population(agents.DQN, "CartPole-v1", [3, 4], **options)
    fit(many, 64)
    return prefixed("0", state(many[0])) | prefixed("1", state(many[1]))


def team():
    algorithms = {"player_0": (agents.DQN, SMALL["DQN"]), "player_1": agents.A2C}
    actors = agents.Team(lambda: rps_v2.parallel_env(max_cycles=5), algorithms, 3, net_arch=(8,))
    fit(actors, 40)
    return {f"{name}{path}": x for name in actors for path, x in state(actors[name]).items()}


def recorded():
    shown = small("A2C", chain().host).record(20, deterministic=False)
    agent = small("DQN", chain().host, prioritized=True, n_steps=2, device="cpu")
    agent.imitate(shown, 5, batch_size=8)
    agent.add_transitions(shown)
    agent.update(20)
    return state(agent)


CASES = {
    f"{variant}-{loop}": lambda variant=variant, loop=loop: lone(variant, loop)
    for variant in VARIANTS
    for loop in LOOPS
    if (variant, loop) != ("DQN-frames", "compiled")
}
CASES |= {f"Population-{loop}": lambda loop=loop: population(loop) for loop in LOOPS}
CASES |= {"Team": team, "recorded": recorded}


@pytest.mark.parametrize("case", some_slow(CASES, every=3))
def test_a_seeded_run_has_the_pinned_paths_draws_and_weights(case):
    with np.load(FOLDER / f"{case}.npz") as file:
        pinned = dict(file)
    found = CASES[case]()
    assert sorted(found) == sorted(pinned)
    for path, x in pinned.items():
        assert (found[path].shape, found[path].dtype) == (x.shape, x.dtype), path
        if x.dtype.kind == "f":  # another processor rounds otherwise
            assert_allclose(found[path], x, rtol=1e-3, atol=2e-5, err_msg=path)
        else:
            assert (found[path] == x).all(), path


if __name__ == "__main__":
    for case in sys.argv[1:] or [x for x in CASES if not (FOLDER / f"{x}.npz").exists()]:
        np.savez_compressed(FOLDER / f"{case}.npz", **CASES[case]())
