"""Graph builders that agents are made of. None of them needs an agent."""

from agents.parts import schedules
from agents.parts.actions import Enumeration, Relaxation, masked
from agents.parts.actor_critic import Actor, Critic
from agents.parts.distribution import ActionDistribution
from agents.parts.exploration import epsilon_greedy, held, ornstein_uhlenbeck
from agents.parts.networks import Network
from agents.parts.normalize import RunningMoments
from agents.parts.priorities import Priorities
from agents.parts.replay import Replay
from agents.parts.returns import discounted_sum, gae, lambda_returns, standardize, td_target
from agents.parts.spaces import flatten

__all__ = [
    "ActionDistribution",
    "Actor",
    "Critic",
    "Enumeration",
    "Network",
    "Priorities",
    "Relaxation",
    "Replay",
    "RunningMoments",
    "discounted_sum",
    "epsilon_greedy",
    "flatten",
    "gae",
    "held",
    "lambda_returns",
    "masked",
    "ornstein_uhlenbeck",
    "schedules",
    "standardize",
    "td_target",
]
