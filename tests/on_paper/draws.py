"""Fixed values in place of draws. `xp` is NumPy, or a library with the same functions."""

import math

import numpy as np


def normal(shape):
    """What each row draws."""
    return np.resize([0.4, -1.3, 0.9], shape)


def uniform(shape, low=0.0, high=1.0, xp=np):
    """Spread over the range, and never at a simple fraction of it."""
    first = xp.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    others = np.arange(math.prod(shape[1:])).reshape(1, *shape[1:])
    return low + (high - low) * ((39 * first + 23 * others + 17) % 64 + 0.37) / 64


def integers(rows, high, xp=np):
    return (uniform((rows,), xp=xp) * high).astype("int32")


def choice(chances, rows, xp=np):
    """For each row of `chances`, the first entry at which their sum passes a uniform draw."""
    return (chances.cumsum(1) < uniform((rows,), xp=xp)[:, None]).sum(1)


def order(rows, xp=np):
    return rows - 1 - xp.arange(rows)
