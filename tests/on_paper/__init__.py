"""Each algorithm's `fit`, from the equations of its page, in NumPy and with no part of symgraph.

Gradients are central differences in float64, and returns are sums written out. Observations are a
Box with no bounds. Actions are Discrete, or a Box from −1 to 1. In place of draws there are the
fixed values of `draws`.
"""

from on_paper.off_policy import DADS, DDPG, DQN, SAC, TD3
from on_paper.on_policy import A2C, AVECPPO, PPO, REINFORCE, TRPO, AdversarialImitation, MomentA2C

ALGORITHMS = {
    x.__name__: x
    for family in (
        (REINFORCE, A2C, MomentA2C, PPO, AVECPPO, AdversarialImitation, TRPO),
        (DQN, DDPG, TD3, SAC, DADS),
    )
    for x in family
}
