"""Graph builders that agents are made of. None of them needs an agent."""

from agents.parts import schedules
from agents.parts.actor_critic import Actor, Critic
from agents.parts.distribution import ActionDistribution
from agents.parts.exploration import epsilon_greedy, ornstein_uhlenbeck
from agents.parts.networks import Network
from agents.parts.normalize import RunningMoments
from agents.parts.replay import Replay
from agents.parts.returns import discounted_sum, gae, standardize, td_target
from agents.parts.spaces import rescale, to_unit

__all__ = [
    "ActionDistribution",
    "Actor",
    "Critic",
    "Network",
    "Replay",
    "RunningMoments",
    "discounted_sum",
    "epsilon_greedy",
    "gae",
    "ornstein_uhlenbeck",
    "rescale",
    "schedules",
    "standardize",
    "td_target",
    "to_unit",
]
