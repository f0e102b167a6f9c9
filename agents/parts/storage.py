"""Room for transitions, refused up front if the machine cannot hold it."""

import math
import os

import symgraph.tensor as T


def row_bytes(x: T.Tensor) -> int:
    """The size of one row of a batch."""
    return math.prod(x.shape[1:]) * x.dtype.itemsize


def memory_bytes() -> float:
    """The machine's memory."""
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):
        return math.inf


def check_room(needed: float, what: str) -> None:
    """Refuse `what` if its `needed` bytes are more than the machine's memory."""
    if needed > (memory := memory_bytes()):
        raise ValueError(
            f"{what} needs {needed / 2**30:,.1f} GiB, and this machine has "
            f"{memory / 2**30:,.1f} GiB. Make it smaller."
        )
