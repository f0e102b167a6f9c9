"""Normalisation layers."""

from typing import Any

import numpy as np

import symgraph.tensor as T
from symgraph.graph.op import as_tensor
from symgraph.nn import initializers
from symgraph.nn.layers._base import Layer
from symgraph.tensor._wrap import also_named


class BatchNormalization(Layer):
    """Standardises over all axes but those in `axis`, then scales by `W` and shifts by `b`.

    It uses the batch's moments, or with `deterministic` their moving averages. It registers the
    updates of these, in which `beta_1` and `beta_2` weight the old mean and variance.
    """

    @also_named(input="x")
    def forward(
        self,
        x: Any,
        axis: Any,
        deterministic: Any = None,
        const: float = 1e-3,
        beta_1: float = 0.99,
        beta_2: float = 0.99,
        W: Any = initializers.ones,
        b: Any = initializers.zeros,
        trainable_W: bool = True,
        trainable_b: bool = True,
    ) -> T.Tensor:
        x, deterministic = as_tensor(x), self._mode(deterministic)
        kept = np.arange(x.ndim)[np.atleast_1d(axis).astype(int)]
        pooled = tuple(i for i in range(x.ndim) if i not in kept)
        shape = [1 if i in pooled else n for i, n in enumerate(x.shape)]
        W = self.create_variable("W", W, shape, trainable_W)
        b = self.create_variable("b", b, shape, trainable_b)
        old_mean = self.create_variable("avg_mean", initializers.zeros, shape, False)
        old_var = self.create_variable("avg_var", initializers.ones, shape, False)
        count = T.Variable(0, "count", trainable=False)
        mean, var = x.mean(pooled, keepdims=True), x.var(pooled, keepdims=True)

        def average(old: T.Tensor, new: T.Tensor, beta: float) -> T.Tensor:
            # This rate debiases the average: the first batch replaces the starting value.
            return T.where(
                deterministic, old, old + (1 - beta) / (1 - beta ** (count + 1)) * (new - old)
            )

        self.add_updates(
            {
                old_mean: average(old_mean, mean, beta_1),
                old_var: average(old_var, var, beta_2),
                count: T.where(deterministic, count, T.minimum(count + 1, 2**30)),
            }
        )
        mean, var = T.where(deterministic, old_mean, mean), T.where(deterministic, old_var, var)
        return _affine((x - mean) / T.sqrt(var + const), W, b)


class BatchRenormalization(Layer):
    """Batch normalisation of `(batch, features)`, corrected toward moving averages (Ioffe 2017).

    In training it gives ρ (x − μ) / σ + d, scaled by `W` and shifted by `b`. μ and σ are the
    batch's, ρ = clip(σ / σ̄, 1/3, 3) and d = clip((μ − μ̄) / σ̄, ±5), where a bar marks a moving
    average. No gradient passes ρ and d, which are 1 and 0 in the first `warmup` updates. With
    `deterministic` it gives (x − μ̄) / σ̄. It registers the averages' updates, in which `momentum`
    weights the old value.
    """

    def forward(
        self,
        x: Any,
        *,
        deterministic: Any = None,
        momentum: Any = 0.99,
        warmup: int = 0,
        const: float = 1e-3,
    ) -> T.Tensor:
        x, deterministic = self._expect(x, "batch, features"), self._mode(deterministic)
        shape = (1, x.shape[1])
        W = self.create_variable("W", initializers.ones, shape)
        b = self.create_variable("b", initializers.zeros, shape)
        old_mean = self.create_variable("avg_mean", initializers.zeros, shape, False)
        old_var = self.create_variable("avg_var", initializers.ones, shape, False)
        count = T.Variable(0, "count", trainable=False)
        mean = x.mean(0, keepdims=True)
        var = ((x - mean) ** 2).mean(0, keepdims=True)
        moved = {
            old_mean: momentum * old_mean + (1 - momentum) * mean,
            old_var: momentum * old_var + (1 - momentum) * var,
            count: T.minimum(count + 1, 2**30),
        }
        self.add_updates({v: T.where(deterministic, v, new) for v, new in moved.items()})
        std, old_std = T.sqrt(var + const), T.sqrt(old_var + const)
        ratio = T.where(count < warmup, 1, T.clip(std / old_std, 1 / 3, 3))
        shift = T.where(count < warmup, 0, T.clip((mean - old_mean) / old_std, -5, 5))
        # The mode chooses a scale and a shift for each feature, not between two whole batches.
        scale = T.where(deterministic, 1 / old_std, T.stop_gradient(ratio) / std)
        shift = T.where(deterministic, 0, T.stop_gradient(shift))
        return (x - T.where(deterministic, old_mean, mean)) * (scale * W) + (shift * W + b)


class LayerNormalization(Layer):
    """Standardises each vector on the last axis, then scales by `W` and shifts by `b`."""

    def forward(
        self,
        x: Any,
        *,
        const: float = 1e-5,
        W: Any = initializers.ones,
        b: Any = initializers.zeros,
    ) -> T.Tensor:
        x = as_tensor(x)
        W, b = (
            self.create_variable("W", W, x.shape[-1:]),
            self.create_variable("b", b, x.shape[-1:]),
        )
        centred = x - x.mean(-1, keepdims=True)
        return _affine(centred / T.sqrt(x.var(-1, keepdims=True) + const), W, b)


def _affine(x: T.Tensor, W: T.Tensor | None, b: T.Tensor | None) -> T.Tensor:
    x = x if W is None else x * W
    return x if b is None else x + b
