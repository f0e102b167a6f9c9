"""Turning nodes into JAX values."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from symgraph.graph.errors import GraphError, caller
from symgraph.graph.node import Tensor, operands, walk


class Observer:
    """Sees each node that is evaluated, those inside loop bodies too. Debug mode sets one."""

    def operands(self, node: Tensor, values: list[Any]) -> list[Any]:
        """The values to compute the node from."""
        return values

    def result(self, node: Tensor, value: Any) -> None:
        """Take note of its value."""


observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


def needed(outputs: Sequence[Tensor], known: Mapping[Tensor, Any] | set[Tensor]) -> list[Tensor]:
    """The nodes that computing `outputs` involves, in order, when `known` have values."""
    return walk(outputs, lambda node: () if node in known else operands(node))


def evaluate(outputs: Sequence[Tensor], known: Mapping[Tensor, Any]) -> list[Any]:
    """The values of `outputs`. Under a JAX transformation, this traces them."""
    values, observe = dict(known), observer.get()
    for node in needed(outputs, known):
        if node not in values:
            if node.op is None:
                raise missing([node])
            given = [values[x] for x in operands(node)]
            try:
                values[node] = node.op.run(
                    node, observe.operands(node, given) if observe else given
                )
            except Exception as error:
                error.add_note(f"While computing {node._describe()}. {node._where()}")
                raise
        if observe:
            observe.result(node, values[node])
    return [values[x] for x in outputs]


def closure(outputs: Sequence[Tensor], region: object) -> list[Tensor]:
    """The tensors outside a loop body, branch or derivative that its `outputs` read."""
    reached = walk(outputs, lambda node: operands(node) if region in node._regions else ())
    return [node for node in reached if region not in node._regions]


def missing(placeholders: Sequence[Tensor]) -> GraphError:
    """The error for Placeholders that were given no value."""
    return GraphError(
        f"The result depends on {' and '.join(x._describe() for x in placeholders)}, for which "
        f"there is no value ({os.path.basename(caller())}). List every such Placeholder among the "
        f"inputs of sg.function.\n  {' '.join(x._where() for x in placeholders)}"
    )
