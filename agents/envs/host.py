"""Gymnasium envs side by side, behind one transition format."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents.parts.spaces import Layout


class EnvError(RuntimeError):
    """An env broke Gymnasium's contract."""


class Transition(NamedTuple):
    """One step of each env. At an episode's end, `next_obs` is its final observation.

    `skipped` marks the envs, if any, that only reset in this step: their rows are no transitions.
    """

    next_obs: list[np.ndarray]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    infos: Sequence[dict[str, Any]]
    skipped: np.ndarray | None = None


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
        self._lengths = [0] * self.count
        self._steps = 0

    def reset(self, seeds: Sequence[int]) -> None:
        self.obs = self._empty()
        for i, seed in enumerate(seeds):
            self._restart(i, self.obs, seed=seed)
        check_finite(self._name, self._steps, self._observations, self.obs)

    def step(self, actions: Sequence[np.ndarray]) -> Transition:
        self._steps += 1
        next_obs, rewards = self._empty(), np.empty(self.count, "float32")
        terminated, truncated = np.zeros(self.count, bool), np.zeros(self.count, bool)
        infos, ended = [], []
        nested, lengths = self._actions.nested, self._lengths
        for i, env in enumerate(self._envs):
            result = env.step(
                self._actions.unflatten([x[i] for x in actions]) if nested else actions[0][i]
            )
            if len(result) != 5:
                raise self._old_api(f"step returned {len(result)} values, not 5")
            obs, reward, finished, cut, info = result
            self._write(i, next_obs, obs)
            try:
                rewards[i] = reward if type(reward) is float else np.asarray(reward, "f").item()
            except (TypeError, ValueError):
                raise self._broken(f"the reward is {reward!r}, not one number") from None
            infos.append(info)
            lengths[i] += 1
            if finished or cut or lengths[i] >= self._limit:
                terminated[i], truncated[i] = finished, cut or lengths[i] >= self._limit
                ended.append(i)
        check_finite(self._name, self._steps, self._observations, next_obs, rewards)
        self.obs = next_obs
        if ended:
            self.obs = [x.copy() for x in next_obs]
            for i in ended:
                infos[i] = dict(infos[i])  # an env may reuse the dict
                self._restart(i, self.obs)
            check_finite(self._name, self._steps, self._observations, self.obs)
        return Transition(next_obs, rewards, terminated, truncated, infos)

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
        self._lengths[i] = 0

    def _empty(self) -> list[np.ndarray]:
        return [np.empty((self.count, *x.shape), x.dtype) for x in self._observations.leaves]

    def _write(self, i: int, arrays: list[np.ndarray], obs: Any) -> None:
        layout = self._observations
        try:
            for leaf, array, x in zip(
                layout.leaves,
                arrays,
                layout.flatten(obs) if layout.nested else (obs,),
                strict=False,
            ):
                if (x.shape if type(x) is np.ndarray else np.shape(x)) != leaf.shape:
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


def check_finite(
    name: str, step: int, layout: Layout, obs: list[np.ndarray], reward: np.ndarray | None = None
) -> None:
    """Refuse NaN and inf, and discrete observations outside their space."""
    for leaf, x in zip(layout.leaves, obs, strict=False):
        if x.dtype.kind == "f":
            if np.count_nonzero(np.isfinite(x)) < x.size:
                raise EnvError(f"{name}, step {step}: {leaf.name('obs')} holds NaN or inf.")
        elif (
            not isinstance(leaf.space, gym.spaces.Box)
            and ((x < leaf.start) | (x >= leaf.start + leaf.choices)).any()
        ):
            raise EnvError(f"{name}, step {step}: {leaf.name('obs')} lies outside {leaf.space}.")
    if reward is not None and not math.isfinite(sum(reward.tolist())):
        raise EnvError(f"{name}, step {step}: the reward is NaN or inf.")


def make_list(
    make: Callable[[], gym.Env[Any, Any]], count: int, name: str, limit: int | None
) -> EnvList:
    """`count` new envs."""
    envs = [make() for _ in range(count)]
    if len({id(env.unwrapped) for env in envs}) < count:
        raise ValueError(f"The function that makes {name} must return a new env from each call.")
    return EnvList(envs, name, limit, owned=True)
