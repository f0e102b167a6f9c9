"""Modules of Flax and of Equinox as layers, whose arrays are Variables."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import symgraph.tensor as T
from symgraph.extras import require
from symgraph.graph.op import Op
from symgraph.graph.scope import current_graph
from symgraph.graph.variable import key, typed_key
from symgraph.nn.layers._base import Layer

_MODES = {"train": True, "training": True, "deterministic": False, "inference": False}


class _Module(NamedTuple):
    """A module as pure functions. Its weights, and its other arrays, are each a pytree."""

    call: Callable[..., Any]  # whose parameters say what the module takes
    start: Callable[..., tuple[Any, Any]]  # (key, *inputs) to the weights and the other arrays
    apply: Callable[..., tuple[Any, Any]]  # (weights, others, key, training, *inputs) to y, others


def from_flax(module: Any) -> Callable[..., T.Tensor]:
    """A function of batches that applies a Flax module, such as `actor=` and `critic=` take.

    Each call makes new Variables. Parameters are trainable, and other collections, such as batch
    statistics, get registered updates. Dropout and batch norm obey `Graph.deterministic`: in Linen
    through an argument `train`, `training` or `deterministic` of `__call__`. A module with one
    input gets several as one flat vector. It needs the `flax` extra.

    Args:
        module: A Linen module; a function from `nnx.Rngs` to an NNX module; or an NNX module, from
            whose weights each call then starts.
    """
    linen = require("flax.linen", "flax")
    if isinstance(module, linen.Module):
        return functools.partial(_Foreign, _linen(module), name="flax")
    if not callable(module) or (isinstance(module, type) and issubclass(module, linen.Module)):
        raise TypeError(f"from_flax takes a module, with its sizes given, not {module!r}.")
    nnx = require("flax.nnx", "flax")  # only now, since Flax 0.12.12's fails on JAX 0.12
    make = (lambda _: nnx.clone(module)) if isinstance(module, nnx.Module) else module
    return functools.partial(_Foreign, _nnx(nnx, make), name="flax")


def from_equinox(make: Callable[[Any], Any]) -> Callable[..., T.Tensor]:
    """A function of batches that applies an Equinox module to each row, as `from_flax` gives.

    Each call makes new Variables, and the module's float arrays are trainable. The module gets a
    `key=` if it takes one. This needs the `equinox` extra.

    Args:
        make: A function from a random key to the module, or to the module and its `eqx.nn.State`.
            A batch norm's `axis_name` must be "batch".
    """
    eqx = require("equinox", "equinox")
    if isinstance(make, eqx.Module) or not callable(make):
        raise TypeError(
            "from_equinox takes a function that makes the module, so that each seed has weights "
            "of its own: from_equinox(lambda key: eqx.nn.MLP(4, 64, 64, 1, key=key))."
        )
    return functools.partial(_Foreign, _equinox(eqx, make), name="equinox")


class _Foreign(Layer):
    def forward(self, module: _Module, *inputs: Any) -> T.Tensor:
        inputs = _as_taken(module.call, inputs)
        rows = jax.tree.map(lambda x: T.zeros((1, *x.shape[1:]), x.dtype), inputs)
        start = jax.jit(lambda key, *xs: module.start(typed_key(key, "threefry2x32"), *xs))
        weights, others = Op[Any](start, name="initializer")(key(), *rows)
        weights, others = _variables(weights, True), _variables(others, False)
        mode = current_graph().deterministic

        def apply(weights: Any, others: Any, key: Any, training: bool, *xs: Any) -> Any:
            return module.apply(weights, others, typed_key(key), training, *xs)

        op = Op[Any](apply, name="module")
        y, _ = op(weights, others, T.zeros(2, "uint32"), False, *inputs)
        if not isinstance(y, T.Tensor):
            raise TypeError(f"The module must return one array, not {y!r}.")
        if mode is None:
            return y
        trained, new = op(weights, others, key(), True, *inputs)
        pairs = zip(jax.tree.leaves(others), jax.tree.leaves(new), strict=True)
        self.add_updates({v: T.where(mode, v, x) for v, x in pairs})
        return T.where(mode, y, trained)


def _variables(nest: Any, trainable: bool) -> Any:
    def make(path: Any, x: T.Tensor) -> T.Variable:
        name = jax.tree_util.keystr(path, simple=True, separator=".").replace("/", ".")
        return T.Variable(x, name or "value", trainable, x.shape)

    return jax.tree.map_with_path(make, nest)


def _as_taken(call: Callable[..., Any], inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The inputs as they are, or as one flat vector for a module that takes fewer."""
    parameters = inspect.signature(call).parameters.values()
    named = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    if len(inputs) <= max(len(set(named) - {*_MODES, "key", "state"}), 1):
        return inputs
    return (T.concatenate([T.flatten2d(x) for x in jax.tree.leaves(inputs)], -1),)


def _keywords(call: Callable[..., Any], training: bool, **others: Any) -> dict[str, Any]:
    """Those that tell a module its mode, and `others`, as far as it takes them."""
    offered = {name: training == value for name, value in _MODES.items()} | others
    return {name: x for name, x in offered.items() if name in inspect.signature(call).parameters}


def _linen(module: Any) -> _Module:
    def start(key: Any, *xs: Any) -> tuple[Any, Any]:
        others = dict(module.init(key, *xs, **_keywords(module.__call__, False)))
        return others.pop("params", {}), others

    def apply(weights: Any, others: Any, key: Any, training: bool, *xs: Any) -> tuple[Any, Any]:
        mode = _keywords(module.__call__, training)
        return module.apply({"params": weights, **others}, *xs, rngs=key, mutable=[*others], **mode)

    return _Module(module.__call__, start, apply)


def _nnx(nnx: Any, make: Callable[[Any], Any]) -> _Module:
    model = nnx.eval_shape(lambda: make(nnx.Rngs(0)))
    kinds = nnx.Param, nnx.RngState, ...
    outline, _, streams, _ = nnx.split(model, *kinds)

    def start(key: Any, *_: Any) -> tuple[Any, Any]:
        _, weights, _, others = nnx.split(make(nnx.Rngs(key)), *kinds)
        return nnx.to_pure_dict(weights), nnx.to_pure_dict(others)

    def apply(weights: Any, others: Any, key: Any, training: bool, *xs: Any) -> tuple[Any, Any]:
        shapes, nesting = jax.tree.flatten(nnx.to_pure_dict(streams))
        fresh = [
            jax.random.split(jax.random.fold_in(key, i), x.shape)
            if jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
            else jnp.zeros(x.shape, x.dtype)
            for i, x in enumerate(shapes)
        ]
        live = nnx.merge(outline, weights, nesting.unflatten(fresh), others, copy=True)
        live.train() if training else live.eval()
        y = live(*xs, **_keywords(live.__call__, training))
        return y, nnx.to_pure_dict(nnx.split(live, *kinds)[3])

    return _Module(model.__call__, start, apply)


def _equinox(eqx: Any, make: Callable[[Any], Any]) -> _Module:
    def parts(key: Any) -> tuple[Any, Any, Any]:
        """The weights, the other arrays, and the rest, each in the shape of (module, state)."""
        model, state = made if isinstance(made := make(key), tuple) else (made, None)
        arrays, rest = eqx.partition((model, state), eqx.is_array)
        weights, whole = eqx.partition(arrays[0], eqx.is_inexact_array)
        return weights, (whole, arrays[1]), rest

    def start(key: Any, *_: Any) -> tuple[Any, Any]:
        weights, others, _ = parts(key)
        return _by_path(weights), jax.tree.leaves(others)

    *like, rest = eqx.filter_eval_shape(parts, jax.random.key(0))

    def apply(weights: Any, others: Any, key: Any, training: bool, *xs: Any) -> tuple[Any, Any]:
        weights = jax.tree.structure(like[0]).unflatten([weights[k] for k in _by_path(like[0])])
        whole, state = jax.tree.structure(like[1]).unflatten(others)
        model = eqx.nn.inference_mode(eqx.combine(weights, whole, rest[0]), not training)

        def one(key: Any, *row: Any) -> tuple[Any, Any]:
            how = _keywords(model.__call__, training, key=key)
            return (model(*row, **how), None) if state is None else model(*row, state, **how)

        keys = jax.random.split(key, jax.tree.leaves(xs)[0].shape[0]) if training else None
        y, after = jax.vmap(one, out_axes=(0, None), axis_name="batch")(keys, *xs)
        return y, jax.tree.leaves((whole, after))

    return _Module(eqx.combine(like[0], like[1][0], rest[0]).__call__, start, apply)


def _by_path(nest: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(nest)
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}
