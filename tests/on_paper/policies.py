"""Distributions of actions. Each one's Fisher matrix in its `parameters` is `diag(curvature)`."""

import numpy as np
from scipy.special import log_softmax

from on_paper import draws


class Categorical:
    def __init__(self, logits):
        self.parameters = self.log_p = log_softmax(logits, 1)
        self.curvature = self.p = np.exp(self.log_p)

    def sample(self):
        return draws.choice(self.p, len(self.p))

    def log_prob(self, action):
        return self.log_p[np.arange(len(action)), action]

    def entropy(self):
        return -(self.p * self.log_p).sum(1)

    def kl(self, other):
        return (self.p * (self.log_p - other.log_p)).sum(1)


class Normal:
    def __init__(self, mean, log_std):
        self.mean, self.log_std, self.std = mean, log_std + 0 * mean, np.exp(log_std) + 0 * mean
        self.parameters = np.hstack([self.mean, self.log_std])
        self.curvature = np.hstack([self.std**-2, np.full(mean.shape, 2)])

    def sample(self, noise=None):
        return self.mean + (self.std * draws.normal(self.mean.shape[1]) if noise is None else noise)

    def log_prob(self, action):
        squares = ((action - self.mean) / self.std) ** 2
        return -(squares / 2 + self.log_std + np.log(2 * np.pi) / 2).sum(1)

    def entropy(self):
        return (self.log_std + np.log(2 * np.pi * np.e) / 2).sum(1)

    def kl(self, other):
        squares = (self.std**2 + (self.mean - other.mean) ** 2) / other.std**2
        return (other.log_std - self.log_std + (squares - 1) / 2).sum(1)


class Squashed(Normal):
    def sample(self, noise=None):
        return np.tanh(super().sample(noise))

    def log_prob(self, action):
        return super().log_prob(np.arctanh(action)) - np.log(1 - action**2).sum(1)

    def entropy(self):
        return -self.log_prob(self.sample())
