"""gymnax's envs as JaxEnvs."""

from typing import Any

import numpy as np
from gymnasium import spaces

from agents.envs.jax_env import JaxEnv
from symgraph.extras import require


def from_gymnax(env: Any, params: Any = None) -> JaxEnv:
    """Adapt a gymnax env, or the id of one. It needs the `gymnax` extra.

    The env runs with its time limit out of reach, so that it reports true ends only, and
    `params.max_steps_in_episode` becomes the JaxEnv's `max_episode_steps`.
    """
    if isinstance(env, str):
        env, _ = require("gymnax", "gymnax").make(env)
    params = env.default_params if params is None else params
    endless = params.replace(max_steps_in_episode=2**31 - 1)

    def reset(key: Any) -> tuple[Any, Any]:
        obs, state = env.reset_env(key, params)
        return state, obs

    def step(key: Any, state: Any, action: Any) -> tuple[Any, ...]:
        # Rewards and observations may depend on the limit, so they come from the real parameters.
        obs, after, reward, *_ = env.step_env(key, state, action, params)
        return after, obs, reward, env.step_env(key, state, action, endless)[3]

    return JaxEnv(
        reset=reset,
        step=step,
        observation_space=_space(env.observation_space(params)),
        action_space=_space(env.action_space(params)),
        max_episode_steps=int(params.max_steps_in_episode),
        name=env.name,
    )


def _space(space: Any) -> spaces.Space[Any]:
    theirs = require("gymnax.environments.spaces", "gymnax")
    if isinstance(space, theirs.Discrete):
        return spaces.Discrete(int(space.n))
    if isinstance(space, theirs.Dict):
        return spaces.Dict({key: _space(item) for key, item in space.spaces.items()})
    if isinstance(space, theirs.Tuple):
        return spaces.Tuple([_space(item) for item in space.spaces])
    low, high = (np.broadcast_to(np.float32(x), space.shape) for x in (space.low, space.high))
    return spaces.Box(low, high)
