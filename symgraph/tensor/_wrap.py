"""Registers JAX's own functions as ops."""

from types import ModuleType
from typing import Any

from symgraph.graph.op import Op, register_op


def wrap(module: ModuleType, name: str, prefix: str = "") -> Op[Any]:
    """The op for `module.name`. If this version of JAX lacks it, using the op says so."""

    def absent(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"the installed JAX has no {module.__name__}.{name}")

    return register_op(getattr(module, name, absent), name=prefix + name)
