"""Registers JAX's own functions as ops."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from symgraph.graph import registry
from symgraph.graph.op import Op, register_op

_Function = TypeVar("_Function", bound=Callable[..., Any])


def wrap(module: ModuleType, name: str, prefix: str = "") -> Op[Any]:
    """The op for `module.name`. If this version of JAX lacks it, using the op says so."""

    def absent(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"the installed JAX has no {module.__name__}.{name}")

    return register_op(getattr(module, name, absent), name=prefix + name)


def offer(function: Callable[..., Any], prefix: str = "") -> Op[Any]:
    """The op for `function`, under a name that a program's own op may take over."""
    name = prefix + function.__name__
    return registry.offer(name, Op(function, name=name))


def also_named(**ours_by_theirs: str) -> Callable[[_Function], _Function]:
    """Let a function take its arguments under SymJAX's keywords too: `also_named(input="x")`."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            theirs = [key for key in kwargs if key in ours_by_theirs]
            renamed = {ours_by_theirs[key]: kwargs.pop(key) for key in theirs}
            return function(*args, **kwargs, **renamed)

        return call

    return decorate
