"""An op is a pure JAX function. The entry point gives it its name."""

import jax
import jax.numpy as jnp


@jax.custom_vjp
def symlog(x: jax.Array) -> jax.Array:
    """sign(x) log(1 + |x|). JAX's own derivative of that is 0 at 0, where it should be 1."""
    return jnp.sign(x) * jnp.log1p(jnp.abs(x))


symlog.defvjp(lambda x: (symlog(x), x), lambda x, slope: (slope / (1 + jnp.abs(x)),))
