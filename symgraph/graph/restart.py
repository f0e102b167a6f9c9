"""The initializers of Variables as a graph, so that compiled code can start them again."""

from collections.abc import Collection
from typing import Any

import jax.numpy as jnp
import numpy as np

from symgraph.graph.host import on_host
from symgraph.graph.node import Tensor
from symgraph.graph.op import Op, as_tensor
from symgraph.graph.traverse import clone
from symgraph.graph.variable import Stream, Variable

_filled: Op[Tensor] = Op(lambda x, shape, dtype: jnp.full(shape, x, dtype), name="initial")


def initial_values(
    variables: Collection[Variable], *, seed: Tensor | None = None
) -> dict[Variable, Tensor]:
    """For each Variable its initializer as a tensor, which reads the others' initial values.

    As a Step's updates they start the Variables again, with other draws in each call.

    Args:
        variables: Those to start. Any other that an initializer reads keeps its value.
        seed: For the random streams among them, a Graph's seed as two uint32s, the high one first.
            The values are then those that `Graph.reseed` gives.
    """
    streams = [v for v in variables if isinstance(v, Stream)]
    found: dict[Variable, Tensor] = {}
    if seed is not None and streams:

        def keys(words: np.ndarray) -> np.ndarray:
            return np.stack([x.first_key(int(words[0]) << 32 | int(words[1])) for x in streams])

        host: Any = Op(on_host(keys, lambda _: ((len(streams), 2), "uint32")))
        found.update(zip(streams, host(seed), strict=True))
    for v in sorted(set(variables) - set(found), key=lambda v: v._serial):
        value = clone(as_tensor(v._initializer, v.dtype), found, strict=False)
        found[v] = _filled(value, v.shape, v.dtype)
    return found
