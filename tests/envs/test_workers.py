import os
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest

import agents
from helpers import fit, same, small, stored, weights
from worlds import UNIT, Scripted


def alive(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return status.stdout.strip()[:1] not in ("", "Z")


def test_workers_give_the_same_run():
    here, there = (small("PPO", loop="host", n_envs=3, workers=n) for n in (0, 2))
    assert fit(here, 120)["episode_return"] == fit(there, 120)["episode_return"]
    there.close()
    assert same(weights(here), weights(there))


def test_an_env_registered_at_run_time_runs_in_a_new_process(monkeypatch):
    class Telling(gym.Env):
        observation_space, action_space = UNIT, gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return np.zeros(1), {}

        def step(self, action):
            print("noise on standard output")
            return np.zeros(1), os.getpid(), False, False, {}

    monkeypatch.setitem(
        gym.registry, "Telling-v0", gym.envs.registration.EnvSpec("Telling-v0", Telling)
    )
    monkeypatch.delattr(os, "fork")
    agent = small("DQN", "Telling-v0", n_envs=2, workers=2, learning_starts=100)
    fit(agent, 8)
    pids = set(stored(agent)["reward"].astype(int))
    assert len(pids - {os.getpid()}) == 2 and all(map(alive, pids))
    agent.close()
    assert not any(map(alive, pids))


def test_a_workers_error_reaches_the_caller():
    agent = small("A2C", lambda: Scripted([], first=np.zeros(1)), workers=1)
    with pytest.raises(agents.EnvError, match="ZeroDivisionError"):
        fit(agent, 8)


@pytest.mark.parametrize("hang", ["0", "sum(range(10**15))"])  # the second never frees the GIL
@pytest.mark.slow
def test_no_worker_outlives_a_killed_run(hang):
    code = f"""
import agents, gymnasium as gym, os, sys
def step(action):
    print(os.getpid(), file=sys.stderr, flush=True)
    return {hang}
def make():
    return gym.wrappers.TransformAction(gym.make("CartPole-v1"), step, None)
agents.A2C(make, workers=1, net_arch=()).fit(10**9, progress=False)
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as run:
        worker = next(int(x) for x in run.stderr if x.strip().isdigit() and int(x) != run.pid)
        run.kill()
    deadline = time.time() + 20
    while alive(worker):
        assert time.time() < deadline
        time.sleep(0.1)
