"""The statistics across tasks, beside rliable's on the same scores."""

import numpy as np
import pytest

import agents

library = pytest.importorskip("rliable.library", reason="not the environment of tests/apart")
metrics = pytest.importorskip("rliable.metrics")
pytestmark = [pytest.mark.slow, pytest.mark.apart]
REPS = 4000
# Both intervals are from random resamples. Their ends then differ by a few hundredths of the width.
SHARE = 0.06


@pytest.fixture(scope="module")
def found():
    rng, tasks = np.random.default_rng(0), {}
    for i in range(7):  # scores are rounded, so that there are ties
        scores = {"a": rng.normal(9 * i, 4, 10).round(), "b": rng.normal(9 * i - 2, 6, 6).round()}
        tasks[f"task {i}"] = agents.Comparison(scores, {}, "")
    return agents.AcrossTasks(tasks, dict.fromkeys(tasks, (-5, 60)), "")


def check(ours, point, interval, step=0.0):
    low, high = np.squeeze(interval)
    np.testing.assert_allclose(ours[0], np.squeeze(point), atol=1e-12)
    assert (np.abs(np.subtract(ours[1:], [low, high])) <= SHARE * (high - low) + step).all()


def test_the_interquartile_mean(found):
    np.random.seed(0)
    points, intervals = library.get_interval_estimates(
        found.scores, metrics.aggregate_iqm, reps=REPS
    )
    for name in found.scores:
        check(found.iqm(name), points[name], intervals[name])


def test_the_probability_of_improvement(found):
    np.random.seed(0)
    pair = {"": list(found.scores.values())}
    point, interval = library.get_interval_estimates(
        pair, metrics.probability_of_improvement, reps=1500
    )
    check(found.improvement("a", "b"), point[""], interval[""])


def test_performance_profiles(found):
    np.random.seed(0)
    levels = np.array([0, *found.scores["a"][0], 1])  # and exactly at some scores
    points, intervals = library.create_performance_profile(found.scores, levels, reps=REPS)
    for name, scores in found.scores.items():
        check(found.profile(name, levels), points[name], intervals[name], 1.001 / scores.size)
