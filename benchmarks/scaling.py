"""How DQN's speed and memory follow the size of its buffer and the length of its run.

Linux only.
"""

import copy
import os
import statistics
import time
from pathlib import Path
from typing import Any

from workloads import WORKLOADS

import agents

WORK = WORKLOADS["dqn"]


def build(loop: str, **options: Any) -> agents.DQN:
    return agents.DQN(WORK.env, loop=loop, total_steps=10_000, **WORK.options | options)


def slowdown(first: agents.Agent, second: agents.Agent, steps: int) -> float:
    """The median, over turns, of how much longer a step of the second takes."""

    def seconds(agent: agents.Agent) -> float:
        start = time.perf_counter()
        agent.fit(steps, progress=False)
        return time.perf_counter() - start

    return statistics.median(seconds(second) / seconds(first) for _ in range(15)) - 1


def resident() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def main() -> None:
    young, large = build("compiled"), build("compiled", buffer_size=1_000_000)
    young.fit(100_000, progress=False)
    large.fit(100_000, progress=False)
    old = copy.deepcopy(young)
    old.fit(10_000, progress=False)
    before = resident()
    old.fit(900_000, progress=False)
    print(f"Memory from step 110,000 to 1,010,000: {resident() - before:+.1f} MiB")
    large.fit(900_000, progress=False)
    print(f"Compiled, ten times the run's length: {slowdown(young, old, 4000):+.1%} a step")
    print(f"Compiled, ten times the buffer, both full: {slowdown(old, large, 4000):+.1%} a step")

    hosts = [build("host", buffer_size=size) for size in (100_000, 1_000_000)]
    for agent in hosts:
        agent.fit(2000, progress=False)
    print(f"Host, ten times the buffer: {slowdown(*hosts, 1000):+.1%} a step")
    before = resident()
    hosts[0].fit(50_000, progress=False)
    print(f"Memory over 50,000 host steps: {resident() - before:+.1f} MiB")

    before, rows = resident(), 30_000_000
    agent = build("compiled", buffer_size=rows)
    agent.fit(10_000, progress=False)
    row = sum(
        field.dtype.itemsize * (field.shape[1:] or (1,))[0] for field in agent.batch_spec.values()
    )
    print(
        f"A buffer of {rows * row / 2**20:,.0f} MiB, with its agent, takes "
        f"{(resident() - before) / (rows * row / 2**20):.2f} times that"
    )


if __name__ == "__main__":
    main()
