"""Statistics of scores that are laid out as (runs, tasks), and their intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

RESAMPLES = 2000


class Interval(NamedTuple):
    """An estimate, and its 95% percentile-bootstrap interval over runs."""

    value: float
    low: float
    high: float


def interquartile_mean(scores: Any) -> Any:
    """The mean along the last axis, without the lowest and the highest quarter."""
    ordered = np.sort(scores, -1)
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(-1)


def iqm(scores: np.ndarray) -> Interval:
    """The interquartile mean of all runs on all tasks."""
    return Interval(*_bootstrap(lambda x: interquartile_mean(_pooled(x)), scores).tolist())


def improvement(first: np.ndarray, second: np.ndarray) -> Interval:
    """The probability that a run of the first beats one of the second, on a random task."""

    def wins(a: np.ndarray, b: np.ndarray) -> Any:
        each = (np.sign(run[..., None, :] - b).mean((-2, -1)) for run in np.moveaxis(a, -2, 0))
        return (1 + sum(each) / a.shape[-2]) / 2  # so a tie is half

    return Interval(*_bootstrap(wins, first, second).tolist())


def profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The share of all runs above each threshold, and its interval: (3, thresholds)."""
    return _bootstrap(
        lambda x: np.stack([(_pooled(x) > t).mean(-1) for t in thresholds], -1), scores
    )


def _pooled(scores: np.ndarray) -> np.ndarray:
    return scores.reshape(*scores.shape[:-2], -1)


def _bootstrap(statistic: Callable[..., Any], *samples: np.ndarray) -> np.ndarray:
    """The value, the low and the high end. It is stratified: each task keeps its count of runs."""
    rng, tables = np.random.default_rng(0), [x.reshape(len(x), -1) for x in samples]
    drawn = (
        np.take_along_axis(x[None], rng.integers(len(x), size=(RESAMPLES, *x.shape)), 1)
        for x in tables
    )
    return np.array([statistic(*tables), *np.percentile(statistic(*drawn), [2.5, 97.5], 0)])
