"""Envs made of two pure JAX functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from agents.parts.spaces import Layout


@dataclass(frozen=True, kw_only=True, eq=False)
class JaxEnv:
    """One env as two pure functions. The library vectorises it, resets it and counts its steps.

    Attributes:
        reset: `key -> (state, obs)`. The state is any pytree of arrays.
        step: `(key, state, action) -> (state, obs, reward, terminated)`. It may add `truncated`,
            and after that a dict of arrays as `info`.
        observation_space, action_space: Gymnasium spaces.
        max_episode_steps: The time limit, if there is one.
        name: What messages and logs call it.
        generator: The kind of its keys. "philox4x32" is faster on a CPU, and serves all of
            `jax.random` but `poisson`.
        compute_reward, compute_terminated: For hindsight: `(achieved_goal, desired_goal, info)`
            to the reward of one step, and to whether it ends the episode.
    """

    reset: Callable[[Any], tuple[Any, Any]]
    step: Callable[[Any, Any, Any], tuple[Any, ...]]
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    max_episode_steps: int | None = None
    name: str = "JaxEnv"
    generator: str = "threefry2x32"
    compute_reward: Callable[[Any, Any, Any], Any] | None = None
    compute_terminated: Callable[[Any, Any, Any], Any] | None = None


class Running(NamedTuple):
    """What the compiled loop keeps for each env."""

    state: Any
    obs: list[Any]
    length: Any
    score: Any


class Outcome(NamedTuple):
    """One step of each env. `length` and `score` are those of its episode so far."""

    next_obs: list[Any]
    reward: Any
    terminated: Any
    truncated: Any
    info: dict[str, Any]
    length: Any
    score: Any


class JaxEnvs:
    """Copies of a JaxEnv side by side, with time limits and automatic resets."""

    def __init__(self, env: JaxEnv, limit: int | None) -> None:
        self._env, self._limit = env, limit
        self._observations = Layout(env.observation_space)
        self._actions = Layout(env.action_space, actions=True)

    def reset(self, key: Any, count: int) -> Running:
        """`count` envs at the start of an episode."""
        return jax.vmap(self._reset_one)(jax.random.split(_typed(self._env, key), count))

    def step(
        self, key: Any, running: Running, fresh: Running, actions: list[Any]
    ) -> tuple[Running, Outcome]:
        """One step of all envs. One whose episode ends goes on from its row of `fresh`."""
        keys = jax.random.split(_typed(self._env, key), len(running.length))
        return jax.vmap(self._step_one)(keys, running, fresh, actions)

    def _reset_one(self, key: Any) -> Running:
        result = self._env.reset(key)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"{self._env.name}'s reset must return (state, obs)")
        state = jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), result[0])
        return Running(state, self._observe(result[1]), jnp.int32(0), jnp.float32(0))

    def _step_one(
        self, key: Any, now: Running, fresh: Running, actions: list[Any]
    ) -> tuple[Running, Outcome]:
        bounded = [
            _bound(leaf.space, x) for leaf, x in zip(self._actions.leaves, actions, strict=True)
        ]
        result = self._env.step(key, now.state, self._actions.unflatten(bounded))
        if not isinstance(result, tuple) or not 4 <= len(result) <= 6:
            raise TypeError(f"{self._env.name}'s step must return (state, obs, reward, terminated)")
        state, obs, reward, terminated, truncated, info = _completed(result)
        reward = jnp.asarray(reward, "float32").reshape(())
        terminated, truncated = (jnp.asarray(x, bool).reshape(()) for x in (terminated, truncated))
        after = Running(state, self._observe(obs), now.length + 1, now.score + reward)
        if self._limit is not None:
            truncated |= after.length >= self._limit

        def continued(old: Any, new: Any, restart: Any) -> Any:
            if jnp.shape(new) != old.shape or (
                jnp.result_type(new).kind == "f" and old.dtype.kind != "f"
            ):
                raise TypeError(
                    f"{self._env.name}'s state has {old.dtype}{list(old.shape)} from reset and "
                    f"{jnp.result_type(new)}{list(jnp.shape(new))} from step"
                )
            return jnp.where(terminated | truncated, restart, jnp.asarray(new, old.dtype))

        outcome = Outcome(after.obs, reward, terminated, truncated, info, after.length, after.score)
        return jax.tree.map(continued, now, after, fresh), outcome

    def _observe(self, obs: Any) -> list[Any]:
        found = []
        for leaf, x in zip(self._observations.leaves, self._observations.flatten(obs), strict=True):
            found.append(jnp.asarray(x, leaf.dtype))
            if found[-1].shape != leaf.shape:
                raise ValueError(
                    f"{self._env.name} gave {leaf.name('obs')} of shape {found[-1].shape}; its "
                    f"space has {leaf.shape}"
                )
        return found


class AsGymnasium(gym.Env[Any, Any]):
    """A JaxEnv stepped from Python, for the host loop and for evaluation."""

    def __init__(self, env: JaxEnv) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._env = env

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, obs = _call(self._env, "reset", self._key())
        return jax.device_get(obs), {}

    def step(self, action: Any) -> Any:
        self._state, *result = _completed(
            _call(self._env, "step", self._key(), self._state, action)
        )
        return tuple(jax.device_get(result))

    def _key(self) -> np.ndarray:
        return self.np_random.integers(2**32, size=2, dtype="uint32")


def _completed(result: tuple[Any, ...]) -> list[Any]:
    """A step's result with `truncated` and `info`, where it leaves them out."""
    return [*result, *[False, {}][len(result) - 4 :]]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _call(env: JaxEnv, method: str, key: Any, *args: Any) -> Any:
    return getattr(env, method)(_typed(env, key), *args)


def _typed(env: JaxEnv, key: Any) -> Any:
    return jax.random.wrap_key_data(key, impl=env.generator)


def _bound(space: Any, action: Any) -> Any:
    if not isinstance(space, gym.spaces.Box):
        return action
    action = jnp.clip(action, space.low, space.high)
    return (
        action
        if space.dtype is None or space.dtype.kind == "f"
        else jnp.rint(action).astype("int32")
    )
