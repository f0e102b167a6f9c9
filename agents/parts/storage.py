"""Room for transitions, refused up front if the machine cannot hold it."""

import math
import os
from collections.abc import Mapping

import symgraph as sg
import symgraph.tensor as T

Batch = Mapping[str, T.Tensor]


def row_bytes(x: T.Tensor) -> int:
    """The size of one row of a batch."""
    return math.prod(x.shape[1:]) * x.dtype.itemsize


def check_room(needed: float, what: str) -> None:
    """Refuse `what` if its `needed` bytes are more than the machine's memory."""
    try:
        memory: float = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):
        memory = math.inf
    if needed > memory:
        raise ValueError(
            f"{what} needs {needed / 2**30:,.1f} GiB, and this machine has "
            f"{memory / 2**30:,.1f} GiB. Make it smaller."
        )


def allocate(like: Batch, rows: int) -> dict[str, T.Variable]:
    """A Variable of `rows` rows for each field."""
    check_room(rows * sum(map(row_bytes, like.values())), f"A buffer of {rows:,} transitions")
    with sg.Scope("fields"):
        return {
            name: T.Variable(0, name, False, (rows, *x.shape[1:]), x.dtype)
            for name, x in like.items()
        }
