"""JAX's primitives that ONNX lacks, or computes less exactly, written with those that it has.

Each function takes a primitive's inputs and its parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax


def round_away_from_zero(x: Any) -> Any:
    """Rounding that takes 2.5 to 3. ONNX's takes it to 2."""
    whole = jnp.floor(abs(x))
    return jnp.sign(x) * jnp.where(abs(x) - whole >= 0.5, whole + 1, whole)


def gathered_places(
    x: Any, index: Any, shape: Sequence[int], dimension_numbers: Any, slice_sizes: Any, **_: Any
) -> tuple[Any, Any]:
    """For each element of a gather's result, which has this `shape`, its index in `x.ravel()`.

    A slice that would leave `x` is moved inside it. The second result is False for those.
    """
    about = dimension_numbers
    index_axes = [i for i in range(len(shape)) if i not in about.offset_dims]
    paired = dict(zip(about.operand_batching_dims, about.start_indices_batching_dims, strict=True))
    slice_axes = iter(about.offset_dims)
    flat, inside = jnp.zeros(shape, "int32"), jnp.ones(shape, bool)
    for axis, size in enumerate(x.shape):
        flat *= size
        if axis in about.start_index_map:
            column = lax.index_in_dim(index, about.start_index_map.index(axis), -1, keepdims=False)
            start = lax.broadcast_in_dim(column.astype("int32"), shape, index_axes)
            moved = jnp.clip(start, 0, size - slice_sizes[axis])
            flat, inside = flat + moved, inside & (moved == start)
        if axis in paired:
            flat += lax.broadcasted_iota("int32", shape, index_axes[paired[axis]])
        elif axis not in about.collapsed_slice_dims:
            flat += lax.broadcasted_iota("int32", shape, next(slice_axes))
    return flat, inside


def _pad(x: Any, value: Any, padding_config: Sequence[tuple[int, int, int]]) -> Any:
    if any(min(low, high) < 0 or between for low, high, between in padding_config):
        raise NotImplementedError("it needs a padding that crops or spreads.")
    for axis, (low, high, _) in enumerate(padding_config):
        sides = [jnp.full((*x.shape[:axis], n, *x.shape[axis + 1 :]), value) for n in (low, high)]
        x = jnp.concatenate([sides[0]] * bool(low) + [x] + [sides[1]] * bool(high), axis)
    return x


def _integer_pow(x: Any, y: int) -> Any:
    """By repeated squaring, as XLA does it."""
    if y < 0:
        return 1 / _integer_pow(x, -y)
    if y < 2:
        return x if y else jnp.ones_like(x)
    half = _integer_pow(x * x, y // 2)
    return half * x if y % 2 else half


def _log1p(x: Any, **_: Any) -> Any:
    """Near 0, the ratio undoes the rounding of 1 + x."""
    rounded = 1 + x
    near_zero = jnp.where(rounded == 1, x, jnp.log(rounded) * x / (rounded - 1))
    return jnp.where(abs(x) < 0.5, near_zero, jnp.log(rounded))


def _expm1(x: Any, **_: Any) -> Any:
    return jnp.where(abs(x) < 0.5, jnp.tanh(x / 2) * (jnp.exp(x) + 1), jnp.exp(x) - 1)


FORMS: dict[str, Callable[..., Any]] = {
    "copy": lambda x: x,
    "erfc": lambda x: 1 - lax.erf(x),
    "expm1": _expm1,
    "integer_pow": _integer_pow,
    "pad": _pad,
    "is_finite": lambda x: abs(x) < jnp.inf,
    "log1p": _log1p,
    "logistic": lambda x, **_: 1 / (1 + jnp.exp(-x)),  # ONNX Runtime's Sigmoid is 0 below −18
    "ne": lambda a, b: ~(a == b),
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "square": lambda x: x * x,
    "stop_gradient": lambda x: x,
}
