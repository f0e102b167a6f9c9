"""NumPy functions inside JAX programs."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from symgraph.graph.errors import ShapeError


def on_host(function: Callable[..., Any], declare: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a NumPy function so that JAX can trace it. `declare` gives its shapes and dtypes."""

    @functools.wraps(function)
    def traceable(*args: Any, **kwargs: Any) -> Any:
        declared = declare(*args, **kwargs)
        several = isinstance(declared, list)
        expected = [
            jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))
            for shape, dtype in (declared if several else [declared])
        ]
        leaves, tree = jax.tree.flatten((args, kwargs))
        moving = [i for i, x in enumerate(leaves) if isinstance(x, jax.Array)]
        # The callback outlives the trace, so it must not hold on to tracers.
        static = [None if isinstance(x, jax.Array) else x for x in leaves]

        def call(*arrays: Any) -> list[np.ndarray]:
            given = dict(zip(moving, map(np.array, arrays), strict=True))
            args, kwargs = tree.unflatten([given.get(i, x) for i, x in enumerate(static)])
            result = function(*args, **kwargs)
            found = [np.asarray(x) for x in (result if several else [result])]
            if [x.shape for x in found] != [x.shape for x in expected]:
                raise ShapeError(
                    f"The host op {function.__name__} declared the shapes "
                    f"{[x.shape for x in expected]} and returned {[x.shape for x in found]}."
                )
            return [x.astype(e.dtype) for x, e in zip(found, expected, strict=True)]

        arrays = [leaves[i] for i in moving]
        if any(isinstance(x, jax.core.Tracer) for x in arrays):
            found = jax.pure_callback(call, expected, *arrays, vmap_method="sequential")
        else:
            found = call(*arrays)
        return tuple(found) if several else found[0]

    return traceable
