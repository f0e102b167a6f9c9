"""A user's Gymnasium VectorEnv, in any autoreset mode."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from agents.envs.host import EnvError, EnvList, HostEnvs, Transition, check_values
from agents.envs.masks import Masked, read_mask
from agents.parts.spaces import Layout, WithMask


def adapt(
    env: gym.vector.VectorEnv[Any, Any, Any], name: str, limit: int | None, mask: int
) -> HostEnvs:
    """`env` as HostEnvs. `limit` is a time limit beyond its own, and `mask` as in a Source."""
    if type(env) is gym.vector.SyncVectorEnv:
        # Stepping its envs directly is faster, and copies a final observation before the reset.
        envs = [Masked(x, mask, name) if mask else x for x in env.envs]
        return EnvList(envs, name, limit, owned=False)
    if limit is not None:
        raise ValueError(
            f"max_episode_steps cannot shorten the episodes of {name}. Set the limit on its envs."
        )
    return _Vector(env, name, mask)


def single(env: gym.vector.VectorEnv[Any, Any, Any], name: str) -> gym.Env[Any, Any]:
    """One env like those in `env`."""
    if isinstance(env.unwrapped, gym.vector.SyncVectorEnv):
        return env.unwrapped.envs[0]
    if isinstance(env.unwrapped, gym.vector.AsyncVectorEnv):
        return env.unwrapped.env_fns[0]()
    raise ValueError(f"hindsight needs one of {name}'s envs. Pass an id or a function.")


class _Vector(HostEnvs):
    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any], name: str, mask: int) -> None:
        self.count = env.num_envs
        self._env, self._name, self._steps = env, name, 0
        space, self._mask = env.single_observation_space, mask
        self._observations = Layout(WithMask(space, mask) if mask else space)
        self._actions = Layout(env.single_action_space, actions=True)
        self._listed = isinstance(
            env.unwrapped, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv
        )
        # Gymnasium's own vector envs may share their metadata, so their attribute comes first.
        mode = vars(env.unwrapped).get("autoreset_mode") or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        # Native vector envs and wrappers may ignore reset_mask, so they keep their reset-only step.
        self._by_mask = self._mode is AutoresetMode.DISABLED or (
            self._mode is AutoresetMode.NEXT_STEP and type(env) is gym.vector.AsyncVectorEnv
        )

    def reset(self, seeds: Sequence[int]) -> None:
        seed: Any = list(seeds) if self._listed else seeds[0]
        self.obs = self._read(*self._env.reset(seed=seed))
        self._resetting = np.zeros(self.count, bool)
        self._scores, self._lengths = np.zeros(self.count), np.zeros(self.count, int)

    def step(self, actions: Sequence[np.ndarray]) -> Transition:
        self._steps += 1
        obs, reward, terminated, truncated, info = self._env.step(self._actions.unflatten(actions))
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        ended, skipped = terminated | truncated, None
        self.obs = next_obs = self._read(obs, info, ended)
        infos = [_row(info, i) for i in range(self.count)]
        if self._mode is AutoresetMode.SAME_STEP:
            next_obs = [x.copy() for x in next_obs]
            for i in np.flatnonzero(ended):
                infos[i], last = infos[i].get("final_info", {}), info["final_obs"][i]
                if self._mask:
                    last = last, read_mask(infos[i], self._mask, self._name, ended=True)
                for array, x in zip(next_obs, self._observations.flatten(last), strict=True):
                    array[i] = x
        elif not self._by_mask:
            skipped, self._resetting = self._resetting, ended
        elif ended.any():
            self.obs = self._read(*self._env.reset(options={"reset_mask": ended}), ~ended)
            if self._mask:  # a partial reset gives no info for the other envs
                self.obs[-1][~ended] = next_obs[-1][~ended]
        reward = np.array(reward, "float32").reshape(self.count)
        check_values(self._name, self._steps, self._observations, next_obs)
        if not np.isfinite(reward).all():
            raise EnvError(f"{self._name}, step {self._steps}: the reward is NaN or inf.")
        self._scores += reward
        self._lengths += 1
        episodes = [(i, self._scores[i], self._lengths[i]) for i in np.flatnonzero(ended).tolist()]
        step = Transition(next_obs, reward, terminated, truncated, infos, episodes, skipped)
        self._scores[step.starting] = self._lengths[step.starting] = 0
        return step

    def _read(self, obs: Any, info: dict[str, Any], excused: Any = False) -> list[np.ndarray]:
        """The leaves of a batch of observations. `excused` envs need give no mask."""
        if self._mask:
            rows = enumerate(np.broadcast_to(excused, self.count))
            obs = obs, [read_mask(_row(info, i), self._mask, self._name, ended=x) for i, x in rows]
        found = []
        for leaf, x in zip(self._observations.leaves, self._observations.flatten(obs), strict=True):
            found.append(np.array(x, leaf.dtype))
            if found[-1].shape != (self.count, *leaf.shape):
                raise EnvError(
                    f"{self._name}, step {self._steps}: {leaf.name('obs')} has the shape "
                    f"{found[-1].shape}, and its space {(self.count, *leaf.shape)}."
                )
        return found


def _row(info: dict[str, Any], i: int) -> dict[str, Any]:
    """One env's part of a vector env's `info`."""
    return {
        key: _row(value, i) if isinstance(value, dict) else value[i]
        for key, value in info.items()
        if f"_{key}" in info and info[f"_{key}"][i]
    }
