"""The work that every library is given, and the arithmetic that it takes."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np

# The multiplications in each layer of the Nature CNN, for one 4 × 84 × 84 observation.
_NATURE = 20**2 * 32 * 256, 9**2 * 64 * 512, 7**2 * 64 * 576, 3136 * 512


class Screen(gym.Env):
    """An env with Atari's shapes that costs nothing to step: it shows noise that was drawn once."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)
    _noise = np.random.default_rng(0).integers(256, size=(64, 4, 84, 84), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._age = 0
        return self._noise[0], {}

    def step(self, action):
        self._age += 1
        return self._noise[self._age % 64], float(action == 1), self._age == 200, False, {}


@dataclass(frozen=True)
class Workload:
    """Options that are not listed are Stable-Baselines3's defaults, in every library.

    `chunk` is the env steps of one timed call, and `warm_up` those of the first, untimed one.
    On a Screen there is one Nature CNN with no further layers, and `width` is 0.
    """

    algorithm: str
    env: str | type[Screen]
    n_envs: int
    width: int
    options: dict[str, Any]
    warm_up: int
    chunk: int

    @property
    def net_arch(self) -> tuple[int, ...]:
        return (self.width, self.width) if self.width else ()

    def shrunk(self) -> "Workload":
        """The same kind of work in seconds, to try a benchmark out. Its rate means nothing."""
        most = {"n_steps": 8, "batch_size": 16, "buffer_size": 500, "learning_starts": 32}
        options = {name: min(x, most.get(name, x)) for name, x in self.options.items()}
        return replace(self, n_envs=min(self.n_envs, 4), options=options, warm_up=64, chunk=64)

    def flops_per_step(self) -> float:
        """The matrix arithmetic that one env step cannot do without; a backward pass is two."""

        def forward(inputs: int, outputs: int) -> int:
            return sum(2 * m * n for m, n in pairwise((inputs, *self.net_arch, outputs)))

        if self.env is Screen:  # no gradient is taken against the pixels
            once, learned = 2 * sum(_NATURE), 6 * sum(_NATURE) - 2 * _NATURE[0]
            if self.algorithm == "PPO":
                return once + learned * self.options["n_epochs"]
            return once + (once + learned) * self.options["batch_size"] / self.options["train_freq"]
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
    "sac-small": Workload(
        "SAC", "Pendulum-v1", 1, 64, _REPLAY | {"batch_size": 100, "train_freq": 1}, 500, 1000
    ),
    "ppo-pixels": Workload("PPO", Screen, 8, 0, _PPO, 1024, 1024),
    "dqn-pixels": Workload(
        "DQN",
        Screen,
        1,
        0,
        _REPLAY | {"batch_size": 32, "train_freq": 4, "buffer_size": 10_000},
        400,
        200,
    ),
}
