"""The time and memory that a million recorded transitions take to open. It needs Linux.

It also needs the `csv` and `minari` extras.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from gymnasium import spaces
from report import fill

from agents.envs import formats

ROWS, LENGTH = 10**6, 1000
OPEN = """
import sys, time, agents, pandas, minari, h5py
def kept(field):
    return 1024 * int(next(x for x in open("/proc/self/status") if field in x).split()[1])
before, started = kept("VmRSS"), time.perf_counter()
data = agents.Dataset(sys.argv[1])
seconds, size = time.perf_counter() - started, sum(x.nbytes for x in data.arrays.values())
print(f"{size / 2**20:.0f} | {seconds:.1f} | {(kept('VmHWM') - before) / size:.2f}")
"""


def transitions(seen: int, acted: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    obs = rng.standard_normal((ROWS + 1, seen), "float32")
    arrays = {"obs": obs[:-1], "action": rng.random((ROWS, acted), "float32"), "next_obs": obs[1:]}
    ends = np.arange(ROWS) % LENGTH == LENGTH - 1
    return arrays | {"reward": obs[1:, 0], "terminated": ends & False, "truncated": ends}


def main() -> None:
    lines = ["| Form | Observations, actions | Arrays, MiB | Seconds | Peak |", "|---" * 5 + "|"]
    for seen, acted in ((4, 1), (17, 6)):  # the sizes of CartPole and of HalfCheetah
        arrays = transitions(seen, acted)
        about = formats.Wanted(spaces.Box(-9, 9, (seen,)), spaces.Box(0, 1, (acted,)))
        with tempfile.TemporaryDirectory() as folder:
            os.environ["MINARI_DATASETS_PATH"] = folder
            targets = {"CSV": f"{folder}/a.csv", "Minari": "minari:a-v0", "npz": f"{folder}/a.npz"}
            for form, target in targets.items():
                formats.write(Path(target), arrays, about, "noise")
                found = subprocess.check_output([sys.executable, "-c", OPEN, target], text=True)
                lines.append(f"| {form} | {seen}, {acted} | {found.strip()} |")
                print(lines[-1], flush=True)
    fill("benchmarks", "datasets", lines)


if __name__ == "__main__":
    main()
