"""Seconds from the start of a process to a PPO that solves CartPole-v1, with no compilation cache.

Both libraries train for 100,000 steps with RL Baselines3 Zoo's settings. The clock stops when
training ends, and then the policy is scored on 100 episodes.
"""

import argparse
import os
import statistics
import subprocess
import time

from peers import python_for

OURS = """
import agents
agent = agents.PPO("CartPole-v1", SEED, preset=True)
agent.fit(progress=False)
print("trained", flush=True)
print(agent.evaluate(100).mean)
"""
THEIRS = """
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
torch.set_num_threads(1)
model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8), seed=SEED, n_steps=32, batch_size=256,
    gae_lambda=0.8, gamma=0.98, n_epochs=20, learning_rate=lambda left: 1e-3 * left,
    clip_range=lambda left: 0.2 * left).learn(100_000)
print("trained", flush=True)
print(evaluate_policy(model, make_vec_env("CartPole-v1", 10), 100)[0])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    seconds: dict[str, list[float]] = {"symgraph": [], "sb3": []}
    for seed in range(parser.parse_args().seeds):
        for library, script in (("symgraph", OURS), ("sb3", THEIRS)):
            command = [python_for(library), "-c", script.replace("SEED", str(seed))]
            start = time.perf_counter()
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, text=True, env=environment
            ) as run:
                assert run.stdout is not None and run.stdout.readline() == "trained\n"
                seconds[library].append(time.perf_counter() - start)
                print(
                    f"{library}, seed {seed}: {seconds[library][-1]:.1f} s, score "
                    f"{float(run.stdout.readline()):.0f}",
                    flush=True,
                )
    ours, theirs = map(statistics.median, seconds.values())
    print(f"Medians: {ours:.1f} s against {theirs:.1f} s, a share of {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
