"""The activations of `nn` that are not those of `jax.nn`."""

from typing import Any

import symgraph.tensor as T

__all__ = ["glu", "leaky_swish"]


def glu(linear_x: Any, gated_x: Any) -> T.Tensor:
    """linear_x · sigmoid(gated_x). `T.glu` takes the two as the halves of one tensor."""
    return T.sigmoid(gated_x) * linear_x


def leaky_swish(x: Any, beta: Any, negative_slope: Any = 0.01) -> T.Tensor:
    """A smooth `leaky_relu`, which it nears as `beta` grows: a · x + swish((1 − a) · x, beta)."""
    leak = T.multiply(negative_slope, x)
    return leak + T.swish(x - leak, beta)
