"""From a JAX function to ONNX, for the primitives that policies are made of."""

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.extend
import numpy as np
import onnx
from onnx import helper, numpy_helper

# The function is traced at this batch size, a prime: each multiple of it is an open size.
_BATCH = 7919
_SAME = {
    **{
        x.lower(): x
        for x in [
            "Abs",
            "Add",
            "And",
            "Ceil",
            "Cos",
            "Div",
            "Erf",
            "Exp",
            "Floor",
            "Log",
            "Max",
            "Min",
            "Mul",
            "Neg",
            "Not",
            "Or",
            "Round",
            "Sign",
            "Sin",
            "Sqrt",
            "Sub",
            "Tanh",
            "Xor",
        ]
    },
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "lt": "Less",
    "logistic": "Sigmoid",
    "pow": "Pow",
    "copy": "Identity",
    "stop_gradient": "Identity",
}
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")


def convert(
    function: Callable[..., Any], inputs: Mapping[str, Any], outputs: Sequence[str]
) -> bytes:
    """The model, for `inputs` whose first axis is open. What ONNX lacks raises NotImplementedError.

    32-bit integers enter and leave as int64, which is what Gymnasium's discrete spaces hold.
    """
    shapes = [jax.ShapeDtypeStruct((_BATCH, *x.shape[1:]), x.dtype) for x in inputs.values()]
    traced: Any = jax.make_jaxpr(function)(*shapes)
    builder = _Builder(next(iter(inputs)))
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
    return helper.np_dtype_to_tensor_dtype(np.dtype("int64" if dtype == "int32" else dtype))


def _inner(dtype: Any) -> np.dtype[Any]:
    """Runtimes have few kernels for small integers."""
    return np.dtype("int32" if np.dtype(dtype).kind in "iu" else dtype)


def _open(size: int) -> bool:
    return size > 0 and size % _BATCH == 0


class _Builder:
    """A value is a name in the ONNX graph, or an array that is known already."""

    def __init__(self, first_input: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._in: list[Any]  # the types of the current equation's inputs,
        self._out: Any  # and of its first output
        self._rows = self.op("Shape", first_input, end=1)

    def name(self, x: Any, dtype: Any = None) -> str:
        if isinstance(x, str):
            return x
        array = np.asarray(x, dtype or _inner(np.asarray(x).dtype))
        self.constants.append(numpy_helper.from_array(array, f"constant:{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names, result = list(map(self.name, inputs)), f"{kind}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def cast(self, x: Any, dtype: Any) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(_inner(dtype)))

    def sizes(self, shape: Sequence[int]) -> str:
        if not any(map(_open, shape)):
            return self.name(list(shape), "int64")
        per_row = self.op(
            "Mul", self._rows, self.name([n // _BATCH * _open(n) for n in shape], "int64")
        )
        return self.op("Add", per_row, self.name([n * (not _open(n)) for n in shape], "int64"))

    def run(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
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
        if not any(isinstance(x, str) for x in xs) and not any(map(_open, self._out.shape)):
            return equation.primitive.bind(*xs, **how)
        integers = kind in ("and", "or", "xor", "not") and self._out.dtype != bool
        if kind in _SAME and not integers:
            return self.op(_SAME[kind], *xs)
        if kind.startswith("reduce_") and kind[7:] in ("sum", "max", "min", "or", "and"):
            reducer = {"or": "Max", "and": "Min"}.get(kind[7:], kind[7:].title())
            x = self.cast(xs[0], "int32") if self._out.dtype == bool else xs[0]
            x = self.op(
                f"Reduce{reducer}", x, self.sizes(how["axes"]), keepdims=0, noop_with_empty_axes=1
            )
            return self.cast(x, self._out.dtype)
        if (method := vars(type(self)).get(f"_on_{kind}")) is None:
            raise NotImplementedError(f"it needs JAX's {kind}.")
        return method(self, *xs, **how)

    def _number(self, value: float) -> np.ndarray:
        return np.asarray(value, self._in[0].dtype)

    def _on_ne(self, a: Any, b: Any) -> str:
        return self.op("Not", self.op("Equal", a, b))

    def _on_square(self, x: str) -> str:
        return self.op("Mul", x, x)

    def _on_integer_pow(self, x: str, y: int) -> str:
        return self.op("Pow", x, self._number(y))

    def _on_rsqrt(self, x: str, **_: Any) -> str:
        return self.op("Reciprocal", self.op("Sqrt", x))

    def _on_log1p(self, x: str, **_: Any) -> str:
        return self.op("Log", self.op("Add", x, self._number(1)))

    def _on_expm1(self, x: str, **_: Any) -> str:
        return self.op("Sub", self.op("Exp", x), self._number(1))

    def _on_erfc(self, x: str) -> str:
        return self.op("Sub", self._number(1), self.op("Erf", x))

    def _on_is_finite(self, x: str) -> str:
        return self.op("Less", self.op("Abs", x), self._number(np.inf))

    def _on_convert_element_type(self, x: str, **_: Any) -> str:
        return self.cast(x, self._out.dtype)

    def _on_select_n(self, which: Any, no: Any, yes: Any, *more: Any) -> str:
        if more or self._in[0].dtype != bool:
            raise NotImplementedError("it needs JAX's select_n on integers.")
        if self._out.dtype == bool:
            return self.op(
                "Or", self.op("And", which, yes), self.op("And", self.op("Not", which), no)
            )
        return self.op("Where", which, yes, no)

    def _on_reshape(self, x: Any, **_: Any) -> str:
        return self.op("Reshape", x, self.sizes(self._out.shape))

    _on_squeeze = _on_reshape

    def _on_broadcast_in_dim(self, x: Any, broadcast_dimensions: Sequence[int], **_: Any) -> str:
        own = dict(zip(broadcast_dimensions, self._in[0].shape, strict=True))
        x = self.op("Reshape", x, self.sizes([own.get(i, 1) for i in range(self._out.ndim)]))
        return self.op("Expand", x, self.sizes(self._out.shape))

    def _on_iota(self, dimension: int, shape: Sequence[int], dtype: Any, **_: Any) -> str:
        if _open(shape[dimension]):
            raise NotImplementedError("it counts along the batch.")
        line = np.arange(shape[dimension], dtype=dtype).reshape(
            -1, *[1] * (len(shape) - dimension - 1)
        )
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

    def _on_split(self, x: str, sizes: Sequence[int], axis: int) -> list[str]:
        ends = np.cumsum(sizes).tolist()
        return [
            self.op("Slice", x, *(self.sizes([n]) for n in (end - size, end, axis)))
            for size, end in zip(sizes, ends, strict=True)
        ]

    def _on_argmax(self, x: str, axes: Sequence[int], **_: Any) -> str:
        return self.cast(self.op("ArgMax", x, axis=axes[0], keepdims=0), self._out.dtype)

    def _on_argmin(self, x: str, axes: Sequence[int], **_: Any) -> str:
        return self.cast(self.op("ArgMin", x, axis=axes[0], keepdims=0), self._out.dtype)

    def _on_gather(
        self, x: Any, index: Any, dimension_numbers: Any, slice_sizes: Any, **_: Any
    ) -> str:
        axes, shape = dimension_numbers.start_index_map, self._in[0].shape
        whole = len(axes) == 1 and tuple(slice_sizes) == (
            *shape[: axes[0]],
            1,
            *shape[axes[0] + 1 :],
        )
        if not whole or dimension_numbers.collapsed_slice_dims != axes:
            raise NotImplementedError("it needs JAX's gather along several axes.")
        return self.op("Gather", x, self.op("Squeeze", index, self.sizes([-1])), axis=axes[0])

    def _on_dot_general(self, a: Any, b: Any, dimension_numbers: Any, **_: Any) -> str:
        (summed_a, summed_b), (paired_a, paired_b) = dimension_numbers
        a, b, ranks = self.cast(a, "float32"), self.cast(b, "float32"), [x.ndim for x in self._in]
        if (tuple(summed_a), tuple(summed_b), len(paired_a), ranks[1]) == (
            (ranks[0] - 1,),
            (0,),
            0,
            2,
        ):
            return self.cast(self.op("MatMul", a, b), self._out.dtype)
        left, right = (
            string.ascii_lowercase[: ranks[0]],
            list(string.ascii_lowercase[13 : 13 + ranks[1]]),
        )
        for i, j in zip((*summed_a, *paired_a), (*summed_b, *paired_b), strict=True):
            right[j] = left[i]
        kept = [left[i] for i in paired_a] + [
            x for x in (*left, *right) if (x in left) != (x in right)
        ]
        equation = f"{left},{''.join(right)}->{''.join(kept)}"
        return self.cast(self.op("Einsum", a, b, equation=equation), self._out.dtype)

    def _on_conv_general_dilated(self, x: Any, kernel: Any, **how: Any) -> str:
        plain = all(spec == tuple(sorted(spec)) for spec in how["dimension_numbers"])
        if not plain or max(how["lhs_dilation"]) > 1:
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
        if np.any(how["padding"]) or max(*window[:2], *strides[:2], *how["window_dilation"]) > 1:
            raise NotImplementedError("it needs a padded or dilated pooling.")
        return self.op(kind, x, kernel_shape=window[2:], strides=strides[2:])
