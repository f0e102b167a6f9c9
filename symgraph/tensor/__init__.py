"""`T`: tensors, and the functions of `jax.numpy` and `jax.nn` on them.

Ops from `register_op` and from installed plugins are attributes of this module too.
"""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from symgraph.graph import registry as _registry
from symgraph.graph.control import cond, scan
from symgraph.graph.control import map_rows as map
from symgraph.graph.derivatives import stop_gradient
from symgraph.graph.function import get
from symgraph.graph.node import Tensor
from symgraph.graph.op import Op as _Op
from symgraph.graph.sizes import shape
from symgraph.graph.traverse import clone
from symgraph.graph.variable import Placeholder, Variable
from symgraph.tensor import _activations, _numpy, _offered, linalg, random
from symgraph.tensor._activations import *  # noqa: F403
from symgraph.tensor._extras import (
    Tuple,
    cast,
    digamma,
    dynamic_slice,
    dynamic_update_slice,
    erf,
    flatten,
    flatten2d,
    gammaln,
    index,
    index_add,
    index_update,
    range,
    top_k,
)
from symgraph.tensor._loops import while_loop
from symgraph.tensor._numpy import *  # noqa: F403

# These names come through `__getattr__`, where a program's op of the same name goes first.
if TYPE_CHECKING:
    from symgraph.tensor._offered import *  # noqa: F403
else:
    del fft  # noqa: F821, importing the submodule bound it

newaxis = None

__all__ = [
    "Placeholder",
    "Tensor",
    "Tuple",
    "Variable",
    "cast",
    "clone",
    "cond",
    "digamma",
    "dynamic_slice",
    "dynamic_update_slice",
    "e",
    "erf",
    "flatten",
    "flatten2d",
    "gammaln",
    "get",
    "index",
    "index_add",
    "index_update",
    "inf",
    "linalg",
    "map",
    "nan",
    "newaxis",
    "pi",
    "random",
    "range",
    "scan",
    "shape",
    "stop_gradient",
    "top_k",
    "while_loop",
]
__all__ += _numpy.__all__
__all__ += _activations.__all__
__all__ += _offered.__all__
_registry.reserve(__all__)


def __getattr__(name: str) -> _Op[Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    return _registry.lookup(name)
