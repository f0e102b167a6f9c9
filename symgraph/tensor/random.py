"""Random draws.

A draw has one value per call or loop step, which its gradient and its clones share. Its stream
follows from the graph's seed and from the draw's scope and place in it; `seed=` fixes it instead.
`name=` names the node. A `shape` of None is that of the parameters, broadcast together.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from symgraph.graph.node import Tensor
from symgraph.graph.op import Op, register_op
from symgraph.graph.variable import key, typed_key
from symgraph.tensor._wrap import offer

# fmt: off
__all__ = [
    "ball", "bernoulli", "beta", "binomial", "bits", "categorical", "cauchy", "chisquare", "choice",
    "dirichlet", "double_sided_maxwell", "exponential", "f", "gamma", "generalized_normal",
    "geometric", "gumbel", "key", "laplace", "loggamma", "logistic", "lognormal", "maxwell",
    "multinomial", "multivariate_normal", "normal", "orthogonal", "pareto", "permutation",
    "poisson", "rademacher", "rand", "randint", "randn", "rayleigh", "shuffle", "t", "triangular",
    "truncated_normal", "uniform", "wald", "weibull_min",
]
# fmt: on


def _sampler(draw: Callable[..., Any], generator: str = "philox4x32") -> Op[Tensor]:
    def sample(key: Any, shape: Any, arguments: dict[str, Any]) -> Any:
        if shape is not None:
            shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
            arguments = arguments | {"shape": shape}
        return _computed_once(draw(typed_key(key, generator), **arguments))

    sample.__name__ = draw.__name__
    return offer(sample, "random.")


def _computed_once(x: Any) -> Any:
    """`x`, divided by a 1 that XLA does not see through.

    XLA copies cheap operations into each kernel that reads their result, and a generator is some
    hundreds of them. It copies no division.
    """
    return x / (x.astype(int) | 1 != 0).astype(x.dtype) if x.dtype.kind == "f" else x


def _draw(
    sampler: Op[Tensor], seed: int | None, name: str | None, shape: Any, **arguments: Any
) -> Tensor:
    return sampler(key(seed=seed), shape, arguments, name=name)


_ball = _sampler(jax.random.ball)
_bernoulli = _sampler(jax.random.bernoulli)
_beta = _sampler(jax.random.beta)
_binomial = _sampler(jax.random.binomial)
_bits = _sampler(jax.random.bits)
_categorical = _sampler(jax.random.categorical)
_cauchy = _sampler(jax.random.cauchy)
_chisquare = _sampler(jax.random.chisquare)
_choice = _sampler(jax.random.choice)
_dirichlet = _sampler(jax.random.dirichlet)
_double_sided_maxwell = _sampler(jax.random.double_sided_maxwell)
_exponential = _sampler(jax.random.exponential)
_f = _sampler(jax.random.f)
_gamma = _sampler(jax.random.gamma)
_generalized_normal = _sampler(jax.random.generalized_normal)
_geometric = _sampler(jax.random.geometric)
_gumbel = _sampler(jax.random.gumbel)
_laplace = _sampler(jax.random.laplace)
_loggamma = _sampler(jax.random.loggamma)
_logistic = _sampler(jax.random.logistic)
_lognormal = _sampler(jax.random.lognormal)
_maxwell = _sampler(jax.random.maxwell)
_multinomial = _sampler(jax.random.multinomial)
_multivariate_normal = _sampler(jax.random.multivariate_normal)
_normal = _sampler(jax.random.normal)
_orthogonal = _sampler(jax.random.orthogonal)
_pareto = _sampler(jax.random.pareto)
_poisson = _sampler(jax.random.poisson, "threefry2x32")  # JAX has it for no other
_rademacher = _sampler(jax.random.rademacher)
_randint = _sampler(jax.random.randint)
_rayleigh = _sampler(jax.random.rayleigh)
_t = _sampler(jax.random.t)
_triangular = _sampler(jax.random.triangular)
_truncated_normal = _sampler(jax.random.truncated_normal)
_uniform = _sampler(jax.random.uniform)
_wald = _sampler(jax.random.wald)
_weibull_min = _sampler(jax.random.weibull_min)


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


def normal(
    shape: Any = (), dtype: Any = jnp.float32, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Standard normal values."""
    return _draw(_normal, seed, name, shape, dtype=dtype)


def randn(
    shape: Any = (), seed: Any = None, *, dtype: Any = jnp.float32, name: str | None = None
) -> Tensor:
    """Standard normal values. The second argument is a seed or, as in SymJAX, a dtype."""
    seed, dtype = _seed_and_dtype(seed, dtype)
    return normal(shape, dtype, seed=seed, name=name)


def uniform(
    shape: Any = (),
    dtype: Any = jnp.float32,
    minval: Any = 0.0,
    maxval: Any = 1.0,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Uniform values from `minval` up to, and not including, `maxval`."""
    return _draw(_uniform, seed, name, shape, dtype=dtype, minval=minval, maxval=maxval)


def rand(
    shape: Any = (),
    seed: Any = None,
    minval: Any = 0.0,
    maxval: Any = 1.0,
    *,
    dtype: Any = jnp.float32,
    name: str | None = None,
) -> Tensor:
    """Uniform values, by default in [0, 1). The second argument is a seed or a dtype."""
    seed, dtype = _seed_and_dtype(seed, dtype)
    return uniform(shape, dtype, minval, maxval, seed=seed, name=name)


def _seed_and_dtype(second: Any, dtype: Any) -> tuple[int | None, Any]:
    return (None, second) if isinstance(second, str | type | np.dtype) else (second, dtype)


def randint(
    shape: Any,
    minval: Any,
    maxval: Any,
    dtype: Any = jnp.int32,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Uniform integers from `minval` up to, and not including, `maxval`."""
    return _draw(_randint, seed, name, shape, minval=minval, maxval=maxval, dtype=dtype)


def bernoulli(
    p: Any = 0.5, shape: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Booleans that are true with probability `p`."""
    return _draw(_bernoulli, seed, name, shape, p=p * 1.0)


def categorical(
    logits: Any,
    axis: int = -1,
    shape: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Indices along `axis`, with the probabilities `softmax(logits)`."""
    return _draw(_categorical, seed, name, shape, logits=logits, axis=axis)


def permutation(
    x: Any,
    axis: int = 0,
    *,
    independent: bool = False,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` shuffled along `axis`, or a shuffled `range(x)` for a size.

    With `independent`, each line along the axis gets an order of its own.
    """
    return _permutation(key(seed=seed), x=x, axis=axis, independent=independent, name=name)


shuffle = permutation


def choice(
    a: Any,
    shape: Any = (),
    replace: bool = True,
    p: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Rows of `a`, or values of `range(a)`, with the probabilities `p`."""
    return _draw(_choice, seed, name, shape, a=a, replace=replace, p=p)


def truncated_normal(
    lower: Any,
    upper: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Standard normal values, given that they lie between the bounds."""
    return _draw(_truncated_normal, seed, name, shape, lower=lower, upper=upper, dtype=dtype)


def beta(
    a: Any,
    b: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Beta values, differentiable in `a` and `b`."""
    return _draw(_beta, seed, name, shape, a=a, b=b, dtype=dtype)


def gamma(
    a: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Gamma values with the concentration `a` and scale 1."""
    return _draw(_gamma, seed, name, shape, a=a, dtype=dtype)


def poisson(
    lam: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Poisson counts with the mean `lam`."""
    return _draw(_poisson, seed, name, shape, lam=lam, dtype=dtype)


def exponential(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Exponential values with mean 1."""
    return _draw(_exponential, seed, name, shape, dtype=dtype)


def gumbel(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Standard Gumbel values."""
    return _draw(_gumbel, seed, name, shape, dtype=dtype)


def laplace(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Standard Laplace values."""
    return _draw(_laplace, seed, name, shape, dtype=dtype)


def ball(
    d: int,
    p: Any = 2,
    shape: Any = (),
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Points that are uniform in the unit ball of the `p`-norm, on a last axis of size `d`."""
    return _draw(_ball, seed, name, shape, d=d, p=p, dtype=dtype)


def binomial(
    n: Any,
    p: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The number of successes in `n` trials of probability `p`, as floats."""
    return _draw(_binomial, seed, name, shape, n=n, p=p, dtype=dtype)


def bits(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Unsigned integers whose bits are all uniform."""
    return _draw(_bits, seed, name, shape, dtype=dtype)


def cauchy(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Standard Cauchy values."""
    return _draw(_cauchy, seed, name, shape, dtype=dtype)


def chisquare(
    df: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Chi-square values with `df` degrees of freedom."""
    return _draw(_chisquare, seed, name, shape, df=df, dtype=dtype)


def dirichlet(
    alpha: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Points on the simplex, with the concentrations on the last axis of `alpha`."""
    return _draw(_dirichlet, seed, name, shape, alpha=alpha, dtype=dtype)


def double_sided_maxwell(
    loc: Any,
    scale: Any,
    shape: Any = (),
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`loc + scale * m`, where m is a Maxwell value with a random sign."""
    return _draw(_double_sided_maxwell, seed, name, shape, loc=loc, scale=scale, dtype=dtype)


def f(
    dfnum: Any,
    dfden: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values of the F distribution, with these degrees of freedom above and below."""
    return _draw(_f, seed, name, shape, dfnum=dfnum, dfden=dfden, dtype=dtype)


def generalized_normal(
    p: Any, shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Values whose density is proportional to exp(−|x|^p)."""
    return _draw(_generalized_normal, seed, name, shape, p=p, dtype=dtype)


def geometric(
    p: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The number of trials of probability `p` up to and including the first success."""
    return _draw(_geometric, seed, name, shape, p=p, dtype=dtype)


def loggamma(
    a: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The logs of `gamma` values, which stay exact for a small `a`."""
    return _draw(_loggamma, seed, name, shape, a=a, dtype=dtype)


def logistic(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Standard logistic values."""
    return _draw(_logistic, seed, name, shape, dtype=dtype)


def lognormal(
    sigma: Any = 1.0,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """exp(`sigma` · z), for a standard normal z."""
    return _draw(_lognormal, seed, name, shape, sigma=sigma, dtype=dtype)


def maxwell(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Maxwell values: the lengths of standard normal vectors in three dimensions."""
    return _draw(_maxwell, seed, name, shape, dtype=dtype)


def multinomial(
    n: Any,
    p: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """How `n` trials fall into the classes on the last axis of `p`. `shape` includes that axis."""
    return _draw(_multinomial, seed, name, shape, n=n, p=p, dtype=dtype)


def multivariate_normal(
    mean: Any,
    cov: Any,
    shape: Any = None,
    dtype: Any = None,
    method: str = "cholesky",
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal vectors on a last axis, after `shape`. A singular `cov` needs `method="svd"`."""
    return _draw(
        _multivariate_normal, seed, name, shape, mean=mean, cov=cov, dtype=dtype, method=method
    )


def orthogonal(
    n: int,
    shape: Any = (),
    dtype: Any = None,
    m: int | None = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Uniform orthogonal matrices of `n` by `n`, or `n` by `m`, on the axes after `shape`."""
    return _draw(_orthogonal, seed, name, shape, n=n, dtype=dtype, m=m)


def pareto(
    b: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values from 1 up, that exceed x with probability x^−b."""
    return _draw(_pareto, seed, name, shape, b=b, dtype=dtype)


def rademacher(
    shape: Any = (), dtype: Any = None, *, seed: int | None = None, name: str | None = None
) -> Tensor:
    """−1 or 1, with equal probability."""
    return _draw(_rademacher, seed, name, shape, dtype=dtype)


def rayleigh(
    scale: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Rayleigh values, whose mode is `scale`."""
    return _draw(_rayleigh, seed, name, shape, scale=scale, dtype=dtype)


def t(
    df: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Student's t values with `df` degrees of freedom."""
    return _draw(_t, seed, name, shape, df=df, dtype=dtype)


def triangular(
    left: Any,
    mode: Any,
    right: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values whose density rises in a line from `left` to `mode`, and falls to `right`."""
    return _draw(_triangular, seed, name, shape, left=left, mode=mode, right=right, dtype=dtype)


def wald(
    mean: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Inverse Gaussian values with this mean, and a shape parameter of 1."""
    return _draw(_wald, seed, name, shape, mean=mean, dtype=dtype)


def weibull_min(
    scale: Any,
    concentration: Any,
    shape: Any = (),
    dtype: Any = None,
    *,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values that exceed x with probability exp(−(x / scale)^concentration)."""
    return _draw(
        _weibull_min, seed, name, shape, scale=scale, concentration=concentration, dtype=dtype
    )
