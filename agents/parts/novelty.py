"""Measures of how new a state is, for exploration bonuses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import symgraph as sg
import symgraph.tensor as T
from agents.parts.networks import Network
from agents.parts.spaces import Leaf

_BITS = 18


class VisitCounts:
    """Counts visits to the cells of a grid, in a hash table of 2¹⁸ entries.

    Args:
        values: Batches of raw values, each with the Leaf that describes it.
        bins: The cells along each bounded axis. Where there are no bounds, a cell is 4 / bins wide.
        where: Which rows are counted; by default all.

    Attributes:
        novelty: 1 / √N of each row's cell, and 1 for one that was never seen.
        updates: The table after counting the batch.
    """

    def __init__(
        self, values: Sequence[tuple[Leaf, T.Tensor]], bins: int, where: T.Tensor | None = None
    ) -> None:
        cells = T.concatenate([T.flatten2d(_cell(leaf, x, bins)) for leaf, x in values], -1)
        factors = np.random.RandomState(0).randint(2**31, size=(1, cells.shape[1]))
        mixed = (cells.astype("uint32") * (2 * factors + 1).astype("uint32")).sum(-1)
        slot = ((mixed ^ (mixed >> 15)) * np.uint32(0x9E3779B1) >> (32 - _BITS)).astype("int32")
        table = T.Variable(0.0, "counts", False, (2**_BITS,))
        self.novelty = T.maximum(table[slot], 1) ** -0.5
        self.updates = {table: T.index_add(table, slot, 1.0 if where is None else 1.0 * where)}


def _cell(leaf: Leaf, x: T.Tensor, bins: int) -> T.Tensor:
    if not leaf.is_box:
        return x
    low, high = (np.asarray(edge, "float64")[None] for edge in (leaf.space.low, leaf.space.high))
    bounded = (abs(low) < 1e6) & (abs(high) < 1e6) & (low < high)
    start, width = np.where(bounded, low, 0), np.where(bounded, high, 4) - np.where(bounded, low, 0)
    cell = T.floor((x - start.astype("float32")) * (bins / width).astype("float32"))
    return T.where(bounded, T.clip(cell, 0, bins - 1), cell).astype("int32")


def distillation_error(states: Any) -> T.Tensor:
    """How far a trained network is from a fixed random one (Burda et al. 2019), for each row.

    Minimise its mean, and it stays large where few states were seen.
    """
    network, outputs = Network(activation="relu"), []
    for name in ("fixed", "predictor"):
        with sg.Scope(name):
            outputs.append(network.dense(network(states), 32, gain=1.0))
    return ((outputs[1] - T.stop_gradient(outputs[0])) ** 2).mean(-1)
