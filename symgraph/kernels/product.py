"""A matrix product whose gradient against the weights suits XLA's CPU kernels.

That gradient is xᵀ g. XLA gives a product with a transposed left side to a slower kernel, which
also wakes other threads however small the matrices are. So the transposition is made first.
"""

from typing import Any

import jax
from jax import lax
from jax.custom_derivatives import SymbolicZero


@jax.custom_jvp
def product(x: Any, W: Any) -> Any:
    """`x @ W`, for two matrices."""
    return x @ W


def _derivative(primals: Any, tangents: Any) -> tuple[Any, Any]:
    (x, W), (dx, dW) = primals, tangents
    terms = [] if isinstance(dx, SymbolicZero) else [product(dx, W)]
    if not isinstance(dW, SymbolicZero):
        terms.append(_along_weights(x, dW))
    return product(x, W), sum(terms[1:], terms[0])


def _along_weights(x: Any, dW: Any) -> Any:
    """`x @ dW`, written so that its transpose turns whichever of x and g moves fewer numbers."""
    rows, (inputs, outputs) = x.shape[0], dW.shape
    if jax.export.is_symbolic_dim(rows):
        return x @ dW
    if rows * inputs <= (rows + inputs) * outputs:
        return lax.dot_general(_turned(x), dW, (((0,), (0,)), ((), ())))
    return _turned(lax.dot_general(_turned(dW), x, (((1,), (1,)), ((), ()))))


def _turned(x: Any) -> Any:
    return lax.optimization_barrier(lax.optimization_barrier(x).T)


product.defjvp(_derivative, symbolic_zeros=True)
