"""Random draws.

A draw has one value per call or loop step, which its gradient and its clones share. Its stream
follows from the graph's seed and from the draw's scope and place in it; `seed=` fixes it instead.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from symgraph.graph.node import Tensor
from symgraph.graph.op import Op, register_op
from symgraph.graph.variable import key, typed_key

__all__ = [
    "bernoulli",
    "beta",
    "categorical",
    "choice",
    "exponential",
    "gamma",
    "gumbel",
    "key",
    "laplace",
    "normal",
    "permutation",
    "poisson",
    "rand",
    "randint",
    "randn",
    "shuffle",
    "truncated_normal",
    "uniform",
]


def _sampler(draw: Callable[..., Any], generator: str = "philox4x32") -> Op[Tensor]:
    def sample(key: Any, shape: Any = None, **arguments: Any) -> Any:
        if shape is not None:
            arguments["shape"] = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        return draw(typed_key(key, generator), **arguments)

    return register_op(sample, name=f"random.{draw.__name__}")


_bernoulli = _sampler(jax.random.bernoulli)
_beta = _sampler(jax.random.beta)
_categorical = _sampler(jax.random.categorical)
_choice = _sampler(jax.random.choice)
_exponential = _sampler(jax.random.exponential)
_gamma = _sampler(jax.random.gamma)
_gumbel = _sampler(jax.random.gumbel)
_laplace = _sampler(jax.random.laplace)
_normal = _sampler(jax.random.normal)
_poisson = _sampler(jax.random.poisson, "threefry2x32")  # JAX has it for no other
_randint = _sampler(jax.random.randint)
_truncated_normal = _sampler(jax.random.truncated_normal)
_uniform = _sampler(jax.random.uniform)


def _shuffle(key: Any, x: Any, axis: int, independent: bool) -> Any:
    size = x if isinstance(x, int) else jnp.shape(x)[axis]
    bits = max(size - 1, 1).bit_length()
    if independent or bits > 20:
        return jax.random.permutation(typed_key(key), x, axis, independent)
    # XLA's CPU sort is ten times as fast on one array as on a pair, so each word holds random
    # bits and, below them, its own index. Further rounds undo the order that ties leave.
    low, index = jnp.uint32(2**bits - 1), jnp.arange(size, dtype="uint32")
    order = jnp.arange(size)
    for noise in jax.random.bits(typed_key(key), (-(-(2 * bits + 2) // (32 - bits)), size)):
        order = order[jnp.sort(noise & ~low | index, stable=False) & low]
    return order if isinstance(x, int) else jnp.take(x, order, axis)


_permutation: Op[Tensor] = register_op(_shuffle, name="random.permutation")


def normal(shape: Any = (), dtype: Any = jnp.float32, *, seed: int | None = None) -> Tensor:
    """Standard normal values."""
    return _normal(key(seed=seed), shape, dtype=dtype)


def randn(shape: Any = (), seed: int | None = None) -> Tensor:
    """Standard normal values."""
    return normal(shape, seed=seed)


def uniform(
    shape: Any = (),
    dtype: Any = jnp.float32,
    minval: Any = 0.0,
    maxval: Any = 1.0,
    *,
    seed: int | None = None,
) -> Tensor:
    """Uniform values from `minval` up to, and not including, `maxval`."""
    return _uniform(key(seed=seed), shape, dtype=dtype, minval=minval, maxval=maxval)


def rand(shape: Any = (), seed: int | None = None) -> Tensor:
    """Uniform values in [0, 1)."""
    return uniform(shape, seed=seed)


def randint(
    shape: Any, minval: Any, maxval: Any, dtype: Any = jnp.int32, *, seed: int | None = None
) -> Tensor:
    """Uniform integers from `minval` up to, and not including, `maxval`."""
    return _randint(key(seed=seed), shape, minval=minval, maxval=maxval, dtype=dtype)


def bernoulli(p: Any = 0.5, shape: Any = None, *, seed: int | None = None) -> Tensor:
    """Booleans that are true with probability `p`."""
    return _bernoulli(key(seed=seed), shape, p=p * 1.0)


def categorical(
    logits: Any, axis: int = -1, shape: Any = None, *, seed: int | None = None
) -> Tensor:
    """Indices along `axis`, with the probabilities `softmax(logits)`."""
    return _categorical(key(seed=seed), shape, logits=logits, axis=axis)


def permutation(
    x: Any, axis: int = 0, *, independent: bool = False, seed: int | None = None
) -> Tensor:
    """`x` shuffled along `axis`, or a shuffled `range(x)` for a size.

    With `independent`, each line along the axis gets an order of its own.
    """
    return _permutation(key(seed=seed), x=x, axis=axis, independent=independent)


shuffle = permutation


def choice(
    a: Any, shape: Any = (), replace: bool = True, p: Any = None, *, seed: int | None = None
) -> Tensor:
    """Rows of `a`, or values of `range(a)`, with the probabilities `p`."""
    return _choice(key(seed=seed), shape, a=a, replace=replace, p=p)


def truncated_normal(
    lower: Any, upper: Any, shape: Any = None, *, seed: int | None = None
) -> Tensor:
    """Standard normal values, given that they lie between the bounds."""
    return _truncated_normal(key(seed=seed), shape, lower=lower, upper=upper)


def beta(a: Any, b: Any, shape: Any = None, *, seed: int | None = None) -> Tensor:
    """Beta values, differentiable in `a` and `b`."""
    return _beta(key(seed=seed), shape, a=a, b=b)


def gamma(a: Any, shape: Any = None, *, seed: int | None = None) -> Tensor:
    """Gamma values with the concentration `a` and scale 1."""
    return _gamma(key(seed=seed), shape, a=a)


def poisson(lam: Any, shape: Any = None, *, seed: int | None = None) -> Tensor:
    """Poisson counts with the mean `lam`."""
    return _poisson(key(seed=seed), shape, lam=lam)


def exponential(shape: Any = (), *, seed: int | None = None) -> Tensor:
    """Exponential values with mean 1."""
    return _exponential(key(seed=seed), shape)


def gumbel(shape: Any = (), *, seed: int | None = None) -> Tensor:
    """Standard Gumbel values."""
    return _gumbel(key(seed=seed), shape)


def laplace(shape: Any = (), *, seed: int | None = None) -> Tensor:
    """Standard Laplace values."""
    return _laplace(key(seed=seed), shape)
