"""Scoring a policy on Gymnasium envs."""

import contextlib
import copy
import dataclasses
import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from agents.envs.host import HostEnvs
from agents.envs.source import Source
from agents.runtime.core import Core
from agents.runtime.host_loop import env_seeds

_COPIES = 10
CAP = 10_000  # the length at which an episode is cut if its env has no time limit


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The undiscounted returns of whole episodes.

    Attributes:
        returns, lengths: One entry per episode.
        capped: How many were cut at 10,000 steps, because the env has no time limit.
    """

    returns: np.ndarray
    lengths: np.ndarray
    capped: int = 0

    @property
    def mean(self) -> float:
        """The mean return."""
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        """The standard deviation of the returns."""
        return float(self.returns.std())

    def __repr__(self) -> str:
        cut = f", {self.capped} cut at {CAP:,} steps" if self.capped else ""
        return f"{self.mean:.1f} ± {self.std:.1f} over {len(self.returns)} episodes{cut}"


def record(
    core: Core, source: Source, episodes: int, seed: int, *, deterministic: bool
) -> dict[str, np.ndarray]:
    """The transitions of the episodes that `evaluate` would score, one episode after another."""
    observations, actions = core.g._observations, core.g._actions
    names = [*observations.names("obs"), *actions.names("action"), *observations.names("next_obs")]
    rows: list[list[Any]] = []
    evaluate(core, source, episodes, seed, deterministic=deterministic, rows=rows)
    columns = map(np.array, zip(*rows, strict=True))
    return dict(zip([*names, "reward", "terminated", "truncated"], columns, strict=True))


def evaluate(
    core: Core,
    source: Source,
    episodes: int,
    seed: int,
    *,
    deterministic: bool,
    rows: list[list[Any]] | None = None,
) -> Evaluation:
    """Score the policy on `source`, leaving the training envs and the random streams alone.

    The transitions are appended to `rows`, if that is given.
    """
    if source.instance is not None and source.instance is core.source.instance:
        source = _another(core)
    direct, layout, attempts = core.direct, core.g._actions, itertools.count()
    memory = None

    def act(obs: list[np.ndarray], start: np.ndarray) -> list[np.ndarray]:
        nonlocal memory
        fields, memory = direct.act(obs, memory, start, deterministic=deterministic)
        return layout.to_env([fields[name] for name in layout.names("action")])

    with (
        contextlib.closing(source.open(min(episodes, _COPIES), cap=CAP)) as envs,
        direct.drawing_from([seed], deterministic=deterministic),
    ):
        found = _play(
            envs,
            act,
            episodes,
            lambda: env_seeds(envs.count, seed, next(attempts), 1),
            rows,
            limited=source.limit is not None,
        )
    if found.capped:
        warnings.warn(
            f"{source.name} has no time limit, so {found.capped} episodes were cut at {CAP:,} "
            f"steps.",
            stacklevel=3,
        )
    return found


def _another(core: Core) -> Source:
    """A stand-in for the user's own training env, whose episodes must go on undisturbed."""
    source, env = core.source, core.source.instance
    if type(env) is gym.vector.AsyncVectorEnv:
        return dataclasses.replace(source, instance=None, make=env.env_fns[0])
    try:
        return dataclasses.replace(source, instance=copy.deepcopy(env))
    except Exception as error:
        raise ValueError(
            f"The training env cannot be copied ({error!r}). Pass another as env=."
        ) from error


def _play(
    envs: HostEnvs,
    act: Callable[[list[np.ndarray], np.ndarray], Any],
    episodes: int,
    seeds: Callable[[], list[int]],
    rows: list[list[Any]] | None,
    *,
    limited: bool,
) -> Evaluation:
    """Each env plays its own share, because taking the first to end would favour short episodes."""
    left = (episodes + np.arange(envs.count)[::-1]) // envs.count
    found: list[tuple[float, int]] = []
    capped, restart = 0, True
    while left.any():
        if restart:
            envs.reset(seeds())
            start = np.ones(envs.count, bool)
            running: list[list[Any]] = [[] for _ in start]
            scores, lengths = np.zeros(envs.count), np.zeros(envs.count, int)
        obs, actions = envs.obs, act(envs.obs, start)
        step = envs.step([x.copy() for x in actions])
        scores += step.reward
        lengths += 1
        ended = np.logical_or(step.terminated, step.truncated)
        cut = (lengths >= CAP) & np.logical_not(step.terminated) & (not limited)
        if rows is not None:
            fields = (
                *obs,
                *actions,
                *step.next_obs,
                step.reward,
                step.terminated,
                step.truncated | cut,
            )
            for i in range(envs.count):
                running[i] = [] if start[i] else running[i]
                running[i].append([x[i] for x in fields])
        for i in np.flatnonzero((ended | cut) & (left > 0)).tolist():
            if rows is not None:
                rows += running[i]
            found.append((scores[i], lengths[i]))
            left[i] -= 1
            capped += int(cut[i])
        restart = bool((cut & ~ended).any())  # a VectorEnv cannot reset one env alone
        start = step.starting
        scores[start] = lengths[start] = 0
    returns, steps = zip(*found, strict=True)
    return Evaluation(np.array(returns), np.array(steps), capped)
