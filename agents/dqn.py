"""DQN: deep Q-learning with replay and a target network (Mnih et al. 2015)."""

from dataclasses import dataclass
from typing import Literal

from gymnasium import spaces

import symgraph.tensor as T
from agents import parts
from agents.runtime.config import OffPolicyConfig
from agents.runtime.declaration import Declaration
from agents.runtime.families import OffPolicyAgent
from agents.runtime.options import Float, option
from symgraph import nn


class DQN(OffPolicyAgent):
    """Fits Q(s, a) to r + γ (1 − d) max Q′(s′), and acts ε-greedily."""

    @dataclass(frozen=True, kw_only=True)
    class Config(OffPolicyConfig):
        learning_rate: Float = 1e-4
        batch_size: int = 32
        train_freq: int = 4
        tau: Float = 1.0
        target_update_interval: int = option(
            10_000, "Env steps between target updates.", low=1, high=2**29
        )
        exploration_initial_eps: Float = option(1.0, "ε at the start.", low=0, high=1)
        exploration_final_eps: Float = option(0.05, "ε at the end of its decay.", low=0, high=1)
        exploration_fraction: Float = option(
            0.1, "The share of the run in which ε decays.", low=0, high=1
        )
        max_grad_norm: Float | None = option(
            10.0, "The limit of the gradient's global norm.", low=0
        )
        loss: Literal["huber", "squared"] = option("huber", "The loss on the TD error.")

    def declare(self, g: Declaration) -> None:
        self.require_actions(spaces.Discrete)
        critic = self.make_critic(g["obs"], per_action=True)
        g["features"], g["q"] = critic.features, critic.q_values

        first, last = g.option("exploration_initial_eps"), g.option("exploration_final_eps")
        fraction = g.option("exploration_fraction")
        g["epsilon"] = T.where(
            g.progress >= fraction,
            last,
            first + (last - first) * g.progress / T.maximum(fraction, 1e-30),
        )
        explore = parts.epsilon_greedy(g["q"], T.where(g.warming_up, 1, g["epsilon"]))
        g.act(explore=explore, exploit=g["q"].argmax(-1))

        taken = T.one_hot(g["action"], g["q"].shape[1], dtype=bool)
        g["q_taken"] = T.where(taken, g["q"], 0).sum(-1)
        g["q_target"] = g.target(g["q"])
        g["next_q"], g["next_q_target"] = g.next(g["q"]), g.next(g["q_target"])
        g["td_target"] = parts.td_target(
            g["reward"], g["next_q_target"].max(-1), g["terminated"], g.option("gamma")
        )
        g["td_error"] = error = g.fixed(g["td_target"]) - g["q_taken"]
        g["q_loss"] = g.mean(nn.losses.huber(error, 0) if self.config.loss == "huber" else error**2)

        g.minimize(g["q_loss"])
        for name in ("q_loss", "q_taken", "epsilon"):
            g.watch(name)
