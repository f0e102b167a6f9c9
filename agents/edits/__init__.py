"""The named edits that ship: `PPO(env, edits=[agents.edits.kl_penalty(beta=3)])`."""

from agents.edits.augmentation import random_shift
from agents.edits.cloning import behaviour_cloning
from agents.edits.constraint import lagrangian
from agents.edits.kl import kl_penalty
from agents.edits.log_policy import munchausen
from agents.edits.rescaling import value_rescaling

__all__ = [
    "behaviour_cloning",
    "kl_penalty",
    "lagrangian",
    "munchausen",
    "random_shift",
    "value_rescaling",
]
