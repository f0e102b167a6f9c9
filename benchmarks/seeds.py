"""`symgraph train --seeds 8` as a Population, against the same runs one after another.

    python benchmarks/seeds.py

Each is timed from the start of a new process to its end, with an empty compilation cache. Run it on
an idle machine. It rewrites its table in docs/benchmarks.md.
"""

import os
import subprocess
import sys
import tempfile
import time

from report import fill

LINES = [
    "ppo CartPole-v1 --steps 50k",
    "ppo CartPole-v1 --steps 50k --loop host",
    "dqn CartPole-v1 --steps 20k --no-preset --loop host",
    "sac Pendulum-v1 --steps 600 --no-preset",
]
PROGRAM = """
import sys
from agents.experiments import cli, runs
runs.suits_population = lambda *_: {together}
sys.exit(cli.main())
"""


def seconds(line: str, *, together: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", PROGRAM.format(together=together), "train", *line.split()]
        command += ["--seeds", "8", "--eval-episodes", "10", "--out", f"{folder}/run"]
        start, env = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": folder}
        subprocess.run(command, env=env, check=True, capture_output=True)
        return time.perf_counter() - start


if __name__ == "__main__":
    table = ["| `symgraph train` | As a Population | One after another |", "|---" * 3 + "|"]
    for line in LINES:
        together, apart = (seconds(line, together=x) for x in (True, False))
        table.append(f"| `{line}` | {together:.0f} s | {apart:.0f} s |")
        print(table[-1], flush=True)
    fill("benchmarks", "seeds", table)
