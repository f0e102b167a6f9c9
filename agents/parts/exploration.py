"""Exploration noise."""

from typing import Any

import symgraph.tensor as T


def epsilon_greedy(q: T.Tensor, epsilon: Any) -> T.Tensor:
    """The best action of each row of `q`, or with probability ε any whose value is above −inf."""
    allowed = ~T.isneginf(q)
    count = allowed.sum(-1)
    # One draw serves as coin and as die: given that it is below ε, u / ε is uniform again.
    u = T.random.uniform(T.shape(count))
    rank = T.minimum((u / T.maximum(epsilon, 1e-12) * count).astype("int32"), count - 1)
    chosen = (allowed.cumsum(-1) <= rank[:, None]).sum(-1)
    return T.where(u < epsilon, chosen, q.argmax(-1))


def ornstein_uhlenbeck(x: T.Tensor, *, sigma: Any, theta: Any = 0.15, dt: Any = 0.01) -> T.Tensor:
    """One step of an Ornstein-Uhlenbeck process around 0: x − θ x dt + σ √dt ε."""
    return x - theta * x * dt + sigma * T.sqrt(dt) * T.random.normal(T.shape(x))


def held(state: T.Tensor, fresh: T.Tensor, steps: int) -> T.Tensor:
    """A memory step that keeps each draw of `fresh`, `(batch, n)`, for `steps` steps.

    The state is `(batch, 1 + n)`: how many more steps the value lasts, and the value.
    """
    left = state[:, :1]
    return T.concatenate(
        [T.where(left > 0, left, steps) - 1, T.where(left > 0, state[:, 1:], fresh)], -1
    )
