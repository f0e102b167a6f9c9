"""The memory that a million Atari frames take in replay, also while they are saved and loaded.

    python benchmarks/memory.py [--rows 1000000]

Linux only, and it writes as much to a temporary folder. Each figure is a new process's peak, above
that of a process which does the same with a buffer of 1,000 rows.
"""

import argparse
import resource
import subprocess
import sys
import tempfile

import gymnasium as gym
import numpy as np
from workloads import Screen

import agents


class Frames(Screen):
    """Single frames, for the agent to stack."""

    observation_space = gym.spaces.Box(0, 255, (84, 84), np.uint8)
    _noise = Screen._noise[:, 0]


def work(task: str, rows: int, folder: str) -> None:
    """The ring of frames is longer than the buffer, so it is filled past its end."""
    if task == "load":
        agent = agents.load(folder, Frames)
    else:
        steps = rows * 9 // 8
        options = {"n_envs": 8, "train_freq": 8, "frame_stack": 4, "total_steps": 2 * rows}
        agent = agents.DQN(Frames, buffer_size=rows, learning_starts=steps, **options)
        agent.fit(steps, progress=False)
    agent.fit(256, progress=False)
    if task == "save":
        agent.save(folder)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--task", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.task:
        work(args.task[0], args.rows, args.task[1])
        return
    with tempfile.TemporaryDirectory() as folder:
        for task in ("fit", "save", "load"):
            command = [sys.executable, __file__, "--rows"]
            small, large = (
                int(subprocess.check_output([*command, str(n), "--task", task, f"{folder}/{n}"]))
                for n in (1000, args.rows)
            )
            print(f"{task}: {(large - small) / 1e9:.2f} GB, in a process of {large / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
