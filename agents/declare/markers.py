"""Nodes that stand for a rewrite, put off until the agent's graph is final.

An edit is one clone of all that the agent declared. It passes through these markers, so the copies
that they expand to are copies of the edited graph.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import symgraph as sg
import symgraph.tensor as T


def _marker(name: str) -> sg.Op[T.Tensor]:
    return sg.Op(lambda x, *pairs: x, name=name)


FIELD = _marker("field")  # a transition's field, apart from its Placeholder
COPY = _marker("copy")  # x, followed by keys and their replacements in turn
NEXT = _marker("next")  # as COPY, and one step later
TARGET = _marker("target")
FIXED = _marker("fixed")  # computed once, on the whole batch
FLAG = _marker("flag")


def paired(mapping: Mapping[T.Tensor, T.Tensor]) -> list[T.Tensor]:
    """A mapping as a marker's inputs."""
    return [x for pair in mapping.items() for x in pair]


class Targets:
    """The slow copies of trainable Variables. That of `/critic/W` is `/target/critic/W`."""

    def __init__(self) -> None:
        self.twins: dict[T.Variable, T.Variable] = {}

    def of(self, x: T.Tensor) -> T.Tensor:
        """`x`, computed from the twins."""
        online = [v for v in sg.ancestors(x) if isinstance(v, T.Variable) and v.trainable]
        return x.clone({v: self._twin(v) for v in online})

    def move(self, tau: Any) -> sg.Step:
        """The soft update. It is exact at both ends: 0 changes nothing, and 1 copies."""
        return sg.Step(
            updates={x: T.where(tau == 1, v, x + tau * (v - x)) for v, x in self.twins.items()}
        )

    def _twin(self, variable: T.Variable) -> T.Variable:
        if variable not in self.twins:
            with contextlib.ExitStack() as scopes:
                for name in ["target", *filter(None, variable.scope.split("/"))]:
                    scopes.enter_context(sg.Scope(name, reuse=True))
                self.twins[variable] = T.Variable(variable, variable.name, False)
        return self.twins[variable]


def expand(
    nest: Any, later: Mapping[T.Tensor, T.Tensor], target: Callable[[T.Tensor], T.Tensor]
) -> Any:
    """Carry out all copies, innermost first. `later` maps Placeholders to their next values."""

    def rule(node: T.Tensor) -> T.Tensor | None:
        if node.op is TARGET:
            return target(node.inputs[0])
        if node.op is COPY or node.op is NEXT:
            x, *pairs = node.inputs
            mapping = dict(zip(pairs[::2], pairs[1::2], strict=True))
            return sg.clone(x, {**later, **mapping} if node.op is NEXT else mapping, strict=False)
        return None

    return sg.rewrite(nest, rule)


def trained_by(loss: T.Tensor) -> sg.TensorList[T.Variable]:
    """`sg.trained_by`, for a tensor whose markers are not expanded yet."""
    cut = sg.rewrite(loss, lambda x: T.stop_gradient(x) if x.op is FIXED else None)
    return sg.trained_by(expand(cut, {}, T.stop_gradient))
