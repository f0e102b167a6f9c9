"""Gymnasium envs side by side, behind one transition format."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents.parts.spaces import Layout

_LARGEST = float(np.finfo("float32").max)


class EnvError(RuntimeError):
    """An env broke Gymnasium's contract."""


class Transition(NamedTuple):
    """One step of each env. At an episode's end, `next_obs` is its final observation.

    Attributes:
        episodes: For each episode that ended: the env's index, the return and the length.
        skipped: Marks the envs, if any, that only reset in this step. Their rows are no
            transitions.
    """

    next_obs: list[np.ndarray]
    reward: Sequence[float] | np.ndarray
    terminated: Sequence[bool] | np.ndarray
    truncated: Sequence[bool] | np.ndarray
    infos: Sequence[dict[str, Any]]
    episodes: list[tuple[int, float, int]]
    skipped: np.ndarray | None = None

    @property
    def starting(self) -> np.ndarray:
        """For which envs the next action is the first of an episode."""
        return np.logical_or(self.terminated, self.truncated) | (
            False if self.skipped is None else self.skipped
        )


class HostEnvs:
    """Envs that reset themselves. The arrays that they return are never written again.

    Attributes:
        count: The number of envs.
        obs: The leaves of the observations on which to act next.
    """

    count: int
    obs: list[np.ndarray]

    def reset(self, seeds: Sequence[int]) -> None:
        raise NotImplementedError

    def step(self, actions: Sequence[np.ndarray]) -> Transition:
        """Take a step in each env.

        The actions have the space's dtypes, and the env may keep them.
        """
        raise NotImplementedError

    def close(self) -> None:
        """Close the envs that this object made."""


class EnvList(HostEnvs):
    """Single envs, stepped in turn.

    Args:
        envs: The envs.
        name: What errors call them.
        limit: Truncate episodes at this length.
        owned: Whether `close` closes them.
    """

    def __init__(
        self, envs: Sequence[gym.Env[Any, Any]], name: str, limit: int | None, owned: bool
    ) -> None:
        self.count = len(envs)
        self._envs, self._name, self._owned = envs, name, owned
        self._limit = limit or math.inf
        self._observations = Layout(envs[0].observation_space)
        self._actions = Layout(envs[0].action_space, actions=True)
        self._scores, self._lengths = [0.0] * self.count, [0] * self.count
        self._steps = 0

    def reset(self, seeds: Sequence[int]) -> None:
        self.obs = self._empty()
        for i, seed in enumerate(seeds):
            self._restart(i, self.obs, seed=seed)
        check_values(self._name, self._steps, self._observations, self.obs)

    def step(self, actions: Sequence[np.ndarray]) -> Transition:
        # This runs once per env step, so it keeps to lists and floats where arrays would be slower.
        self._steps += 1
        next_obs, rewards, infos, episodes = self._empty(), [], [], []
        terminated, truncated = [False] * self.count, [False] * self.count
        nested, scores, lengths = self._actions.nested, self._scores, self._lengths
        for i, env in enumerate(self._envs):
            result = env.step(
                self._actions.unflatten([x[i] for x in actions]) if nested else actions[0][i]
            )
            if len(result) != 5:
                raise self._old_api(f"step returned {len(result)} values, not 5")
            obs, reward, finished, cut, info = result
            self._write(i, next_obs, obs)
            if type(reward) is not float or not -_LARGEST < reward < _LARGEST:
                reward = self._number(reward)
            rewards.append(reward)
            infos.append(info)
            scores[i] += reward
            lengths[i] += 1
            if finished or cut or lengths[i] >= self._limit:
                terminated[i], truncated[i] = bool(finished), bool(cut) or lengths[i] >= self._limit
                episodes.append((i, scores[i], lengths[i]))
        check_values(self._name, self._steps, self._observations, next_obs)
        self.obs = next_obs
        if episodes:
            self.obs = [x.copy() for x in next_obs]
            for i, _, _ in episodes:
                infos[i] = dict(infos[i])  # an env may reuse the dict
                self._restart(i, self.obs)
            check_values(self._name, self._steps, self._observations, self.obs)
        return Transition(next_obs, rewards, terminated, truncated, infos, episodes)

    def close(self) -> None:
        for env in self._envs if self._owned else ():
            env.close()

    def _restart(self, i: int, arrays: list[np.ndarray], **seed: Any) -> None:
        try:
            result = self._envs[i].reset(**seed)
        except TypeError as error:
            if "unexpected keyword" not in str(error):
                raise
            raise self._old_api("reset takes no seed= and options=") from error
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], dict):
            raise self._old_api("reset did not return (obs, info)")
        self._write(i, arrays, result[0])
        self._scores[i] = self._lengths[i] = 0

    def _number(self, reward: Any) -> float:
        try:
            number = float(np.asarray(reward).item())
        except (TypeError, ValueError):
            raise self._broken(f"the reward is {reward!r}, not one number") from None
        if not -_LARGEST < number < _LARGEST:
            raise self._broken(f"the reward is {number}, which is NaN or inf in float32")
        return number

    def _empty(self) -> list[np.ndarray]:
        return [np.empty((self.count, *x.shape), x.dtype) for x in self._observations.leaves]

    def _write(self, i: int, arrays: list[np.ndarray], obs: Any) -> None:
        layout = self._observations
        if type(obs) is np.ndarray and not layout.nested and obs.shape == layout.leaves[0].shape:
            arrays[0][i] = obs
            return
        try:
            for leaf, array, x in zip(
                layout.leaves,
                arrays,
                layout.flatten(obs) if layout.nested else (obs,),
                strict=False,
            ):
                if np.shape(x) != leaf.shape:
                    raise ValueError(
                        f"{leaf.name('obs')} has the shape {np.shape(x)}, and its space "
                        f"{leaf.shape}"
                    )
                array[i] = x
        except (TypeError, ValueError) as error:
            raise self._broken(str(error).rstrip(".")) from None

    def _broken(self, cause: str) -> EnvError:
        return EnvError(f"{self._name}, step {self._steps}: {cause}.")

    def _old_api(self, cause: str) -> EnvError:
        return self._broken(
            f"{cause}, as in the old Gym API. Gymnasium's reset(seed=, options=) returns "
            "(obs, info), and its step (obs, reward, terminated, truncated, info)"
        )


def check_values(name: str, step: int, layout: Layout, obs: list[np.ndarray]) -> None:
    """Refuse NaN and inf, and discrete observations outside their space."""
    for i, x in enumerate(obs):
        leaf = layout.leaves[i]
        if x.dtype.kind == "f":
            if not (
                math.isfinite(sum(x.ravel().tolist())) if x.size < 64 else np.isfinite(x).all()
            ):
                raise EnvError(f"{name}, step {step}: {leaf.name('obs')} holds NaN or inf.")
        elif (
            not isinstance(leaf.space, gym.spaces.Box)
            and ((x < leaf.start) | (x >= leaf.start + leaf.choices)).any()
        ):
            raise EnvError(f"{name}, step {step}: {leaf.name('obs')} lies outside {leaf.space}.")


def read_info(info: dict[str, Any], key: str, shape: tuple[int, ...], name: str) -> np.ndarray:
    """`info[key]` as finite numbers of this shape."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        if np.isfinite(value := np.asarray(info[key], "float64").reshape(shape)).all():
            return value
    raise EnvError(
        f"info[{key!r}] must be finite and of shape {shape}, and {name}'s step gave "
        f"{repr(info[key]) if key in info else 'none'}."
    )


def make_list(
    make: Callable[[], gym.Env[Any, Any]], count: int, name: str, limit: int | None
) -> EnvList:
    """`count` new envs."""
    envs = [make() for _ in range(count)]
    if len({id(env.unwrapped) for env in envs}) < count:
        raise ValueError(f"The function that makes {name} must return a new env from each call.")
    return EnvList(envs, name, limit, owned=True)
