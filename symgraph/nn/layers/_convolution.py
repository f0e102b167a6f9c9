"""Convolution and pooling, with channels before the spatial axes."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from symgraph.graph.node import Tensor
from symgraph.graph.op import Op
from symgraph.nn import initializers
from symgraph.nn.layers._base import Layer
from symgraph.tensor._wrap import also_named


def _per_axis(value: Any, rank: int) -> tuple[int, ...]:
    return tuple(int(n) for n in np.broadcast_to(value, rank))


@Op
def convolution(x: Any, W: Any, b: Any, strides: Any, padding: Any, dilations: Any) -> Any:
    y = lax.conv_general_dilated(x.astype(W.dtype), W, strides, padding, rhs_dilation=dilations)
    if 0 in y.shape[2:]:
        raise ValueError("the filter is larger than the input")
    return y if b is None else y + b.reshape(-1, *(1,) * len(strides))


@Op
def pool(x: Any, window: Any, strides: Any, kind: str) -> Any:
    if kind not in ("MAX", "AVG", "SUM"):
        raise ValueError(f"pool_type must be 'MAX', 'AVG' or 'SUM', not {kind!r}")
    x = x.astype(jnp.result_type(x, float))
    start, reducer = (-np.inf, lax.max) if kind == "MAX" else (0.0, lax.add)
    y = lax.reduce_window(x, start, reducer, (1, 1, *window), (1, 1, *strides), "VALID")
    return y / math.prod(window) if kind == "AVG" else y


class Conv2D(Layer):
    """Cross-correlation of `(batch, channels, height, width)` with `n_filters` filters.

    `padding` is "VALID", "SAME", or a `(before, after)` pair for each spatial axis.
    """

    @also_named(input="x")
    def forward(
        self,
        x: Any,
        n_filters: int,
        filter_shape: Any,
        padding: Any = "VALID",
        strides: Any = 1,
        W: Any = initializers.glorot_uniform,
        b: Any = initializers.zeros,
        trainable_W: bool = True,
        trainable_b: bool = True,
        *,
        filter_dilations: Any = 1,
    ) -> Tensor:
        x = self._expect(x, "batch, channels, height, width")
        W = self.create_variable(
            "W", W, (n_filters, x.shape[1], *_per_axis(filter_shape, 2)), trainable_W
        )
        b = self.create_variable("b", b, (n_filters,), trainable_b)
        dilations = _per_axis(1 if filter_dilations is None else filter_dilations, 2)
        return convolution(x, W, b, _per_axis(strides, 2), padding, dilations)


class Conv1D(Layer):
    """Cross-correlation of `(batch, channels, time)` with `n_filters` filters."""

    @also_named(input="x")
    def forward(
        self,
        x: Any,
        n_filters: int,
        filter_length: int,
        W: Any = initializers.glorot_uniform,
        b: Any = initializers.zeros,
        stride: int = 1,
        padding: Any = "VALID",
        trainable_W: bool = True,
        trainable_b: bool = True,
        *,
        filter_dilations: int | None = 1,
    ) -> Tensor:
        x = self._expect(x, "batch, channels, time")
        W = self.create_variable("W", W, (n_filters, x.shape[1], filter_length), trainable_W)
        b = self.create_variable("b", b, (n_filters,), trainable_b)
        dilation = 1 if filter_dilations is None else filter_dilations
        return convolution(x, W, b, (stride,), padding, (dilation,))


class Pool2D(Layer):
    """The "MAX", "AVG" or "SUM" of windows, which by default do not overlap."""

    _LAYOUT = "batch, channels, height, width"

    @also_named(input="x")
    def forward(
        self, x: Any, pool_shape: Any, pool_type: str = "MAX", strides: Any = None
    ) -> Tensor:
        x = self._expect(x, self._LAYOUT)
        window = _per_axis(pool_shape, x.ndim - 2)
        return pool(
            x,
            window,
            window if strides is None else _per_axis(strides, x.ndim - 2),
            pool_type.upper(),
        )


class Pool1D(Pool2D):
    """`Pool2D` for `(batch, channels, time)`."""

    _LAYOUT = "batch, channels, time"
