"""Debug mode: finding the node at which a value, or a gradient, stops being finite."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from symgraph.graph.errors import NaNError
from symgraph.graph.evaluate import Observer, observer
from symgraph.graph.node import Tensor, operands


class _Values(Observer):
    def result(self, node: Tensor, value: Any) -> None:
        if any(np.isnan(x).any() for x in _floats(value)):
            raise NaNError(f"The first NaN is in {_blame(node)}")


class _Gradients(Observer):
    """Notes the nodes that pass on a gradient which is not finite, in the backward pass's order."""

    def __init__(self) -> None:
        self.found: list[Tensor] = []

    def operands(self, node: Tensor, values: list[Any]) -> list[Any]:
        def backward(_: None, gradient: Any) -> tuple[Any]:
            if not _is_finite(gradient):
                self.found.append(node)
            return (gradient,)

        tap = jax.custom_vjp(lambda x: x)
        tap.defvjp(lambda x: (x, None), backward)
        return jax.tree.map(lambda x: tap(x) if isinstance(x, jax.core.Tracer) else x, values)


@contextlib.contextmanager
def debugging(watcher: Observer | None = None) -> Iterator[None]:
    """Evaluate node by node in this block, and raise `NaNError` at the first NaN."""
    token = observer.set(watcher or _Values())
    try:
        with jax.disable_jit():
            yield
    finally:
        observer.reset(token)


def check_derivative(node: Tensor, found: Any, forward: Callable[[Any], Any], at: Any) -> None:
    """In debug mode, refuse a derivative of `forward` that is not finite, and name its cause."""
    if not isinstance(observer.get(), _Values) or _is_finite(found):
        return
    forward(at)  # a NaN in the values comes first
    # With a while_loop there is no backward pass to watch.
    with debugging(gradients := _Gradients()), contextlib.suppress(TypeError, ValueError):
        jax.grad(lambda x: forward(x).sum())(at)
    raise NaNError(
        f"The first gradient that is not finite is that of {_blame([*gradients.found, node][0])} "
        "Keep its input away from where its slope is infinite, as in sqrt(x + 1e-8)."
    )


def _blame(node: Tensor) -> str:
    sources = ", ".join(x._describe() for x in operands(node)[:4])
    return f"{node.path} {node.shape}, made at {node.origin}{f' from {sources}' * bool(sources)}."


def _is_finite(nest: Any) -> bool:
    return all(np.isfinite(x).all() for x in _floats(nest))


def _floats(nest: Any) -> list[Any]:
    """The arrays of floats that have values now."""
    concrete = (x for x in jax.tree.leaves(nest) if not isinstance(x, jax.core.Tracer))
    return [x for x in concrete if jnp.issubdtype(jnp.result_type(x), jnp.inexact)]
