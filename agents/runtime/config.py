"""The options that every agent has, and those of the two families."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from agents.runtime.options import Float, describe, option

Activation = Literal["tanh", "relu", "elu", "gelu", "silu", "leaky_relu"]
_MOST = 2**30  # counts that the graph holds in 32 bits


@dataclass(frozen=True, kw_only=True)
class Config:
    """The options of all agents. Values are checked, and may be given as text."""

    n_envs: int = option(1, "Envs that run side by side.", low=1, high=2**20)
    gamma: Float = option(0.99, "The discount.", low=0, high=1)
    learning_rate: Float = option(3e-4, "The optimizer's step size.", low=0)
    net_arch: tuple[int, ...] = option(
        (64, 64), "The widths of the hidden layers.", low=1, high=2**15
    )
    activation: Activation = option("tanh", "The hidden layers' activation.")
    ortho_init: bool = option(True, "Orthogonal first weights; else uniform, as in PyTorch.")
    normalize_obs: bool = option(False, "Standardise Box observations by running moments.")
    normalize_reward: bool = option(False, "Scale rewards by the running deviation of returns.")
    max_episode_steps: int | None = option(
        None, "The time limit; by default the env's.", low=1, high=_MOST
    )
    env_kwargs: Mapping[str, Any] | None = option(None, "Arguments for gymnasium.make.")
    total_steps: int | None = option(
        None, "The env steps that schedules run over; by default the first fit's.", low=1
    )
    loop: Literal["auto", "host", "compiled"] = option(
        "auto", "Step the env from Python, or inside XLA; auto compiles where it can."
    )
    workers: int = option(
        0, "Processes that step the envs of the host loop; 0 for none.", low=0, high=1024
    )
    device: Literal["auto", "cpu", "gpu"] = option("auto", "Where the agent runs.")

    def __post_init__(self) -> None:
        options = describe(type(self))
        for name, about in options.items():
            object.__setattr__(self, name, about.read(getattr(self, name)))
        for name, about in options.items():
            for other, needed in (about.only_with or {}).items():
                allowed = needed if isinstance(needed, tuple) else (needed,)
                if getattr(self, name) != about.default and getattr(self, other) not in allowed:
                    raise ValueError(
                        f"{name} has an effect only with {other}={' or '.join(map(repr, allowed))}."
                    )


@dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(Config):
    """The options of agents that learn from each rollout once."""

    n_steps: int = option(128, "Steps of each env between updates.", low=1, high=2**24)
    ent_coef: Float = option(0.0, "The weight of the entropy bonus.")
    max_grad_norm: Float | None = option(0.5, "The limit of the gradient's global norm.", low=0)
    log_std_init: float = option(
        0.0, "The first log standard deviation of Box actions.", schedule=False
    )
    actor: Callable[..., Any] | None = option(
        None, "A function from observations to features, or an Actor subclass."
    )


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(Config):
    """The options of agents that learn from a replay buffer."""

    activation: Activation = "relu"
    ortho_init: bool = False
    buffer_size: int = option(1_000_000, "Transitions that replay holds.", low=1, high=_MOST)
    learning_starts: int = option(100, "Env steps of random actions before learning.", low=0)
    batch_size: int = option(256, "Transitions in one update.", low=1, high=2**24)
    train_freq: int = option(1, "Steps of each env between rounds of updates.", low=1, high=2**24)
    gradient_steps: int = option(
        1, "Updates in a round; -1 for one per env step.", low=-1, high=_MOST
    )
    tau: Float = option(
        0.005, "How far a target moves toward its network; 1 copies.", low=0, high=1
    )
    critic: Callable[..., Any] | None = option(
        None, "A function from the critic's inputs to features, or a Critic subclass."
    )
