"""gymnax's and Craftax's envs, which have `reset_env`, `step_env` and a dataclass of parameters."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from agents.envs.adapters.common import ENDLESS, known_as, library
from agents.envs.jax_env import JaxEnv

_CRAFTAX = [f"Craftax{x}-{y}-v1" for x in ("", "-Classic") for y in ("Symbolic", "Pixels")]


def from_gymnax(env: Any, params: Any = None, **settings: Any) -> JaxEnv:
    """Adapt a gymnax env, or the id of one. It needs the `gymnax` extra.

    `params.max_steps_in_episode` becomes the JaxEnv's `max_episode_steps`, and is no true end. The
    other fields of `params` become the JaxEnv's, as a dict.

    Args:
        env: The env, or its id.
        params: Its `EnvParams`; by default its own.
        settings: Fields of those to change. With an id, any others go to `gymnax.make`.
    """
    name = None
    if isinstance(env, str):
        gymnax = library("gymnax")
        name = known_as(env, gymnax.registered_envs, "gymnax")
        fields = vars(gymnax.make(name)[1])
        env = gymnax.make(name, **{k: x for k, x in settings.items() if k not in fields})[0]
        settings = {k: x for k, x in settings.items() if k in fields}

    def ends(key: Any, state: Any, action: Any, after: Any, endless: Any) -> Any:
        return env.step_env(key, state, action, endless)[3]

    return _adapted(env, params, settings, name or env.name, "max_steps_in_episode", ends)


def from_craftax(env: Any, params: Any = None, **settings: Any) -> JaxEnv:
    """Adapt a Craftax env, or the name of one, as `from_gymnax` does. It needs the `craftax` extra.

    Its time limit is `params.max_timesteps`. `info` has the achievements, for `log_info`.
    """
    name = known_as(env, _CRAFTAX, "Craftax") if isinstance(env, str) else env.name
    if isinstance(env, str):
        with contextlib.redirect_stdout(sys.stderr):  # it tells of its textures
            env = library("craftax").make_craftax_env_from_name(name, auto_reset=False)

    def ends(key: Any, state: Any, action: Any, after: Any, endless: Any) -> Any:
        return env.is_terminal(after, endless)

    found = _adapted(env, params, settings, name, "max_timesteps", ends)
    return dataclasses.replace(found, costly_reset=True)


def _adapted(
    env: Any, params: Any, settings: dict[str, Any], name: str, limit: str, ends: Callable[..., Any]
) -> JaxEnv:
    """`ends` says whether a step ends the episode, under parameters with no time limit."""
    params = env.default_params if params is None else params
    if unknown := settings.keys() - vars(params).keys():
        raise ValueError(f"{name} has no {min(unknown)!r}, only {', '.join(vars(params))}.")
    params = params.replace(**{k: _like(vars(params)[k], x) for k, x in settings.items()})

    def reset(key: Any, changed: Any = None) -> tuple[Any, Any]:
        obs, state = env.reset_env(key, params.replace(**changed or {}))
        return state, obs

    def step(key: Any, state: Any, action: Any, changed: Any = None) -> tuple[Any, ...]:
        # Rewards and observations may depend on the limit, so they come from the real parameters.
        real = params.replace(**changed or {})
        obs, after, reward, _, info = env.step_env(key, state, action, real)
        terminated = ends(key, state, action, after, real.replace(**{limit: ENDLESS}))
        return after, obs, reward, terminated, False, info

    fixed = {limit, *(x.name for x in dataclasses.fields(params) if _is_static(x))}
    free = {k: x for k, x in vars(params).items() if k not in fixed and jax.tree.leaves(x)}
    return JaxEnv(
        reset=reset,
        step=step,
        observation_space=_space(env.observation_space(params)),
        action_space=_space(env.action_space(params)),
        max_episode_steps=int(vars(params)[limit]),
        name=name,
        params=free or None,
    )


def _is_static(field: dataclasses.Field[Any]) -> bool:
    return not field.metadata.get("pytree_node", True)


def _like(old: Any, new: Any) -> Any:
    """A typed 5 stays a float where the field is one, so that it can become 5.5 later."""
    return (
        float(new)
        if isinstance(old, float)
        else jax.numpy.asarray(new)
        if isinstance(old, jax.Array)
        else new
    )


def _space(space: Any) -> spaces.Space[Any]:
    """Craftax has copies of gymnax's classes of spaces, so they go by their attributes."""
    own = vars(space)
    if isinstance(own.get("spaces"), dict):
        return spaces.Dict({key: _space(item) for key, item in space.spaces.items()})
    if "spaces" in own:
        return spaces.Tuple([_space(item) for item in space.spaces])
    if "n" in own:
        return spaces.Discrete(int(space.n))
    low, high = (np.broadcast_to(np.float32(x), space.shape) for x in (space.low, space.high))
    return spaces.Box(low, high)
