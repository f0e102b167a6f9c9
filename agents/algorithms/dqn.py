"""DQN: deep Q-learning with replay and a target network (Mnih et al. 2015)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import symgraph.tensor as T
from agents import Declaration, Float, OffPolicyAgent, option, parts
from symgraph import nn


class DQN(OffPolicyAgent):
    """Fits Q(s, a) to r + γ (1 − d) max Q′(s′), and acts ε-greedily."""

    @dataclass(frozen=True, kw_only=True)
    class Config(OffPolicyAgent.Config):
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
        double: bool = option(False, "The online network picks the next action.")
        dueling: bool = option(False, "Q = V + A − mean A, from a network for each.")

    config: Config
    search_space: ClassVar[Mapping[str, Any]] = {
        **OffPolicyAgent.search_space,
        "target_update_interval": [100, 250, 1000, 5000],
        "exploration_fraction": (0.05, 0.5),
        "exploration_final_eps": (0.01, 0.2),
        "double": [False, True],
    }

    def declare(self, g: Declaration) -> None:
        actions = parts.Enumeration(g.action_space)
        critic = self.make_critic(g, outputs=actions.n)
        g["features"], q = critic.features, critic.q_values
        if self.config.dueling:
            g["value"] = self.make_critic(g, name="value").q_values
            q = g["value"][:, None] + q - q.mean(-1, keepdims=True)
        g["q"], g["q_target"] = q, g.target(q)
        legal = actions.legal(g.mask)
        options = parts.masked(q, legal)

        first, last = g.option("exploration_initial_eps"), g.option("exploration_final_eps")
        fraction = g.option("exploration_fraction")
        g["epsilon"] = T.where(
            g.progress >= fraction,
            last,
            first + (last - first) * g.progress / T.maximum(fraction, 1e-30),
        )
        explore = parts.epsilon_greedy(options, T.where(g.warming_up, 1, g["epsilon"]))
        g.act(explore=actions.action(explore), exploit=actions.action(options.argmax(-1)))

        taken = actions.index(g["action"])
        g["q_taken"] = _at(q, taken)
        g["next_q"], g["next_q_target"] = (
            g.next(options),
            g.next(parts.masked(g["q_target"], legal)),
        )
        if self.config.double:
            g["next_value"] = _at(g["next_q_target"], g["next_q"].argmax(-1))
        else:
            g["next_value"] = g["next_q_target"].max(-1)
        g["td_target"] = self.td_target(g, g["next_value"])
        g["td_error"] = error = g.fixed(g["td_target"]) - g["q_taken"]
        g["q_loss"] = g.mean(nn.losses.huber(error, 0) if self.config.loss == "huber" else error**2)

        g.minimize(g["q_loss"])
        for name in ("q_loss", "q_taken", "epsilon"):
            g.watch(name)
        g["cloning_loss"] = g.mean(nn.losses.sparse_softmax_crossentropy_logits(taken, options))


def _at(q: T.Tensor, index: T.Tensor) -> T.Tensor:
    return T.where(T.one_hot(index, q.shape[1], dtype=bool), q, 0).sum(-1)
