"""The functions of `jax.numpy.linalg` as ops."""

from typing import Any

from jax.numpy import linalg

from symgraph.graph.node import Tensor
from symgraph.graph.op import Op
from symgraph.tensor._wrap import wrap

# fmt: off
__all__ = [
    "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv",
    "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose",
    "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot",
    "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]
# fmt: on

cholesky: Op[Tensor] = wrap(linalg, "cholesky", "linalg.")
cond: Op[Tensor] = wrap(linalg, "cond", "linalg.")
cross: Op[Tensor] = wrap(linalg, "cross", "linalg.")
det: Op[Tensor] = wrap(linalg, "det", "linalg.")
diagonal: Op[Tensor] = wrap(linalg, "diagonal", "linalg.")
eig: Op[Any] = wrap(linalg, "eig", "linalg.")
eigh: Op[Any] = wrap(linalg, "eigh", "linalg.")
eigvals: Op[Tensor] = wrap(linalg, "eigvals", "linalg.")
eigvalsh: Op[Tensor] = wrap(linalg, "eigvalsh", "linalg.")
inv: Op[Tensor] = wrap(linalg, "inv", "linalg.")
lstsq: Op[Any] = wrap(linalg, "lstsq", "linalg.")
matmul: Op[Tensor] = wrap(linalg, "matmul", "linalg.")
matrix_norm: Op[Tensor] = wrap(linalg, "matrix_norm", "linalg.")
matrix_power: Op[Tensor] = wrap(linalg, "matrix_power", "linalg.")
matrix_rank: Op[Tensor] = wrap(linalg, "matrix_rank", "linalg.")
matrix_transpose: Op[Tensor] = wrap(linalg, "matrix_transpose", "linalg.")
multi_dot: Op[Tensor] = wrap(linalg, "multi_dot", "linalg.")
norm: Op[Tensor] = wrap(linalg, "norm", "linalg.")
outer: Op[Tensor] = wrap(linalg, "outer", "linalg.")
pinv: Op[Tensor] = wrap(linalg, "pinv", "linalg.")
qr: Op[Any] = wrap(linalg, "qr", "linalg.")
slogdet: Op[Any] = wrap(linalg, "slogdet", "linalg.")
solve: Op[Tensor] = wrap(linalg, "solve", "linalg.")
svd: Op[Any] = wrap(linalg, "svd", "linalg.")
svdvals: Op[Tensor] = wrap(linalg, "svdvals", "linalg.")
tensordot: Op[Tensor] = wrap(linalg, "tensordot", "linalg.")
tensorinv: Op[Tensor] = wrap(linalg, "tensorinv", "linalg.")
tensorsolve: Op[Tensor] = wrap(linalg, "tensorsolve", "linalg.")
trace: Op[Tensor] = wrap(linalg, "trace", "linalg.")
vecdot: Op[Tensor] = wrap(linalg, "vecdot", "linalg.")
vector_norm: Op[Tensor] = wrap(linalg, "vector_norm", "linalg.")
