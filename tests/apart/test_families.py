"""The real envs of the families that need MuJoCo, and ids that import their own packages."""

import importlib.util
import json

import pytest

from helpers import python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.apart,
    pytest.mark.skipif(
        not importlib.util.find_spec("gymnasium_robotics"),
        reason="not the environment of tests/apart",
    ),
]
ZOO = """
default: {n_timesteps: 8, policy: MlpPolicy, env_wrapper: minigrid.wrappers.FlatObsWrapper}
"""
PROGRAM = """
from agents.experiments.cli import main
flags = "--steps 8 --net-arch 4 --max-episode-steps 4 --eval-episodes 1 --no-cache"
assert not main(f"train a2c Walker2d-v5 {flags} --out walk".split())
assert not main(f"train sac FetchReach-v4 {flags} --learning-starts 4 --out reach".split())
assert not main(f"train a2c MiniGrid-Empty-5x5-v0 {flags} --config a2c.yml --out maze".split())
"""


def test_a_new_process_finds_each_env_and_its_preset(tmp_path):
    (tmp_path / "a2c.yml").write_text(ZOO)
    printed = python(PROGRAM, cwd=tmp_path)
    assert "the preset for MuJoCo" in printed and "the preset for goal tasks" in printed
    walk, reach, maze = (
        json.loads((tmp_path / x / "config.json").read_text()) for x in ("walk", "reach", "maze")
    )
    assert walk["normalize_obs"] and reach["hindsight"] == "future"
    assert maze["wrappers"][0]["name"] == "minigrid.wrappers:FlatObsWrapper"
    load = "import agents; print(agents.load('maze').evaluate(1).lengths)"
    assert "[4]" in python(load, cwd=tmp_path)
