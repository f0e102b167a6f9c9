"""What DQN and PQN share: acting ε-greedily on a value for each action."""

from dataclasses import dataclass
from typing import TypeAlias

import symgraph.tensor as T
from agents import parts
from agents.base.networks import Networked
from agents.declare.declaration import Declaration
from agents.options.config import Config as AgentConfig
from agents.options.option import Float, option
from symgraph import nn


@dataclass(frozen=True, kw_only=True)
class GreedyConfig(AgentConfig):
    """The options of ε-greedy exploration."""

    exploration_initial_eps: Float = option(1.0, "ε at the start.", low=0, high=1)
    exploration_final_eps: Float = option(0.05, "ε at the end of its decay.", low=0, high=1)
    exploration_fraction: Float = option(
        0.1, "The share of the run in which ε decays.", low=0, high=1
    )


class GreedyAgent(Networked):
    """An agent with a value for each action.

    Inherit from `OnPolicyAgent` or `OffPolicyAgent` before this, and so with their Configs.
    """

    Config: TypeAlias = GreedyConfig

    def act_on_values(self, g: Declaration) -> T.Tensor:
        """Act on `g["q"]`, and name `q_taken` and `cloning_loss`.

        Returns `q` with −inf for the actions that the mask forbids.
        """
        actions = parts.Enumeration(g.action_space)
        options, taken = parts.masked(g["q"], actions.legal(g.mask)), actions.index(g["action"])
        explore = self.exploring_choice(g, options)
        g.act(explore=actions.action(explore), exploit=actions.action(options.argmax(-1)))
        g["q_taken"] = parts.pick(g["q"], taken)
        g["cloning_loss"] = g.mean(nn.losses.sparse_softmax_crossentropy_logits(taken, options))
        return options

    def exploring_choice(self, g: Declaration, options: T.Tensor) -> T.Tensor:
        """The number of each row's action while learning. This names `epsilon`."""
        first, last = g.option("exploration_initial_eps"), g.option("exploration_final_eps")
        fraction = g.option("exploration_fraction")
        decayed = first + (last - first) * g.progress / T.maximum(fraction, 1e-30)
        g["epsilon"] = T.where(g.progress >= fraction, last, decayed)
        return parts.epsilon_greedy(options, T.where(g.warming_up, 1, g["epsilon"]))
