"""From a JAX function to ONNX, for the primitives that policies are made of."""

import functools
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.extend
import numpy as np
import onnx
from onnx import helper, numpy_helper

from agents.experiments import onnx_forms

_ALIKE = "Abs Add Ceil Cos Erf Exp Floor Log Max Min Mul Neg Pow Sign Sin Sqrt Sub Tanh"
_NUMERIC = {name.lower(): name for name in _ALIKE.split()} | {
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "lt": "Less",
}
_LOGICAL = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}
_REDUCERS = {"sum": "Sum", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")


def convert(
    function: Callable[..., Any], inputs: Mapping[str, Any], outputs: Sequence[str]
) -> bytes:
    """The ONNX model of a JAX function. A primitive that ONNX lacks raises NotImplementedError.

    32-bit integers enter and leave as int64, which is what Gymnasium's discrete spaces hold.

    Args:
        function: Takes an array for each input, and gives a tuple of arrays.
        inputs: For each input's name, something with its shape and dtype. The first axis is the
            batch, of any size.
        outputs: The names of the outputs.
    """
    (rows,) = jax.export.symbolic_shape("batch")
    shapes = [jax.ShapeDtypeStruct((rows, *x.shape[1:]), x.dtype) for x in inputs.values()]
    traced: Any = jax.make_jaxpr(function)(*shapes)
    builder = _Builder(next(iter(inputs)), rows)
    given = [builder.cast(name, x.dtype) for name, x in inputs.items()]
    for name, x, like in zip(outputs, builder.run(traced, given), traced.out_avals, strict=True):
        builder.nodes.append(
            helper.make_node("Cast", [builder.name(x)], [name], to=_outer(like.dtype))
        )

    def declared(names: Any, likes: Any) -> list[Any]:
        pairs = zip(names, likes, strict=True)
        return [
            helper.make_tensor_value_info(name, _outer(x.dtype), ["batch", *x.shape[1:]])
            for name, x in pairs
        ]

    graph = helper.make_graph(
        builder.nodes,
        "policy",
        declared(inputs, shapes),
        declared(outputs, traced.out_avals),
        builder.constants,
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8, producer_name="symgraph"
    )
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _outer(dtype: Any) -> int:
    """The ONNX type of a model's input or output."""
    return helper.np_dtype_to_tensor_dtype(np.dtype("int64" if dtype == "int32" else dtype))


def _inner(dtype: Any) -> np.dtype[Any]:
    """The type in which values are held. Runtimes have few kernels for the other integers."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu" and dtype.itemsize < 4:
        return np.dtype("int32")
    return np.dtype("int64") if dtype == "uint32" else dtype


def _open(shape: Sequence[Any]) -> bool:
    return any(map(jax.export.is_symbolic_dim, shape))


class _Builder:
    """Translates a jaxpr into ONNX nodes. The method `_on_NAME` does the primitive NAME.

    A value is either a name in the ONNX graph, or an array that is known already.
    """

    def __init__(self, first_input: str, batch: Any) -> None:
        self._batch = batch
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._in: list[Any]  # the types of the current equation's inputs,
        self._out: Any  # and of its first output
        self._rows = self.op("Shape", first_input, end=1)

    def name(self, x: Any, dtype: Any = None) -> str:
        """A value's name in the ONNX graph. An array is added to the graph as a constant."""
        if isinstance(x, str):
            return x
        array = np.asarray(x, dtype or _inner(np.asarray(x).dtype))
        self.constants.append(numpy_helper.from_array(array, f"constant:{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names, result = list(map(self.name, inputs)), f"{kind}:{len(self.nodes)}"
        # ONNX Runtime 1.20 names the nodes that it fuses after these, and needs each to differ.
        self.nodes.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def cast(self, x: Any, dtype: Any) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(_inner(dtype)))

    def sizes(self, shape: Sequence[Any]) -> str:
        """A vector of sizes, each of which is a number plus a multiple of the batch size."""
        if not _open(shape):
            return self.name(list(shape), "int64")
        per_row, rest = zip(*map(self._terms, shape), strict=True)
        scaled = self.op("Mul", self._rows, self.name(per_row, "int64"))
        return self.op("Add", scaled, self.name(rest, "int64"))

    def _terms(self, size: Any) -> tuple[int, int]:
        """A size as a × batch + b, if it is a number, batch + b, or a × batch."""
        for per_row in (0, 1, size // self._batch):
            if not _open(terms := (per_row, size - per_row * self._batch)):
                return terms
        raise NotImplementedError(f"it needs the size {size}.")

    def run(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
        """Translate a closed jaxpr on these values, and return its outputs."""
        jaxpr = closed.jaxpr
        known = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True)
        )

        def read(variable: Any) -> Any:
            if isinstance(variable, jax.extend.core.Literal):
                kind: Any = variable.aval
                return np.asarray(variable.val, kind.dtype)
            return known[variable]

        for equation in jaxpr.eqns:
            found = self._equation(equation, list(map(read, equation.invars)))
            known.update(
                zip(equation.outvars, found if isinstance(found, list) else [found], strict=True)
            )
        return list(map(read, jaxpr.outvars))

    def _equation(self, equation: Any, xs: list[Any]) -> Any:
        kind, how = equation.primitive.name, equation.params
        if kind in _CALLS:
            return self.run(how.get("jaxpr") or how["call_jaxpr"], xs)
        self._in, self._out = [x.aval for x in equation.invars], equation.outvars[0].aval
        closed = not any(_open(x.aval.shape) for x in equation.outvars) and kind != "dim_as_value"
        if closed and not any(isinstance(x, str) for x in xs):
            return equation.primitive.bind(*xs, **how)
        if kind in onnx_forms.FORMS:
            return self._inline(functools.partial(onnx_forms.FORMS[kind], **how), *xs)
        if kind in _NUMERIC:
            return self._typed(self.op(_NUMERIC[kind], *self._numbers(xs)))
        if kind in _LOGICAL and self._out.dtype == bool:
            return self.op(_LOGICAL[kind], *xs)
        if kind.startswith("reduce_") and kind[7:] in _REDUCERS:
            return self._reduce(kind[7:], xs[0], how["axes"])
        if (method := vars(type(self)).get(f"_on_{kind}")) is None:
            raise NotImplementedError(f"it needs JAX's {kind}.")
        return method(self, *xs, **how)

    def _inline(self, function: Callable[..., Any], *xs: Any) -> list[Any]:
        """The results of a JAX function of the current equation's inputs."""
        own = self._in, self._out
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in self._in]
        found = self.run(jax.make_jaxpr(function)(*shapes), xs)
        self._in, self._out = own
        return found

    def _number(self, value: float) -> np.ndarray:
        return np.asarray(value, self._in[0].dtype)

    def _numbers(self, xs: Sequence[Any]) -> list[Any]:
        """The current inputs, with integers for booleans, which ONNX does not order or add."""
        pairs = zip(xs, self._in, strict=True)
        return [self.cast(x, "int32") if like.dtype == bool else x for x, like in pairs]

    def _typed(self, x: str) -> str:
        """A result as the current output's type holds it: a small integer wraps around."""
        dtype = np.dtype(self._out.dtype)
        if dtype != _inner(dtype):
            x = self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))
        return x if dtype.kind == "f" else self.cast(x, dtype)

    def _reduce(self, kind: str, x: Any, axes: Sequence[int]) -> str:
        def reduce(name: str, x: Any) -> str:
            return self.op(f"Reduce{name}", x, self.sizes(axes), keepdims=0, noop_with_empty_axes=1)

        if kind in ("or", "and") and self._out.dtype != bool:
            raise NotImplementedError(f"it needs JAX's reduce_{kind} on integers.")
        found = self._typed(reduce(_REDUCERS[kind], *self._numbers([x])))
        if kind == "sum" or self._out.dtype.kind != "f":
            return found
        spoilt = reduce("Max", self.cast(self.op("IsNaN", x), "int32"))  # runtimes skip a NaN
        return self.op("Where", self.cast(spoilt, bool), self._number(np.nan), found)

    def _on_dim_as_value(self, dim: Any) -> str:
        return self.cast(self.op("Squeeze", self.sizes([dim])), self._out.dtype)

    def _on_div(self, a: Any, b: Any) -> str:
        if self._out.dtype.kind == "f":
            return self.op("Div", a, b)
        return self._divide_integers("Div", a, b, by_zero=np.int8(-1).astype(self._out.dtype))

    def _on_rem(self, a: Any, b: Any) -> str:
        if self._out.dtype.kind == "f":
            return self.op("Mod", a, b, fmod=1)
        return self._divide_integers("Mod", a, b, by_zero=a, fmod=1)

    def _divide_integers(self, kind: str, a: Any, b: Any, by_zero: Any, **how: Any) -> str:
        """A runtime would stop at a divisor of 0, where XLA gives a value."""
        zero = self.op("Equal", b, self._number(0))
        found = self.op(kind, a, self.op("Where", zero, self._number(1), b), **how)
        return self._typed(self.op("Where", zero, by_zero, found))

    def _on_round(self, x: str, rounding_method: Any) -> Any:
        if rounding_method == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
            return self.op("Round", x)
        return self._inline(onnx_forms.round_away_from_zero, x)

    def _on_convert_element_type(self, x: str, **_: Any) -> str:
        found, dtype = self.cast(x, self._out.dtype), self._out.dtype
        if self._in[0].dtype.kind == "f" and dtype.kind in "iu":  # XLA saturates, and NaN is 0
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            x = self.cast(x, "float64")
            for where, value in (
                (self.op("Less", x, np.float64(low)), low),
                (self.op("Greater", x, np.float64(high)), high),
                (self.op("IsNaN", x), 0),
            ):
                found = self.op("Where", where, np.asarray(value, dtype), found)
        return self._typed(found)

    def _on_select_n(self, which: Any, no: Any, yes: Any, *more: Any) -> str:
        if more or self._in[0].dtype != bool:
            raise NotImplementedError("it needs JAX's select_n on integers.")
        return self._where(which, yes, no)

    def _where(self, which: Any, yes: Any, no: Any) -> str:
        if self._out.dtype == bool:
            return self.op(
                "Or", self.op("And", which, yes), self.op("And", self.op("Not", which), no)
            )
        return self.op("Where", which, yes, no)

    def _on_reshape(self, x: Any, dimensions: Sequence[int] | None, **_: Any) -> str:
        return self._on_squeeze(x if dimensions is None else self._on_transpose(x, dimensions))

    def _on_squeeze(self, x: Any, **_: Any) -> str:
        return self.op("Reshape", x, self.sizes(self._out.shape), allowzero=1)

    def _on_broadcast_in_dim(self, x: Any, broadcast_dimensions: Sequence[int], **_: Any) -> str:
        own = dict(zip(broadcast_dimensions, self._in[0].shape, strict=True))
        x = self.op("Reshape", x, self.sizes([own.get(i, 1) for i in range(self._out.ndim)]))
        return self.op("Expand", x, self.sizes(self._out.shape))

    def _on_iota(self, dimension: int, shape: Sequence[int], dtype: Any, **_: Any) -> str:
        count = self.op("Squeeze", self.sizes([shape[dimension]]))
        line = self.cast(
            self.op("Range", self.name(0, "int64"), count, self.name(1, "int64")), dtype
        )
        line = self.op("Reshape", line, self.sizes([-1, *[1] * (len(shape) - dimension - 1)]))
        return self.op("Expand", line, self.sizes(shape))

    def _on_transpose(self, x: str, permutation: Sequence[int]) -> str:
        return self.op("Transpose", x, perm=permutation)

    def _on_concatenate(self, *xs: Any, dimension: int) -> str:
        return self.op("Concat", *xs, axis=dimension)

    def _on_stack(self, *xs: Any, axis: int) -> str:
        return self.op(
            "Concat", *(self.op("Unsqueeze", x, self.sizes([axis])) for x in xs), axis=axis
        )

    def _on_unstack(self, x: str, axis: int) -> list[str]:
        return [self.op("Gather", x, i, axis=axis) for i in range(self._in[0].shape[axis])]

    def _on_slice(self, x: str, start_indices: Any, limit_indices: Any, strides: Any) -> str:
        axes = range(self._out.ndim)
        return self.op(
            "Slice",
            x,
            *map(self.sizes, (start_indices, limit_indices, axes, strides or [1] * len(axes))),
        )

    def _on_dynamic_slice(self, x: Any, *starts: Any, slice_sizes: Sequence[int]) -> str:
        room = [n - size for n, size in zip(self._in[0].shape, slice_sizes, strict=True)]
        each = (self.op("Reshape", self.cast(start, "int64"), self.sizes([1])) for start in starts)
        first = self.op("Max", self.op("Concat", *each, axis=0), self.sizes([0]))
        first = self.op("Min", first, self.sizes(room))
        return self.op("Slice", x, first, self.op("Add", first, self.sizes(slice_sizes)))

    def _on_split(self, x: str, sizes: Sequence[int], axis: int) -> list[str]:
        ends = np.cumsum(sizes).tolist()
        return [
            self.op("Slice", x, *(self.sizes([n]) for n in (end - size, end, axis)))
            for size, end in zip(sizes, ends, strict=True)
        ]

    def _on_argmax(self, x: str, axes: Sequence[int], **_: Any) -> str:
        return self._position("ArgMax", x, axes[0])

    def _on_argmin(self, x: str, axes: Sequence[int], **_: Any) -> str:
        return self._position("ArgMin", x, axes[0])

    def _position(self, kind: str, x: str, axis: int) -> str:
        """The index of the first extreme value; or, as in NumPy, that of the first NaN."""
        found = self.op(kind, *self._numbers([x]), axis=axis, keepdims=0)
        if self._in[0].dtype.kind == "f":
            nan = self.cast(self.op("IsNaN", x), "int32")
            spoilt = self.cast(self.op("ReduceMax", nan, self.sizes([axis]), keepdims=0), bool)
            found = self.op("Where", spoilt, self.op("ArgMax", nan, axis=axis, keepdims=0), found)
        return self.cast(found, self._out.dtype)

    def _on_gather(self, x: Any, index: Any, **how: Any) -> str:
        sizes, axes = how["slice_sizes"], how["dimension_numbers"].start_index_map
        if not isinstance(index, str) and np.ndim(index) == 1:  # one slice, at a known place
            given = dict(zip(axes, np.asarray(index).tolist(), strict=True))
            room = [self._in[0].shape[i] - sizes[i] for i in axes]
            if not _open(room) and all(0 <= given[i] <= n for i, n in zip(axes, room, strict=True)):
                starts = [given.get(i, 0) for i in range(len(sizes))]
                ends = [start + size for start, size in zip(starts, sizes, strict=True)]
                return self._on_squeeze(self.op("Slice", x, self.sizes(starts), self.sizes(ends)))
        places = functools.partial(onnx_forms.gathered_places, shape=self._out.shape, **how)
        flat, inside = self._inline(places, x, index)
        found = self.op("Gather", self.op("Reshape", x, self.sizes([-1])), flat)
        if how["mode"] != jax.lax.GatherScatterMode.FILL_OR_DROP:
            return found
        return self._where(inside, found, np.asarray(how["fill_value"], self._out.dtype))

    def _on_dot_general(self, a: Any, b: Any, dimension_numbers: Any, **_: Any) -> str:
        (summed_a, summed_b), (paired_a, paired_b) = dimension_numbers
        dtype = "int32" if self._out.dtype == bool else self._out.dtype
        a, b, ranks = self.cast(a, dtype), self.cast(b, dtype), [x.ndim for x in self._in]
        sums_inner_axes = (tuple(summed_a), tuple(summed_b)) == ((ranks[0] - 1,), (0,))
        if sums_inner_axes and not paired_a and ranks[1] == 2:
            return self._typed(self.op("MatMul", a, b))
        left = string.ascii_lowercase[: ranks[0]]
        right = list(string.ascii_lowercase[13 : 13 + ranks[1]])
        for i, j in zip((*summed_a, *paired_a), (*summed_b, *paired_b), strict=True):
            right[j] = left[i]
        kept = [left[i] for i in paired_a] + [
            x for x in (*left, *right) if (x in left) != (x in right)
        ]
        equation = f"{left},{''.join(right)}->{''.join(kept)}"
        return self._typed(self.op("Einsum", a, b, equation=equation))

    def _on_conv_general_dilated(self, x: Any, kernel: Any, **how: Any) -> str:
        plain = all(spec == tuple(sorted(spec)) for spec in how["dimension_numbers"])
        if not plain or max(*how["lhs_dilation"], how["batch_group_count"]) > 1:
            raise NotImplementedError(
                "it needs a convolution that is transposed, or channels last."
            )
        pads = [int(pair[side]) for side in (0, 1) for pair in how["padding"]]
        steps = {"strides": how["window_strides"], "dilations": how["rhs_dilation"]}
        return self.op("Conv", x, kernel, pads=pads, group=how["feature_group_count"], **steps)

    def _on_reduce_window_max(self, x: str, **how: Any) -> str:
        return self._pool("MaxPool", x, how)

    def _on_reduce_window_sum(self, x: str, **how: Any) -> str:
        count = self._number(np.prod(how["window_dimensions"]))
        return self.op("Mul", self._pool("AveragePool", x, how), count)

    def _pool(self, kind: str, x: str, how: dict[str, Any]) -> str:
        window, strides = how["window_dimensions"], how["window_strides"]
        dilations = *how["window_dilation"], *how["base_dilation"]
        if np.any(how["padding"]) or max(*window[:2], *strides[:2], *dilations) > 1:
            raise NotImplementedError("it needs a padded or dilated pooling.")
        return self.op(kind, x, kernel_shape=window[2:], strides=strides[2:])
