"""Distributions over tensors. The last axis is the event, so densities are `(batch,)`."""

from symgraph.probabilities._base import KL, Distribution, cross_entropy
from symgraph.probabilities._continuous import Beta, MultivariateNormal, Normal, SquashedNormal
from symgraph.probabilities._discrete import Bernoulli, Categorical
from symgraph.probabilities._mixture import Mixture

__all__ = [
    "KL",
    "Bernoulli",
    "Beta",
    "Categorical",
    "Distribution",
    "Mixture",
    "MultivariateNormal",
    "Normal",
    "SquashedNormal",
    "cross_entropy",
]
