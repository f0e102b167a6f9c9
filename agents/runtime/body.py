"""What a Declaration holds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import symgraph.tensor as T

Updates = list[tuple[T.Variable, T.Tensor]]


class Objective(NamedTuple):
    """One optimizer and what it minimises. See `Declaration.minimize`."""

    name: str
    loss: T.Tensor
    frozen: Any
    optimizer: Callable[..., Any]
    settings: dict[str, Any]
    steps: int
    every: int
    once: bool


class Body(NamedTuple):
    """All the tensors that were declared, as one nest that an edit can clone."""

    named: dict[str, Any]
    acting: dict[str, Any]
    objectives: list[Objective]
    added: list[tuple[T.Tensor, Any]]  # weighted losses, each with the Variables that it may train
    watched: dict[str, T.Tensor]
    recorded: dict[str, T.Tensor]
    remembered: dict[str, T.Tensor]
    stops: list[T.Tensor]
    moving: Updates  # what layers registered, as batch norm does
    before: Updates  # from each round's transitions, before learning from them
    after: Updates  # and afterwards

    def copy(self) -> "Body":
        """The same tensors in lists and dicts of its own."""
        parts: Any = (part.copy() for part in self)
        return Body(*parts)
