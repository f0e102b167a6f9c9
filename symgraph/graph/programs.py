"""Compiling each program once in a process, however many graphs come to it."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import jax
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import mlir

_KEPT = 128  # the most recently wanted programs that stay when nothing uses them
_known: OrderedDict[Any, Future[Any]] = OrderedDict()
_lock = threading.Lock()

# Returns its first `count` operands and compiles to nothing, but JAX takes the others to be used.
# `jit(keep_unused=True)` would do the same, but with it JAX 0.12 never frees a program.
_using = Primitive("using")
_using.multiple_results = True
_using.def_abstract_eval(lambda *operands, count: operands[:count])
mlir.register_lowering(_using, lambda context, *operands, count: operands[:count])


class Programs:
    """Compiles each function only once in a process: `sg.function(..., programs=Programs())`.

    A function is known by the code that it is traced to. So two graphs share a program if they
    differ only in names and in the values of Variables, and never if a constant differs or they
    call a host op. All `Programs` share one store, which keeps the last 128 programs. `len` gives
    the number of different ones that this object was asked for.

    Args:
        compiler_options: Passed to XLA.
    """

    def __init__(self, *, compiler_options: Mapping[str, Any] | None = None) -> None:
        self.compiler_options = dict(compiler_options or {})
        self._used: set[Any] = set()

    def __len__(self) -> int:
        """How many different programs it was asked for."""
        return len(self._used)

    def jit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """Trace a JAX function now, and compile it on another thread unless its code is known.

        Args:
            function: A pure function of arrays, or of nests of them. Its first argument is donated:
                a call may overwrite those arrays.
            *args: Arguments with the shapes, dtypes and devices of the calls to come.

        Returns:
            A Future, whose result is the compiled function.
        """
        jitted = jax.jit(
            _without_graph(function, args),
            donate_argnums=0,
            compiler_options=self.compiler_options or None,
        )
        lowered = jitted.lower(*args)
        code = _digest(lowered) or object()
        key = code, lowered.in_tree, lowered.out_tree, *sorted(self.compiler_options.items())
        with _lock:
            if (found := _known.get(key)) is None or (found.done() and found.exception()):
                found = _compiling(jitted, lowered)
            self._used.add(key)
            if isinstance(code, bytes):
                _known[key] = found
                _known.move_to_end(key)
                while len(_known) > _KEPT:
                    _known.popitem(last=False)
        return found


def _without_graph(function: Callable[..., Any], args: Any) -> Callable[..., Any]:
    """`function` as its trace alone, which keeps no Variable alive.

    It uses every argument, so that each is in its code, counts for its device, and can be donated.
    """
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    traced, nesting = jaxpr_as_fun(jaxpr), jax.tree.structure(shapes)

    def program(*args: Any) -> Any:
        inputs = jax.tree.leaves(args)
        outputs = traced(*inputs)
        return nesting.unflatten(_using.bind(*outputs, *inputs, count=len(outputs)))

    return program


def _digest(lowered: Any) -> bytes | None:
    """A hash of the lowered code; None if that calls Python or gets constants from outside."""
    text = lowered.as_text()
    arguments = text.partition("@main(")[2].partition("\n")[0].count("%arg")
    if "callback" in text or arguments != lowered.in_tree.num_leaves:
        return None
    return hashlib.sha256(text.encode()).digest()


def _compiling(jitted: Any, lowered: Any) -> Future[Any]:
    done, device = Future[Any](), jax.config.jax_default_device  # type: ignore[attr-defined, unused-ignore]

    def work() -> None:
        try:
            with jax.default_device(device):  # JAX finds the result again under the same settings
                lowered.compile()
            done.set_result(jitted)
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=work, name="symgraph-compile").start()
    return done
