"""Ray probes cloud metadata addresses when it starts, so it runs where there is loopback alone."""

import importlib.util
import json
import os

import pytest

import agents
from helpers import ROOT, isolated, same, state

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="no ray extra"),
]

FRAGILE = """
import os, signal, sys, agents

class Fragile(agents.A2C):
    def evaluate(self, *args):
        marker = os.environ["MARKER"]
        if self.seed == 1 and "symgraph.driver" not in sys.modules and not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().evaluate(*args)
"""
DRIVER = """
from agents.experiments.cli import main
sys.modules["symgraph.driver"] = sys
common = "fragile:Fragile CartPole-v1 --steps 400 --net-arch 8 --n-steps 5"
common += " --eval-episodes 2 --no-cache"
for place, flags in (("here", ""), ("there", "--ray local")):
    assert not main(f"train {common} --seeds 2 --out {place} {flags}".split())
    assert not main(f"tune {common} --trials 2 --seeds 1 --out {place}-study {flags}".split())
    grid = "a2c,reinforce CartPole-v1,Acrobot-v1 --no-preset --steps 40 --net-arch 8 --n-steps 8"
    grid += " --eval-episodes 1 --no-cache --wrapper TimeLimit max_episode_steps=8"
    assert not main(f"train {grid} --out {place}-grid {flags}".split())
"""
CONNECTED = """
import ray
from agents.experiments import cluster
from agents.experiments.cli import main
line = "train a2c CartPole-v1 --steps 40 --eval-episodes 1 --no-cache --ray local"
ray.init("local", num_gpus=1, include_dashboard=False)
for gpu, expected in ((True, 1), (False, 0)):
    with cluster.runner("local", gpu=gpu) as run:
        assert list(run(lambda: len(ray.get_gpu_ids()), [()])) == [(0, expected)]
assert not main(line.split()) and ray.is_initialized()
"""


def test_an_open_connection_is_used_and_left_open_and_a_job_gets_its_gpu(tmp_path):
    isolated(CONNECTED, tmp_path)


def test_results_equal_those_of_a_local_run_and_a_killed_job_is_retried(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    paths = os.pathsep.join([str(tmp_path), str(ROOT)])
    isolated(DRIVER, tmp_path, {"MARKER": str(tmp_path / "killed"), "PYTHONPATH": paths})
    assert (tmp_path / "killed").exists()
    monkeypatch.syspath_prepend(tmp_path)
    for seed in ("seed-0", "seed-1"):
        pair = [
            agents.load(tmp_path / x / seed, algorithm="fragile:Fragile") for x in ("here", "there")
        ]
        assert same(*map(state, pair))
    for pair in ("a2c/Acrobot-v1", "reinforce/CartPole-v1"):
        assert same(
            *(
                state(agents.load(tmp_path / f"{x}-grid" / pair / "seed-0"))
                for x in ("here", "there")
            )
        )
    here, there = (
        json.loads((tmp_path / f"{x}-study/best.json").read_text()) for x in ("here", "there")
    )
    assert here == there
