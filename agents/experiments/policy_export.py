"""A deterministic policy as a file that runs without symgraph."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import jax

import symgraph as sg
import symgraph.tensor as T
from agents.base.agent import Agent, session_of
from agents.parts.extras import require
from agents.store.checkpoint import replace_file

Named = dict[str, T.Tensor]


def export(
    agent: Agent,
    path: str | os.PathLike[str],
    *,
    format: Literal["onnx", "stablehlo"] | None = None,
) -> tuple[list[str], list[str]]:
    """Write the policy, and return the names of its inputs and of its outputs, in order.

    It takes raw observations at any batch size, and gives actions that are ready for the env. Each
    memory that it reads is a further input and output, and starts an episode as zeros. `format`
    is by default "stablehlo" for a path that ends so, and else "onnx". It needs the `export` extra.
    """
    format = format or ("stablehlo" if Path(path).suffix.lower() == ".stablehlo" else "onnx")
    if format not in ("onnx", "stablehlo"):
        raise ValueError(f"format must be 'onnx' or 'stablehlo', not {format!r}.")
    with sg.Graph():
        inputs, outputs = _policy(agent)
        write = _onnx if format == "onnx" else _stablehlo
        try:
            content = write(inputs, outputs)
        except NotImplementedError:
            raise ValueError(_culprit(write, inputs, outputs, format)) from None
    replace_file(Path(path), content)
    return list(inputs), list(outputs)


def _policy(agent: Agent) -> tuple[Named, Named]:
    fields, acting = session_of(agent).spec.fields, session_of(agent).program.acting
    obs = fields.observations.placeholders("obs")
    choice, outputs = acting.on(obs, acting.memory, deterministic=True), {}
    for leaf in fields.actions.leaves:
        x = choice.fields[leaf.name("action")]
        if leaf.is_box:
            low, high = (edge.astype("float32")[None] for edge in (leaf.space.low, leaf.space.high))
            x = T.clip(x if leaf.space.dtype.kind == "f" else T.rint(x), low, high)
            x = x if leaf.space.dtype.kind == "f" else x.astype("int32")
        outputs[leaf.name("action")] = x
    memory = {name: x for name, x in acting.memory.items() if choice.memory[name] is not x}
    outputs |= {f"next_{name}": choice.memory[name] for name in memory}
    return {x.name: x for x in obs} | memory, dict(
        zip(outputs, sg.rewrite(list(outputs.values()), _decided), strict=True)
    )


def _decided(node: T.Tensor) -> T.Tensor | None:
    """The branch of a `where` on a constant, which leaves dropout's draws out."""
    if node.op is not T.where or len(node.inputs) != 3 or node.inputs[0].ndim:
        return None
    if any(x.op is None for x in sg.ancestors(node.inputs[0])):
        return None
    branch = node.inputs[1 if node.inputs[0].get() else 2]
    return branch if (branch.shape, branch.dtype) == (node.shape, node.dtype) else None


def _pure(inputs: Named, outputs: Named) -> Callable[..., Any]:
    function = sg.function(*inputs.values(), outputs=tuple(outputs.values()))
    state = [[v.value for v in group] for group in (function.writes, function.reads)]
    return lambda *args: function.pure(state[0], state[1], args)[1]


def _onnx(inputs: Named, outputs: Named) -> bytes:
    convert = require("agents.experiments.to_onnx", "export").convert  # it imports onnx
    return convert(_pure(inputs, outputs), inputs, list(outputs))


def _stablehlo(inputs: Named, outputs: Named) -> bytes:
    require("flatbuffers", "export")
    (rows,) = jax.export.symbolic_shape("batch")
    shapes = [jax.ShapeDtypeStruct((rows, *x.shape[1:]), x.dtype) for x in inputs.values()]
    exporter = jax.export.export(jax.jit(_pure(inputs, outputs)), platforms=("cpu", "cuda"))
    return bytes(exporter(*shapes).serialize())


def _culprit(write: Callable[..., bytes], inputs: Named, outputs: Named, format: str) -> str:
    """Find the first node that cannot be written."""
    for node in sg.ancestors(list(outputs.values())):
        if node.op is not None and node.shape[:1] == (None,):
            try:
                write(inputs, {"output": node})
            except NotImplementedError as error:
                return (
                    f"The op {node.op.name}, used at {node.origin}, "
                    f"has no form in {format}: {error}"
                )
            except sg.GraphError:  # inside a loop's body
                continue
    return f"The policy has no form in {format}."
