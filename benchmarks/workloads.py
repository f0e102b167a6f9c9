"""The work that every library is given, and the arithmetic that it takes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any


@dataclass(frozen=True)
class Workload:
    """Options that are not listed are Stable-Baselines3's defaults, in every library.

    `chunk` is the env steps of one timed call, and `warm_up` those of the first, untimed one.
    """

    algorithm: str
    env: str
    n_envs: int
    width: int
    options: dict[str, Any]
    warm_up: int
    chunk: int

    @property
    def net_arch(self) -> tuple[int, int]:
        return self.width, self.width

    def flops_per_step(self) -> float:
        """The matrix arithmetic that one env step cannot do without; a backward pass is two."""

        def forward(inputs: int, outputs: int) -> int:
            return sum(2 * m * n for m, n in pairwise((inputs, *self.net_arch, outputs)))

        if self.algorithm in ("PPO", "A2C"):
            return (forward(4, 2) + forward(4, 1)) * (1 + 3 * self.options.get("n_epochs", 1))
        rows = self.options["batch_size"] / self.options["train_freq"]
        if self.algorithm == "DQN":
            return forward(4, 2) * (1 + 4 * rows)
        if self.algorithm == "SAC":  # two critics, each of which does what DDPG's does
            return forward(3, 2) * (1 + 4 * rows) + forward(4, 1) * 12 * rows
        # The actor: its target, and its update. The critic: the same, and there and back for the
        # actor.
        return forward(3, 1) * (1 + 4 * rows) + forward(4, 1) * 6 * rows


_PPO = {"n_steps": 128, "batch_size": 256, "n_epochs": 4}
_REPLAY = {"buffer_size": 100_000, "learning_starts": 300, "gradient_steps": 1}
WORKLOADS = {
    "ppo": Workload("PPO", "CartPole-v1", 8, 64, _PPO, 8192, 20480),
    "ppo-1env": Workload(
        "PPO", "CartPole-v1", 1, 64, {"n_steps": 2048, "batch_size": 64, "n_epochs": 10}, 4096, 4096
    ),
    "ppo-wide": Workload(
        "PPO", "CartPole-v1", 2048, 64, _PPO | {"batch_size": 2**16}, 2**19, 2**21
    ),
    "a2c": Workload("A2C", "CartPole-v1", 8, 64, {"n_steps": 5}, 800, 8000),
    "dqn": Workload(
        "DQN", "CartPole-v1", 1, 64, _REPLAY | {"batch_size": 64, "train_freq": 4}, 1500, 4000
    ),
    "ddpg": Workload(
        "DDPG", "Pendulum-v1", 1, 256, _REPLAY | {"batch_size": 256, "train_freq": 1}, 400, 300
    ),
    "sac": Workload(
        "SAC", "Pendulum-v1", 1, 256, _REPLAY | {"batch_size": 256, "train_freq": 1}, 400, 200
    ),
}
