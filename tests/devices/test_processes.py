"""Two processes on this machine, joined over loopback, train one agent."""

import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agents
from agents.store.run_folder import read_metrics
from helpers import ROOT, fit, small, stored, weights

pytestmark = [pytest.mark.devices, pytest.mark.slow]
START = """
import sys, jax
port, number = sys.argv[1:]
address = f"127.0.0.1:{port}"
how = {"cluster_detection_method": "deactivate", "heartbeat_timeout_seconds": 15}
jax.distributed.initialize(address, 2, int(number), coordinator_bind_address=address, **how)
import numpy as np, agents
from helpers import *
"""


@pytest.fixture
def pair(tmp_path):
    """Starts a program twice."""
    started = []

    def start(program, devices=2):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT / "tests")}
        how = {"env": env, "cwd": tmp_path, "text": True, "stdout": subprocess.PIPE}
        command = [sys.executable, "-c", START + program, str(port)]
        started.extend(
            subprocess.Popen([*command, x], stderr=subprocess.STDOUT, **how) for x in "01"
        )
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(processes):
    printed = [x.communicate(timeout=240)[0] for x in processes]
    assert [x.returncode for x in processes] == [0, 0], "\n".join(printed)
    return printed


@pytest.mark.parametrize("loop", ["compiled", "host"])
def test_they_make_the_run_of_one_device_and_one_writes_it(loop, pair, tmp_path):
    how = {"n_envs": 8, "batch_size": 16, "normalize_obs": True, "loop": loop}
    printed = finish(
        pair(f"""
agent = small("PPO", devices=4, **{how})
agent.fit(256, run_dir="run", log_every=128, eval_every=256, eval_episodes=2)
np.savez(f"weights-{{number}}", **weights(agent))
many = population("PPO", [3, 0], devices=4, **{how})
fit(many, 256, run_dir="many")
""")
    )
    assert ["4 cpu devices" in x for x in printed] == [True, False]
    history = fit(alone := small("PPO", **how), 256, log_every=128)
    for found in (
        *(np.load(tmp_path / f"weights-{i}.npz") for i in "01"),
        *(weights(agents.load(tmp_path / x)) for x in ("run", "run/best", "many/seed-0")),
    ):
        for path, x in weights(alone).items():
            assert_allclose(found[path], x, rtol=2e-3, atol=2e-5, err_msg=path)
    rows = read_metrics(tmp_path / "run/metrics.csv")
    for name in ("step", "episodes", "episode_return"):
        assert_allclose([x.get(name, np.nan) for x in rows], history[name], rtol=1e-5)


@pytest.mark.parametrize(("victim", "devices"), [(1, 1), (0, 1), (1, 2)])
def test_if_one_is_killed_the_other_says_so_and_the_run_resumes(victim, devices, pair, tmp_path):
    program = """
import pathlib
agent = small("DQN", n_envs=4, devices=jax.device_count(), prioritized=True, total_steps=10**9)
if pathlib.Path("run").exists():
    agent.restore("run")
fit(agent, {}, run_dir="run", log_every=160, checkpoint_every=320)
"""
    processes, log = pair(program.format(10**9), devices), tmp_path / "run/metrics.csv"
    while not log.exists() or len(log.read_text().splitlines()) < 6:
        assert all(x.poll() is None for x in processes), processes[0].communicate()[0]
        time.sleep(0.1)
    processes[victim].kill()
    printed = processes[1 - victim].communicate(timeout=60)[0]
    status = processes[1 - victim].returncode
    by_us = status == 1 and "Another of the 2 processes has ended" in printed
    by_jax = status != 0 and "another task died" in printed
    assert by_us or (by_jax and (victim, devices) != (1, 1)), printed
    saved = agents.load(tmp_path / "run")
    assert saved.steps >= 640 and len(stored(saved)["reward"]) == 200
    finish(pair(program.format(320)))
    steps = [row["step"] for row in read_metrics(log)]
    assert steps == list(range(160, saved.steps + 321, 160))


def test_a_signal_to_one_stops_both_with_a_checkpoint(pair, tmp_path):
    processes = pair("""
import os, signal
def interrupt(agent, row):
    if number == "1" and row["step"] == 320:
        os.kill(os.getpid(), signal.SIGINT)
agent = small("A2C", n_envs=4, devices=4)
try:
    fit(agent, 10**9, run_dir="run", log_every=160, callback=interrupt)
except KeyboardInterrupt:
    pass
print("at", agent.steps)
""")
    printed, steps = finish(processes), agents.load(tmp_path / "run").steps
    assert 320 <= steps <= 480 and all(f"at {steps}" in x for x in printed)
