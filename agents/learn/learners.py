"""How a round of transitions becomes updates. An agent's `make_learner` returns one of these."""

from agents.learn.learner import Learner
from agents.learn.off_policy import Replayed
from agents.learn.rollouts import Episodes, Epochs

__all__ = ["Episodes", "Epochs", "Learner", "Replayed"]
