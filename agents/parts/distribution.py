"""One distribution over the actions of any space."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

import symgraph.tensor as T
from agents.parts.spaces import Layout, Leaf
from symgraph import probabilities


class ActionDistribution(probabilities.Distribution):
    """Independent distributions for the leaves of an action space.

    A Box is normal, in the env's units. Each element of any other leaf is categorical, over
    indices from 0.

    Args:
        space: The action space.
        logits: Those of all categorical elements, side by side.
        mean, log_std: Those of all Box elements, side by side.
    """

    def __init__(
        self,
        space: spaces.Space[Any],
        *,
        logits: T.Tensor | None = None,
        mean: T.Tensor | None = None,
        log_std: T.Tensor | None = None,
    ) -> None:
        self._layout = Layout(space, actions=True)
        self._parts: list[list[Any]] = []
        logit, column = 0, 0
        for leaf in self._layout.leaves:
            self._parts.append([])
            if _is_box(leaf):
                n = math.prod(leaf.shape)
                normal = probabilities.Normal(
                    _columns(mean, column, n), log_std=_columns(log_std, column, n)
                )
                self._parts[-1].append(normal)
                column += n
            for n in () if _is_box(leaf) else leaf.choices.ravel().tolist():
                self._parts[-1].append(probabilities.Categorical(logits=_columns(logits, logit, n)))
                logit += n

    @staticmethod
    def widths(space: spaces.Space[Any]) -> tuple[int, int]:
        """How many logits, and how many means, the space needs."""
        leaves = Layout(space).leaves
        return (
            sum(int(np.sum(leaf.choices)) for leaf in leaves if not _is_box(leaf)),
            sum(math.prod(leaf.shape) for leaf in leaves if _is_box(leaf)),
        )

    def sample(self) -> Any:
        return self._assemble("sample")

    def mode(self) -> Any:
        return self._assemble("mode")

    def log_prob(self, x: Any) -> T.Tensor:
        terms = []
        for leaf, parts, value in zip(
            self._layout.leaves, self._parts, self._layout.flatten(x), strict=True
        ):
            if _is_box(leaf):
                terms.append(parts[0].log_prob(T.flatten2d(value)))
            else:
                columns = T.unstack(T.flatten2d(value), axis=1) if leaf.shape else [value]
                terms += [part.log_prob(c) for part, c in zip(parts, columns, strict=True)]
        return _total(terms)

    def entropy(self) -> T.Tensor:
        return _total([part.entropy() for parts in self._parts for part in parts])

    def kl(self, other: "ActionDistribution") -> T.Tensor:
        ours, theirs = ([part for parts in d._parts for part in parts] for d in (self, other))
        return _total([p.kl(q) for p, q in zip(ours, theirs, strict=True)])

    def _assemble(self, method: str) -> Any:
        leaves = []
        for leaf, parts in zip(self._layout.leaves, self._parts, strict=True):
            values = [getattr(part, method)() for part in parts]
            x = values[0] if len(values) == 1 else T.stack(values, 1)
            leaves.append(x if x.shape[1:] == leaf.shape else x.reshape(-1, *leaf.shape))
        return self._layout.unflatten(leaves)


def _is_box(leaf: Leaf) -> bool:
    return isinstance(leaf.space, spaces.Box)


def _columns(x: T.Tensor | None, start: int, count: int) -> T.Tensor:
    if x is None or x.shape[-1] < start + count:
        raise ValueError(f"The action space needs at least {start + count} columns; got {x!r}.")
    return x if x.shape[-1] == count else x[..., start : start + count]


def _total(terms: list[T.Tensor]) -> T.Tensor:
    return sum(terms[1:], terms[0])
