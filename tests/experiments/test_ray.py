"""Ray probes cloud metadata addresses when it starts, so it runs where there is loopback alone."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import pytest

import agents
from helpers import same, state

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="no ray extra"),
]

LOOPBACK = """
import fcntl, socket, struct, sys
assert [name for _, name in socket.if_nameindex()] == ["lo"]
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # brings it up
"""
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
"""


def test_results_equal_those_of_a_local_run_and_a_killed_job_is_retried(tmp_path, monkeypatch):
    isolated = ["unshare", "--map-root-user", "--net", sys.executable, "-c"]
    if not shutil.which("unshare") or subprocess.run([*isolated, LOOPBACK]).returncode:
        pytest.skip("no network namespace can be made")
    (tmp_path / "fragile.py").write_text(FRAGILE)
    given = {
        "MARKER": str(tmp_path / "killed"),
        "PYTHONPATH": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    subprocess.run(
        [*isolated, LOOPBACK + DRIVER],
        cwd=tmp_path,
        env=os.environ | given,
        check=True,
        timeout=900,
    )
    assert (tmp_path / "killed").exists()
    monkeypatch.syspath_prepend(tmp_path)
    for seed in ("seed-0", "seed-1"):
        pair = [
            agents.load(tmp_path / x / seed, algorithm="fragile:Fragile") for x in ("here", "there")
        ]
        assert same(*map(state, pair))
    here, there = (
        json.loads((tmp_path / f"{x}-study/best.json").read_text()) for x in ("here", "there")
    )
    assert here == there
